"""Reading windows, so that a row is made once however many of them overlap in it.

A page is the rows under some consecutive windows. Pages are kept for as long as they are in use,
and never beyond their pass, so random user code still draws anew in each epoch.
"""

from collections.abc import Callable

import numpy as np

from feedline.core._internal.engine.driver import Driver, as_it_is
from feedline.core._internal.plan.chunk import Chunk, distinct
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.reader import ForwardingReader, Reader
from feedline.core._internal.plan.task import Task
from feedline.core._internal.stages.series.cutting import Cutter
from feedline.core._internal.stages.series.runs import Runs
from feedline.schema.columns import Indices, Locator

_PATIENCE = 64
"""A page is dropped once so many windows for each page in memory have passed it by."""


class Pages:
    """`bounds` has the first window of each page, and then the number of windows."""

    def __init__(
        self,
        context: Pass,
        parent: Reader,
        runs: Runs,
        bounds: Indices,
        cutter_of: Callable[[list[Chunk]], Cutter],
    ):
        self._context, self._runs, self._cutter_of = context, runs, cutter_of
        self._bounds, self._origins = bounds, runs.offsets(bounds[:-1])
        self._parent, self._locator = parent, Locator(np.diff(bounds))
        self._held: dict[int, Chunk] = {}
        self._numbers = np.empty(0, np.int64)
        """The pages that the cutter has, in its order."""
        self._slots = np.full(len(self._origins), -1)
        """The place of each page in `_numbers`, or -1."""
        self._last_used, self._served = np.zeros(len(self._origins), np.int64), 0

    def plan(self, windows: Indices) -> Task | None:
        """Return the task that cuts the windows, or `None` if a row of their pages fails."""
        pages, _ = self._locator.find(windows)
        if not self._context.is_scattered:
            self._served += len(windows)
            self._last_used[pages] = self._served
        slots = self._slots[pages]
        if slots.min() < 0:
            if not self._load(distinct(pages[slots < 0])):
                return None
            slots = self._slots[pages]
        cutter, runs, origins = self._cutter, self._runs, self._origins
        return Task(lambda: cutter.cut(slots, runs.offsets(windows) - origins[pages]), (), True)

    def _load(self, numbers: Indices) -> bool:
        """Read some more pages in place of the unused ones, and return whether all were whole."""
        oldest = self._served - _PATIENCE * len(self._held)
        held = {n: page for n, page in self._held.items() if self._last_used[n] >= oldest}
        reader = _PageReader(self._parent, self._runs, self._bounds, numbers)
        for span, page in Driver(self._context, reader, as_it_is):
            if page.error:
                return False
            held[int(numbers[span.start])] = page
        self._held, self._cutter = held, self._cutter_of(list(held.values()))
        self._slots[self._numbers] = -1
        self._numbers = np.array(list(held))
        self._slots[self._numbers] = np.arange(len(held))
        return True


class _PageReader(ForwardingReader):
    """Gives a page for each position, so that the driver reads several at once."""

    def __init__(self, parent: Reader, runs: Runs, bounds: Indices, numbers: Indices):
        super().__init__(parent)
        self._runs, self._starts, self._stops = runs, bounds[numbers], bounds[numbers + 1]

    def available(self, start: int, stop: int) -> int:
        return min(stop, len(self._starts))

    def plan(self, positions: Indices) -> Task:
        windows = np.arange(self._starts[positions[0]], self._stops[positions[0]])
        return self.parent.plan(self._runs.rows_under(windows)[0])

    def chunk_size(self) -> int:
        return 1
