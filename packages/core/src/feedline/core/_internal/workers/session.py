"""Where a stage's user code runs, and on how many rows at a time."""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.engine.threads import ThreadPool, pool_of, started
from feedline.core._internal.plan.chunk import Chunk, join, size_in_bytes
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.task import Future, Task
from feedline.core._internal.workers.calls import Calls, Outcome, Work
from feedline.core._internal.workers.executors import ExecutorLink
from feedline.core._internal.workers.shipping import HASH_SEED
from feedline.core._transient import HasTransients

MakeWork = Callable[[Chunk, int], Work]
"""Takes a part of a chunk, and where in the chunk that part starts."""
Merge = Callable[[Chunk, Outcome], Chunk]

_CHUNK_SECONDS, _PARALLEL_CHUNK_SECONDS = 0.005, 0.03
_MOST_ROWS, _MOST_ROWS_ON_POOL, _MOST_BYTES = 4096, 1 << 15, 8 << 20
_MOST_ROWS_UNSEEN = 128
_GROWTH = 4  # A chunk has at most this many times the rows that have been measured.


class ChunkSizer:
    """Sizes chunks of user code by time and memory.

    They are long enough to hide the overhead of a chunk, and short enough that the first row of
    a slow source does not wait.
    """

    def __init__(self, seconds: float = _CHUNK_SECONDS, most_rows: int = _MOST_ROWS):
        self._seconds, self._most_rows = seconds, most_rows
        self.size, self._rows_seen = 1, 0

    def record(self, outcome: Outcome) -> None:
        if outcome.done:
            by_time = self._seconds / max(outcome.seconds, 1e-9)
            by_size = _MOST_BYTES / max(size_in_bytes(outcome.columns), 1)
            self._rows_seen += outcome.done
            rows = min(int(outcome.done * min(by_time, by_size)), _GROWTH * self._rows_seen)
            if outcome.counts is not None and not any(outcome.counts):
                rows = min(rows, _MOST_ROWS_UNSEEN)  # How large results are is yet to be seen.
            self.size = min(max(rows, 1), self._most_rows)


class Link(Protocol):
    """One iterator's way to the workers."""

    def call(self, work: Work) -> Outcome:
        """Have a worker do `work`, and wait for it."""

    def abort(self) -> None:
        """End the waits that are under way."""


class _LocalLink:
    def __init__(self, calls: Calls):
        self._calls = calls

    def call(self, work: Work) -> Outcome:
        return self._calls.run(work, np.zeros(1, np.int64))

    def abort(self) -> None:
        pass


class Workers(HasTransients):
    """A stage's choice of workers. Its processes stay up from one pass to the next."""

    _transients = ("_processes",)

    def __init__(self, calls: Calls, count: int | None, executor: Any):
        count = 1 if count is None else operator.index(count)
        if count < 0:
            raise ValueError(f"num_parallel_workers must not be negative, got {count}")
        if executor not in (None, "process", "thread", "ray") and not hasattr(executor, "submit"):
            raise ValueError(
                f"executor must be 'process', 'thread', 'ray' or a concurrent.futures.Executor, "
                f"got {executor!r}"
            )
        self.calls, self.count = calls, max(count, 1)
        self.executor: Any = "process" if executor is None and count > 1 else executor
        if hasattr(executor, "submit") and count <= 1:
            self.count = getattr(executor, "_max_workers", available_cpus())
        self._fills_cluster = executor == "ray" and count <= 1
        self._begin()

    def _begin(self) -> None:
        self._processes: Any = None

    def session(self, context: Pass) -> "Session":
        return context.resources.shared(self, lambda: Session(self, pool_of(context)))

    def connect(self) -> Link:
        if self.executor in (None, "thread"):
            return _LocalLink(self.calls)
        if self.executor == "process":
            # It loads subprocess, socket and tempfile, which are slow.
            from feedline.core._internal.workers.processes import IdleProcesses, ProcessLink

            self._processes = self._processes or IdleProcesses(self.count)
            return ProcessLink(self._processes, self.calls)
        if self.executor != "ray":
            return ExecutorLink(self.executor, self.calls)
        if not find_spec("feedline.ray"):
            raise ModuleNotFoundError("executor='ray' needs feedline's extra [ray]; install that")
        cluster = import_module("feedline.ray.executor").RayExecutor(HASH_SEED)
        if self._fills_cluster:
            self.count = cluster.cores()
        return ExecutorLink(cluster, self.calls, "Ray task")


class Session:
    """The workers of one stage, for the life of one iterator."""

    def __init__(self, workers: Workers, pool: ThreadPool):
        self._link, self._pool, self._count = workers.connect(), pool, workers.count
        # Each of these threads waits on one worker at a time.
        self._threads = ThreadPool(workers.count) if workers.executor else None
        self.uses_pool = not workers.executor and _is_thread_safe(workers.calls.function)
        self.sizer = ChunkSizer(_PARALLEL_CHUNK_SECONDS if self._threads else _CHUNK_SECONDS)
        self.tasks_ahead = 2 * workers.count if self._threads else 0
        if self.uses_pool:
            self.sizer = ChunkSizer(_PARALLEL_CHUNK_SECONDS, _MOST_ROWS_ON_POOL)
            self.tasks_ahead = pool.size

    def run(
        self,
        source: Task,
        count: int,
        make_work: MakeWork,
        merge: Merge,
        is_divisible: bool,
        block_rows: int = 0,
    ) -> Task:
        """Return the task that runs the user code on the `count` rows that `source` will give.

        With `block_rows`, each call gets exactly so many rows, but for the last.
        """
        edges = [*range(0, count, block_rows), count] if block_rows else [0, count]

        def process(fetch: Callable[[], Chunk], start: int, stop: int) -> Chunk:
            chunk = fetch()
            part = chunk if stop - start == count else chunk.slice(start, stop)
            if not len(part):
                return part
            outcome = self._link.call(make_work(part, start))
            self.sizer.record(outcome)
            if not outcome.done:
                return Chunk.empty(outcome.error or part.error)
            done = merge(part.slice(0, outcome.done), outcome)
            return done.with_error(done.error or outcome.error or part.error)

        def in_turn(fetch: Callable[[], Chunk]) -> Chunk:
            if len(edges) <= 2:
                return process(fetch, 0, count)
            chunk, parts = fetch(), []
            for start, stop in itertools.pairwise(edges):
                parts.append(process(lambda: chunk, start, stop))
                if parts[-1].error:
                    break
            return _joined(parts, chunk)

        if self.uses_pool:
            return Task(lambda: in_turn(source.result), source.user_work, True)
        if not self._threads:
            fetch = started(source, self._pool).result
            return Task.of_user_code(lambda: in_turn(fetch))

        source.run_user_work()
        fetched = Future(source.result)
        if is_divisible:
            pieces = max(min(self._count, count // (2 * self.sizer.size)), 1)
            edges = [count * piece // pieces for piece in range(pieces + 1)]
        results = [
            self._threads.submit(partial(process, fetched.result, start, stop))
            for start, stop in itertools.pairwise(edges)
        ]
        return Task.of_user_code(lambda: _joined([r.wait() for r in results], fetched.result()))

    def close(self) -> None:
        self._link.abort()
        if self._threads:
            self._threads.close()


def _joined(parts: list[Chunk], given: Chunk) -> Chunk:
    """Return the results for the parts of `given`, with its error if they have none before it."""
    chunk = join(parts)
    return chunk.with_error(chunk.error or given.error)


def _is_thread_safe(function: object) -> bool:
    """A fitted preprocessor says so, and then runs on the pool as a built-in stage does."""
    return getattr(type(function), "thread_safe", False) is True
