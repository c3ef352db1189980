"""Several passes as one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.copies import changed
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length, Node, Stage
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import ENDLESS, Fact, Traits
from feedline.core._internal.stages.parts import NOTHING_TO_REPEAT, Chain, plan_parts
from feedline.core.errors import PipelineError
from feedline.schema.columns import Indices

# A chunk spans at most this many passes over a small dataset, each of which has a fixed cost.
_PASSES_PER_CHUNK = 16


class Repeat(Stage):
    name = "repeat"

    def __init__(self, parent: Node, count: int | None):
        self._count = ENDLESS if count is None else count
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        traits = traits.after(
            Fact.REPEATED, is_concurrent=traits.is_concurrent and self._is_cycle()
        )
        if self._count == ENDLESS:
            return traits.after(Fact.ENDLESS)
        return traits if self._count else traits.without(Fact.ENDLESS)

    def _is_cycle(self) -> bool:
        traits = self.parent.traits
        return traits.is_table and not traits.batch_levels and not traits.is_endless

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        def open_pass(number: int, start: int = 0, own_resume: ResumePoint = None) -> Reader:
            repetitions, shift = (*context.repetitions, number), context.shift + start
            within = changed(context, repetitions=repetitions, shift=shift)
            return within.open(self.parent, columns, own_resume)

        if self._is_cycle():
            return _Cycle(open_pass, self._count, varies=bool(self.traits.counters))
        return _Repetitions(open_pass, self._count, resume)

    def length(self) -> Length:
        each = self.parent.length() if self._count else 0
        if self._count == ENDLESS and each == 0:
            raise PipelineError(NOTHING_TO_REPEAT)
        if self._count == ENDLESS:
            return ENDLESS
        return None if each is None else each * self._count

    def settings(self) -> list[Any]:
        return [None if self._count == ENDLESS else self._count]


class _Repetitions(Chain):
    def chunk_size(self) -> int:
        return min(super().chunk_size(), _PASSES_PER_CHUNK * max(self.longest, _PASSES_PER_CHUNK))


class _Cycle(Reader):
    """Repetitions of a table, in which any position is found by division."""

    def __init__(self, open_pass: Callable[[int], Reader], count: float, varies: bool):
        self._first, self._count, self._varies = open_pass(0), count, varies
        self._each: int | None = None

        @lru_cache(maxsize=4 * _PASSES_PER_CHUNK)
        def later(number: int, each: int) -> Reader:
            reader = open_pass(number)
            reader.available(0, each)
            return reader

        self._later = later

    def available(self, start: int, stop: int) -> int:
        if self._each is None:
            found = self._first.available(0, stop)
            if found == stop:
                return stop if self._count else 0
            self._each = found
        if not self._each and self._count == ENDLESS:
            raise PipelineError(NOTHING_TO_REPEAT)
        return int(min(stop, self._each * self._count))

    def plan(self, positions: Indices) -> Task:
        if self._each is None:
            return self._first.plan(positions)
        numbers, places = np.divmod(positions, self._each)
        return plan_parts(self._plan, numbers, places) if self._varies else self._first.plan(places)

    def _plan(self, number: int, places: Indices) -> Task:
        return (self._later(number, self._each) if number else self._first).plan(places)

    def chunk_size(self) -> int:
        size = self._first.chunk_size()
        return min(size, _PASSES_PER_CHUNK * self._first.available(0, size)) or 1

    def tasks_ahead(self) -> int:
        return self._first.tasks_ahead()
