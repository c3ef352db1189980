"""Where each window lies, from a prefix sum over the runs. Nothing is stored for a window."""

import zlib

import numpy as np

from feedline.core._internal.stages.series._kernels import cover, step_from
from feedline.core._internal.stages.series.roles import TARGET
from feedline.core._internal.stages.series.scan import Stretches
from feedline.core._internal.stages.series.spec import WindowSpec
from feedline.schema.columns import Indices, Locator


class Runs:
    """A run's windows begin every `stride` rows, counted from its first row.

    Windows are cut from a copy of the rows that they use, laid end to end. A window's offset is
    where it begins in such a copy of all windows' rows.
    """

    def __init__(self, stretches: Stretches, spec: WindowSpec):
        self._stride, self._span = spec.stride, spec.span
        self.step = min(spec.stride, spec.span)
        """How far the offsets of two neighbours in a run are apart."""
        self.positions = stretches.positions
        starts, stops = stretches.bounds[:-1], stretches.bounds[1:]
        run_starts = np.maximum.accumulate(np.where(stretches.begins_run, starts, 0))
        self.longest = int((stops - run_starts).max(initial=0))
        # A window may begin in an earlier stretch of its run, but its targets lie within one.
        firsts = np.maximum(starts - spec.lead, run_starts)
        firsts += (run_starts - firsts) % spec.stride
        counts = (stops - spec.span - firsts) // spec.stride + 1
        has_windows = (stretches.roles == TARGET) & (counts > 0)
        self._firsts, self._counts = firsts[has_windows], counts[has_windows]
        self._before: Indices = np.concatenate([[0], np.cumsum(self._counts)])
        self._locator = Locator(self._counts)

    def __len__(self) -> int:
        return int(self._before[-1])

    @property
    def is_interleaved(self) -> bool:
        return self.positions is not None

    def places(self, windows: Indices) -> Indices:
        """Return the place of each window's first row."""
        runs, places = self._locator.find(windows)
        step_from(self._firsts, runs, places, self._stride)
        return places

    def offsets(self, windows: Indices) -> Indices:
        return windows * self.step + self._locator.find(windows)[0] * (self._span - self.step)

    def rows_under(self, windows: Indices) -> tuple[Indices, Indices]:
        """Return the table's rows that rising `windows` use, and where in those each one begins."""
        offsets = np.zeros(len(windows), np.int64)
        np.cumsum(np.minimum(np.diff(self.offsets(windows)), self._span), out=offsets[1:])
        places = cover(self.places(windows), offsets, self._span)
        return places if self.positions is None else self.positions[places], offsets

    def count_before(self, rows: Indices) -> Indices:
        """Return how many windows begin before each row, if the groups are not interleaved."""
        if not len(self):
            return np.zeros_like(rows)
        runs = np.maximum(np.searchsorted(self._firsts, rows) - 1, 0)
        within = -((self._firsts[runs] - rows) // self._stride)
        counts: Indices = self._before[runs] + np.clip(within, 0, self._counts[runs])
        return counts

    def checksum(self) -> int:
        return zlib.crc32(self._counts.data, zlib.crc32(self._firsts.data))
