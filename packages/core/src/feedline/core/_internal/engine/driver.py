"""The one loop that runs every pass."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from feedline.core._internal.engine.threads import pool_of
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoints
from feedline.core._internal.plan.task import Future, Task
from feedline.core._internal.plan.traits import WHOLE
from feedline.samplers import Share

R = TypeVar("R")

_FEW_ELEMENTS, _FIRST_CHUNK_SHARE = 4, 32


class Span(NamedTuple):
    """The positions from `start` to `stop`, of all ranks."""

    start: int
    stop: int
    is_last: bool
    resume_points: ResumePoints


class _Job(Generic[R]):
    """A planned task with the driver's own last step."""

    def __init__(self, task: Task, span: Span, finish: Callable[[Chunk], R]):
        self.task, self.span, self._finish = task, span, finish
        self.future: Future[tuple[R, Exception | None]] | None = None

    def run(self) -> tuple[R, Exception | None]:
        chunk = self.task.result()
        return self._finish(chunk), chunk.error


class Driver(Generic[R]):
    """Reads a pass in order from position `start`, with as many tasks under way as it can use.

    `finish` is applied to each chunk, as part of its task. The chunk may be empty, and may have an
    error, which is raised when the next one is asked for. No chunk has more than `most` elements.
    If it `starts_small`, the first element waits for neither a whole chunk nor those ahead.
    """

    def __init__(
        self,
        context: Pass,
        reader: Reader,
        finish: Callable[[Chunk], R],
        share: Share = WHOLE,
        start: int = 0,
        *,
        most: int = sys.maxsize,
        starts_small: bool = False,
    ):
        self._pool, self._reader, self._finish = pool_of(context), reader, finish
        self._share, self._start = share, start
        self._most, self._starts_small = most, starts_small
        self._jobs: deque[_Job[R]] = deque()
        self._has_planned_all = False
        self._failure: Exception | None = None

    def next(self) -> tuple[Span, R] | None:
        """Return the next span with what `finish` made of it, or `None` at the end."""
        if self._pool.is_closed:  # A thread that reads ahead may be far from its next element.
            raise RuntimeError("the iterator was closed")
        if not self._has_planned_all:
            self._plan_ahead()
        if not self._jobs:
            if self._failure:
                raise self._failure
            return None
        self._run_user_code_ahead()
        job = self._jobs.popleft()
        value, error = job.run() if job.future is None else job.future.wait()
        if error is None:
            return job.span, value
        self._jobs.clear()
        self._has_planned_all, self._failure = True, error
        return job.span._replace(is_last=False), value

    def __iter__(self) -> Iterator[tuple[Span, R]]:
        return iter(self.next, None)

    def _plan_ahead(self) -> None:
        ahead = self._reader.tasks_ahead()
        try:
            while not self._has_planned_all and len(self._jobs) <= ahead:
                size = min(self._reader.chunk_size(), self._most)
                if self._starts_small and size > _FEW_ELEMENTS:
                    size, ahead = max(size // _FIRST_CHUNK_SHARE, 1), 0
                self._starts_small = False
                job = self._plan(size)
                # A task that nothing would run beside is not worth a change of threads.
                is_alone = not self._jobs and (job.span.is_last or not ahead)
                if job.task.is_heavy and not job.task.user_work and not is_alone:
                    job.future = self._pool.submit(job.run)
                self._jobs.append(job)
        except Exception as error:  # It waits its turn behind the elements before it.
            self._has_planned_all, self._failure = True, error

    def _plan(self, size: int) -> _Job[R]:
        reader, start, (ranks, rank) = self._reader, self._start, self._share
        wanted = start + size * ranks
        end = reader.available(start, wanted + 1)
        self._has_planned_all, self._start = end <= wanted, min(end, wanted)
        positions = range(start + (rank - start) % ranks, self._start, ranks)
        task = reader.plan_range(positions) if positions else Task.done(Chunk.empty())
        span = Span(start, self._start, self._has_planned_all, reader.resume_points())
        return _Job(task, span, self._finish)

    def _run_user_code_ahead(self) -> None:
        """Where heavy stages follow user code, they go to the pool while it does the next rows."""
        first = self._jobs[0]
        if not (first.task.user_work and first.task.is_heavy):
            return
        for job in self._jobs:
            if first.future and first.future.is_done:
                return
            if job.future is None:
                job.task.run_user_work()
                job.future = self._pool.submit(job.run)


def as_it_is(chunk: Chunk) -> Chunk:
    return chunk


@contextmanager
def own_pass(**settings: Any) -> Iterator[Pass]:
    """Yield the context of a pass that no iterator holds, and free its resources afterwards."""
    context = Pass(**settings)
    try:
        yield context
    finally:
        context.resources.close()


def read_all(
    node: Node, columns: Columns, finish: Callable[[Chunk], R], **settings: Any
) -> Iterator[R]:
    """Yield `finish(chunk)` for each chunk of all ranks' rows that is not empty."""
    with own_pass(**settings) as context:
        reader = context.open(node, columns)
        yield from results(Driver(context, reader, unless_empty(finish)))


def unless_empty(finish: Callable[[Chunk], R]) -> Callable[[Chunk], list[R]]:
    return lambda chunk: [finish(chunk.with_error(None))] if len(chunk) else []


def results(driver: Driver[list[R]]) -> Iterator[R]:
    for _, values in driver:
        yield from values
