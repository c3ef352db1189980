"""Where a stage's user code runs."""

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
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.task import Future, Task
from feedline.core._internal.workers.calls import Calls, Outcome, Work
from feedline.core._internal.workers.executors import ExecutorLink
from feedline.core._internal.workers.fixed_calls import FixedBlockCalls
from feedline.core._internal.workers.shipping import HASH_SEED
from feedline.core._internal.workers.sizing import ChunkSizer
from feedline.core._transient import HasTransients

MakeWork = Callable[[Chunk, int], Work]
"""Takes a part of a chunk, and where in the chunk that part starts."""
Merge = Callable[[Chunk, Outcome], Chunk]

_LONG_CHUNK_SECONDS, _MOST_ROWS_OF_BLOCKS = 0.03, 1 << 16
_LEAST_SECONDS_ON_POOL = 0.0006  # Handing over the GIL costs more than shorter work.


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

    _transients = ("_processes", "_sizer")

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
        self._sizer: ChunkSizer | None = None

    @property
    def uses_pool(self) -> bool:
        """A fitted preprocessor says that it is thread safe, and runs as a built-in stage does."""
        is_thread_safe = getattr(type(self.calls.function), "thread_safe", False) is True
        return is_thread_safe and not self.executor

    def new_sizer(self) -> ChunkSizer:
        if self._sizer is not None:
            self._sizer = self._sizer.for_next_pass()
        elif self.uses_pool or isinstance(self.calls, FixedBlockCalls):
            self._sizer = ChunkSizer(_LONG_CHUNK_SECONDS, _MOST_ROWS_OF_BLOCKS)
        else:
            self._sizer = ChunkSizer(_LONG_CHUNK_SECONDS) if self.executor else ChunkSizer()
        return self._sizer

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
        self._uses_pool, self.sizer = workers.uses_pool, workers.new_sizer()
        self._is_worth_the_pool = False

    @property
    def tasks_ahead(self) -> int:
        if self._threads:
            return 2 * self._count
        return self._pool.size if self._is_worth_the_pool else 0

    def run(
        self, source: Task, count: int, make_work: MakeWork, merge: Merge, step: int | None
    ) -> Task:
        """Return the task that runs the user code on the `count` rows that `source` will give.

        Workers may divide the rows among them at any multiple of `step`, or else not at all.
        """

        def process(fetch: Callable[[], Chunk], start: int, stop: int) -> Chunk:
            chunk = fetch()
            part = chunk if stop - start == count else chunk.slice(start, stop)
            if not len(part):
                return part
            outcome = self._link.call(make_work(part, start))
            self.sizer.record(outcome)
            if not outcome.done:
                return Chunk.empty(outcome.error or part.error)
            done = merge(
                part if outcome.done == len(part) else part.slice(0, outcome.done), outcome
            )
            return done.with_error(done.error or outcome.error or part.error)

        if self._uses_pool:
            is_long = count * self.sizer.seconds_per_row > _LEAST_SECONDS_ON_POOL
            self._is_worth_the_pool = is_long
            return Task(
                lambda: process(source.result, 0, count),
                source.user_work,
                is_long or source.is_heavy,
            )
        if not self._threads:
            fetch = started(source, self._pool).result
            return Task.of_user_code(lambda: process(fetch, 0, count))

        source.run_user_work()
        fetched, edges = Future(source.result), [0, count]
        if step is not None:
            pieces = max(min(self._count, count // max(2 * self.sizer.size, step)), 1)
            edges = [*(count * piece // pieces // step * step for piece in range(pieces)), count]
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
