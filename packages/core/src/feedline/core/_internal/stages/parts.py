"""Reading from several readers at once, or from one after another."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.plan.chunk import Chunk, join, require_same_names
from feedline.core._internal.plan.reader import Reader, ResumePoint, ResumePoints
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import ENDLESS
from feedline.core.errors import PipelineError
from feedline.schema.columns import Indices, group_rows, interleave

NOTHING_TO_REPEAT = "an endless repeat of an empty dataset would never give a row"


def plan_parts(plan: Callable[[int, Indices], Task], which: Indices, positions: Indices) -> Task:
    """Return the task whose element `i` is the one at `positions[i]` of the part `which[i]`.

    `plan` takes the number of a part and some positions in it.
    """
    lowest, highest = int(which.min()), int(which.max())
    if lowest == highest:
        return plan(lowest, positions)
    which = which - lowest
    order, offsets = group_rows(which, highest - lowest + 1)
    is_used, grouped = np.diff(offsets) > 0, positions.take(order)
    tasks = [
        plan(lowest + number, grouped[offsets[number] : offsets[number + 1]])
        for number in np.flatnonzero(is_used).tolist()
    ]
    among_used = which if is_used.all() else (is_used.cumsum() - 1)[which]
    return Task.combine(tasks, lambda parts: _interleaved(parts, among_used))


def _interleaved(parts: list[Chunk], which: Indices) -> Chunk:
    """Element `i` is the next of `parts[which[i]]`, as far as the first that could not be made."""
    if (which[1:] >= which[:-1]).all():
        return join(parts)
    error = None
    for number, part in enumerate(parts):
        if part.error and len(places := np.flatnonzero(which == number)) > len(part):
            which, error = which[: places[len(part)]], part.error
    if error:
        used, which, counts = np.unique(which, return_inverse=True, return_counts=True)
        parts = [parts[number].slice(0, n) for number, n in zip(used, counts, strict=True)]
    if not parts:
        return Chunk.empty(error)
    require_same_names(parts)
    both: Any = interleave([{"block": part.block, "rows": part.rows} for part in parts], which)
    return Chunk(both["block"], both["rows"], parts[0].form, error)


class ChainPart(NamedTuple):
    number: int
    start: int
    reader: Reader


OpenPart = Callable[[int, int, ResumePoint], Reader]
"""Takes the number of a part, the position at which it starts, and its own resume point."""


class Chain(Reader):
    """Passes that follow one another, whose lengths come to light as they are read.

    Its resume point is a part's number, that part's first position, and its own resume point.
    """

    def __init__(self, open_part: OpenPart, count: float, resume: ResumePoint):
        self._open_part, self._count = open_part, count
        number, start, own_resume = resume or (0, 0, None)
        self.parts = [ChainPart(number, start, open_part(number, start, own_resume))]
        self._end = None if count else 0
        self.longest = 0

    def available(self, start: int, stop: int) -> int:
        while self._end is None:
            self.release(start)
            number, first, reader = self.parts[-1]
            if stop <= first:
                break
            length = reader.available(max(start - first, 0), stop - first)
            self.longest = max(self.longest, length)
            if first + length == stop:
                break
            if not length and self._count == ENDLESS:
                raise PipelineError(NOTHING_TO_REPEAT)
            if number + 1 >= self._count:
                self._end = first + length
            else:
                following = self._open_part(number + 1, first + length, None)
                self.parts.append(ChainPart(number + 1, first + length, following))
        self.release(start)
        return stop if self._end is None else min(stop, self._end)

    def release(self, start: int) -> None:
        """Drop the parts that lie before position `start`."""
        del self.parts[: _find(self.parts, start)]

    def plan(self, positions: Indices) -> Task:
        first = _find(self.parts, int(positions.min()))
        parts = self.parts[first : _find(self.parts, int(positions.max())) + 1]
        if len(parts) == 1:
            return parts[0].reader.plan(positions - parts[0].start)
        starts = np.array([part.start for part in parts])
        which = np.searchsorted(starts, positions, side="right") - 1
        return plan_parts(
            lambda n, own: parts[n].reader.plan(own), which, positions - starts[which]
        )

    def chunk_size(self) -> int:
        return self.parts[-1].reader.chunk_size()

    def tasks_ahead(self) -> int:
        return self.parts[-1].reader.tasks_ahead()

    def resume_points(self) -> ResumePoints:
        parts = list(self.parts)
        own = [part.reader.resume_points() for part in parts]

        def resume_point(position: int) -> ResumePoint:
            index = _find(parts, position)
            number, start, _ = parts[index]
            return [number, start, own[index](position - start)]

        return resume_point


def _find(parts: list[ChainPart], position: int) -> int:
    return max(bisect_right(parts, position, key=lambda part: part.start) - 1, 0)
