"""A stream behind the interface of a table, so that each order stage is written once."""

from collections import deque
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from feedline.core._internal.engine.threads import close_unless_running
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.reader import Reader, ResumePoint, ResumePoints, no_resume_points
from feedline.core._internal.plan.task import Task
from feedline.schema.columns import Indices

_HEAVY_ROWS = 1024


class Pulled(NamedTuple):
    """The next elements of a stream."""

    chunk: Chunk
    resume_points: ResumePoints = no_resume_points
    """Those of the positions just after each of its elements."""


class Window(Reader):
    """Holds the chunks between the last `start` and the furthest position that is available.

    A subclass gives `pull`. Its first element has the position `first`, whose resume point is
    `resume`.
    """

    def __init__(self, context: Pass, first: int = 0, resume: ResumePoint = None, ahead: int = 0):
        self.end = self._next = first
        self._held: deque[tuple[int, Pulled]] = deque()
        self._before_held: ResumePoints = lambda _: resume
        self._is_finished, self._ahead = False, ahead
        self._failure: Exception | None = None
        context.resources.watch(self)

    def pull(self) -> Pulled | None:
        """Return the elements from the position `end` on, or `None` if there are no more."""
        raise NotImplementedError

    def available(self, start: int, stop: int) -> int:
        while True:
            while self._held and self._held[0][0] + len(self._held[0][1].chunk) <= start:
                self._before_held = self._held.popleft()[1].resume_points
            if self.end >= stop or self._is_finished:
                # A failed stream has not ended: the error belongs to whoever needs the next row.
                return stop if self._failure else min(stop, self.end)
            try:
                pulled = self.pull()
            except Exception as error:
                pulled, self._failure = None, error
            if pulled is None:
                self._is_finished = True
            elif len(pulled.chunk):
                self._held.append((self.end, pulled))
                self.end += len(pulled.chunk)

    def plan(self, positions: Indices) -> Task:
        return self._planned(positions)

    def plan_range(self, positions: range) -> Task:
        return self._planned(positions) if positions.step == 1 else super().plan_range(positions)

    def _planned(self, positions: Indices | range) -> Task:
        lowest, self._next = int(positions[0]), int(positions[-1]) + 1
        held = [
            (first, pulled.chunk)
            for first, pulled in self._held
            if first < self._next and first + len(pulled.chunk) > lowest
        ]
        failed = [Chunk.empty(self._failure)] if self._next > self.end else []

        def result() -> Chunk:
            return join([_part(chunk, first, positions) for first, chunk in held] + failed)

        return Task(result, (), len(positions) >= _HEAVY_ROWS)

    def chunk_size(self) -> int:
        """Return the rest of the current chunk, which can be handed out without a copy."""
        for first, pulled in self._held:
            if first + len(pulled.chunk) > self._next:
                return min(len(pulled.chunk), first + len(pulled.chunk) - self._next)
        return 1

    def tasks_ahead(self) -> int:
        return self._ahead

    def resume_points(self) -> ResumePoints:
        before = self._before_held
        held = [(first, pulled.resume_points) for first, pulled in reversed(self._held)]
        end = self.end

        def resume_point(position: int) -> ResumePoint:
            position = min(position, end)
            return next((points for first, points in held if first < position), before)(position)

        return resume_point

    def close(self) -> None:
        self._held.clear()


def _part(chunk: Chunk, first: int, positions: Indices | range) -> Chunk:
    """Of a chunk that begins at `first`, return the elements at any of the rising `positions`."""
    if isinstance(positions, range):
        return chunk.slice(max(positions.start - first, 0), min(positions.stop - first, len(chunk)))
    places = positions - first
    low, high = np.searchsorted(places, (0, len(chunk))).tolist()
    if low == high:
        return Chunk.empty()
    start, stop = int(places[low]), int(places[high - 1]) + 1
    if stop - start == high - low:
        return chunk.slice(start, stop)
    return chunk.gather(places[low:high])


class GeneratorWindow(Window):
    """A window over a generator of chunks, which is closed with the pass."""

    def __init__(self, context: Pass, chunks: Generator[Pulled, None, None], ahead: int = 0):
        super().__init__(context, ahead=ahead)
        self._chunks = chunks

    def pull(self) -> Pulled | None:
        return next(self._chunks, None)

    def close(self) -> None:
        super().close()
        close_unless_running(self._chunks)
