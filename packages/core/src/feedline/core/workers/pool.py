"""Where a stage's user code runs."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Chunk, Task, join
from feedline.core.engine.run import Resources
from feedline.core.engine.threads import Once, Threads, default_threads
from feedline.core.transient import HasTransients
from feedline.core.workers.calls import Calls, Outcome, Pace, Request

MakeRequest = Callable[[Chunk, int], Request]
"""Takes a part of a chunk, and where in the chunk that part starts."""
Merge = Callable[[Chunk, Outcome], Chunk]

_PARALLEL_CHUNK_SECONDS = 0.03


class Workers(HasTransients):
    """A stage's choice of workers. Its processes stay up from one pass to the next."""

    _transients = ("_processes",)

    def __init__(self, calls: Calls, count: int, executor: Any):
        if operator.index(count) < 0:
            raise ValueError(f"num_parallel_workers must not be negative, got {count}")
        if executor not in (None, "process", "thread", "ray") and not hasattr(executor, "submit"):
            raise ValueError(
                f"executor must be 'process', 'thread', 'ray' or a concurrent.futures.Executor, "
                f"got {executor!r}"
            )
        self.calls, self.count = calls, max(count, 1)
        self.executor: Any = "process" if executor is None and count > 1 else executor
        if hasattr(executor, "submit") and count <= 1:
            self.count = getattr(executor, "_max_workers", default_threads())
        self._fills_cluster = executor == "ray" and count <= 1
        self._begin()

    def _begin(self) -> None:
        self._processes: Any = None

    def session(self, resources: Resources) -> "Session":
        return resources.shared(self, lambda: Session(self))

    def connect(self) -> tuple[Callable[[Request], Outcome], Callable[[], None]]:
        """A function that runs a request and waits for it, and one that ends such waits."""
        if self.executor in (None, "thread"):
            return lambda request: self.calls(request, np.zeros(1, np.int64)), lambda: None
        from feedline.core.workers import processes

        if self.executor == "ray":
            link: Any = _ray_link(self.calls)
            self.count = link.cores() if self._fills_cluster else self.count
        elif self.executor != "process":
            link = processes.ExecutorLink(self.executor, self.calls)
        else:
            self._processes = self._processes or processes.IdleProcesses(self.count)
            link = processes.ProcessLink(self._processes, self.calls)
        return link.call, link.abort


def _ray_link(calls: Calls) -> Any:
    from importlib import import_module
    from importlib.util import find_spec

    if not find_spec("feedline.ray"):
        raise ModuleNotFoundError("executor='ray' needs feedline's extra [ray]; install that")
    return import_module("feedline.ray.link").RayLink(calls)


class Session:
    """The workers of one stage, for the life of one iterator."""

    def __init__(self, workers: Workers):
        self._call, self._abort = workers.connect()
        self._count = workers.count
        # Each thread waits on one worker at a time.
        self._threads = Threads(workers.count) if workers.executor else None
        self._pace = Pace(_PARALLEL_CHUNK_SECONDS) if self._threads else Pace()
        self.ahead = 2 * workers.count if self._threads else 0

    def grain(self) -> int:
        return self._pace.grain

    def run(
        self, source: Task, count: int, request: MakeRequest, merge: Merge, divisible: bool = True
    ) -> Task:
        """Run the user code on the `count` rows that `source` will give."""

        def process(chunk: Chunk, start: int, stop: int) -> Chunk:
            part = chunk if stop - start == count else chunk.slice(start, stop)
            if not len(part):
                return part
            outcome = self._call(request(part, start))
            self._pace.record(outcome)
            done = merge(part, outcome) if outcome.count else part.slice(0, 0)
            done.error = done.error or outcome.error or part.error
            return done

        if not self._threads:
            return source.then(lambda chunk: process(chunk, 0, count), user_code=True)
        fetch = Once(source.result)
        if not source.detached:
            fetch()
        pieces = min(self._count, count // (2 * self.grain())) if divisible else 1
        edges = np.linspace(0, count, max(pieces, 1) + 1).astype(int).tolist()
        results = [
            self._threads.submit(lambda a=a, b=b: process(fetch(), a, b))  # type: ignore[misc]
            for a, b in itertools.pairwise(edges)
        ]

        def result() -> Chunk:
            chunk = join([wait() for wait in results])
            chunk.error = chunk.error or fetch().error
            return chunk

        return Task(result)

    def close(self) -> None:
        self._abort()
        if self._threads:
            self._threads.close()
