"""One pass after another: repeat and concat."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from feedline.core.engine.chunk import Task
from feedline.core.engine.node import (
    ENDLESS,
    Columns,
    Mark,
    Marker,
    Node,
    OrderStage,
    Reader,
    Transformed,
)
from feedline.core.engine.run import Pass
from feedline.core.errors import PipelineError
from feedline.core.stages.several import Several, plan_parts
from feedline.schema.columns import Indices

# A chunk spans at most this many passes over a small dataset, each of which has a fixed cost.
_PASSES_PER_CHUNK = 16
_NOTHING_TO_REPEAT = "an endless repeat of an empty dataset would never give a row"


class Repeat(OrderStage):
    name = "repeat"

    def __init__(self, parent: Node, count: int | None):
        super().__init__(parent)
        self._count = ENDLESS if count is None else count
        endless = count is None or (parent.traits.endless and count > 0)
        self.traits = parent.traits.after("repeat", endless=endless)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        def open_pass(number: int, start: int = 0, own_mark: Mark = None) -> Reader:
            within = replace(
                context, repetitions=(*context.repetitions, number), shift=context.shift + start
            )
            return within.open(self.parent, columns, own_mark)

        traits = self.parent.traits
        if traits.is_table and not traits.batch_levels and not traits.endless:
            return _Cycle(open_pass, self._count, varies=bool(traits.counters))
        return _Chain(open_pass, self._count, mark, repeats=True)

    def length(self) -> int | float | None:
        each = self.parent.length() if self._count else 0
        if self._count == ENDLESS and each == 0:
            raise PipelineError(_NOTHING_TO_REPEAT)
        return ENDLESS if self._count == ENDLESS else each and each * self._count

    def settings(self) -> list[Any]:
        return [None if self._count == ENDLESS else self._count]


class _Cycle(Reader):
    """Repetitions of a table: any position is found by division."""

    def __init__(self, open_pass: Callable[[int], Reader], count: float, varies: bool):
        self._first, self._count, self._varies = open_pass(0), count, varies
        self._each: int | None = None

        @lru_cache(maxsize=4 * _PASSES_PER_CHUNK)
        def later(number: int, each: int) -> Reader:
            reader = open_pass(number)
            reader.reach(0, each)
            return reader

        self._later = later

    def __getitem__(self, number: int) -> Reader:
        return self._later(number, self._each) if number else self._first

    def reach(self, start: int, stop: int) -> int:
        if self._each is None:
            found = self._first.reach(0, stop)
            if found == stop:
                return stop if self._count else 0
            self._each = found
        if not self._each and self._count == ENDLESS:
            raise PipelineError(_NOTHING_TO_REPEAT)
        return int(min(stop, self._each * self._count))

    def plan(self, positions: Indices) -> Task:
        if self._each is None:
            return self._first.plan(positions)
        numbers, places = np.divmod(positions, self._each)
        return plan_parts(self, numbers, places) if self._varies else self._first.plan(places)

    def grain(self) -> int:
        grain = self._first.grain()
        return min(grain, _PASSES_PER_CHUNK * self._first.reach(0, grain)) or 1

    def ahead(self) -> int:
        return self._first.ahead()


class _Part(NamedTuple):
    number: int
    start: int
    reader: Reader


class _Chain(Reader):
    """Passes whose lengths come to light as they are read."""

    def __init__(
        self, open_part: Callable[[int, int, Mark], Reader], count: float, mark: Mark, repeats: bool
    ):
        self._open_part, self._count, self._repeats = open_part, count, repeats
        number, start, own_mark = mark or (0, 0, None)
        self._parts = [_Part(number, start, open_part(number, start, own_mark))]
        self._end = None if count else 0
        self._longest = _PASSES_PER_CHUNK

    def reach(self, start: int, stop: int) -> int:
        while self._end is None:
            self._release(start)
            number, first, reader = self._parts[-1]
            if stop <= first:
                break
            length = reader.reach(max(start - first, 0), stop - first)
            self._longest = max(self._longest, length)
            if first + length == stop:
                break
            if not length and self._count == ENDLESS:
                raise PipelineError(_NOTHING_TO_REPEAT)
            if number + 1 >= self._count:
                self._end = first + length
            else:
                following = self._open_part(number + 1, first + length, None)
                self._parts.append(_Part(number + 1, first + length, following))
        self._release(start)
        return stop if self._end is None else min(stop, self._end)

    def _release(self, start: int) -> None:
        del self._parts[: _find(self._parts, start)]

    def plan(self, positions: Indices) -> Task:
        starts = np.array([part.start for part in self._parts])
        which = np.searchsorted(starts, positions, side="right") - 1
        return plan_parts([part.reader for part in self._parts], which, positions - starts[which])

    def grain(self) -> int:
        grain = self._parts[-1].reader.grain()
        return min(grain, _PASSES_PER_CHUNK * self._longest) if self._repeats else grain

    def ahead(self) -> int:
        return self._parts[-1].reader.ahead()

    def marker(self) -> Marker:
        parts = list(self._parts)
        markers = [part.reader.marker() for part in parts]

        def mark(position: int) -> Mark:
            index = _find(parts, position)
            number, start, _ = parts[index]
            return [number, start, markers[index](position - start)]

        return mark


def _find(parts: list[_Part], position: int) -> int:
    return max(bisect_right(parts, position, key=lambda part: part.start) - 1, 0)


class Concat(Several):
    name = "concat"

    def __init__(self, parents: Sequence[Node]):
        super().__init__(parents)
        self.require_same_columns()
        if any(parent.traits.endless for parent in self.parents[:-1]):
            raise PipelineError("concat after an endless repeat would never reach the next dataset")

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        def open_part(number: int, start: int, own_mark: Mark) -> Reader:
            within = replace(context, shift=context.shift + start)
            return Transformed(
                within.open(self.parents[number], columns, own_mark), self.in_first_order
            )

        return _Chain(open_part, len(self.parents), mark, repeats=False)

    def length(self) -> int | float | None:
        lengths = [parent.length() for parent in self.parents]
        return None if None in lengths else sum(n for n in lengths if n is not None)
