"""One pass over windows, which are cut from pages where that pays, and else read one by one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk, size_in_bytes
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import ApplyingReader, Reader
from feedline.core._internal.plan.task import Task
from feedline.core._internal.stages.order.reorder import count_of
from feedline.core._internal.stages.series.cutting import (
    Cutter,
    outputs_of,
    sources_in,
    windows_per_task,
)
from feedline.core._internal.stages.series.holding import fits_in_memory
from feedline.core._internal.stages.series.pages import Pages
from feedline.core._internal.stages.series.runs import Runs
from feedline.core._internal.stages.series.spec import Output, WindowSpec
from feedline.schema.columns import Indices

_PAGE_BYTES, _USUAL_PAGE_ROWS, _FEWEST_PAGE_SPANS = 4 << 20, 1 << 12, 4


class WindowReader(Reader):
    """The first window that is asked for shows the sizes by which the rest is planned."""

    def __init__(
        self,
        context: Pass,
        table: Node,
        runs: Runs,
        spec: WindowSpec,
        wanted: Columns,
        needed: Columns,
        chunk_bounds: Callable[[], Indices | None],
    ):
        self._context, self._table, self._runs, self._spec = context, table, runs, spec
        self._wanted, self._needed, self._chunk_bounds = wanted, needed, chunk_bounds
        self._parent = self._open_parent(is_scattered=runs.is_interleaved)
        self._pages: Pages | None = None
        self._outputs: dict[str, Output] = {}
        self._row_bytes: int | None = None
        self._is_laid_out, self._chunk_size = False, 1

    def _open_parent(self, is_scattered: bool = False, lanes: int = 0) -> Reader:
        context = replace(self._context, is_scattered=is_scattered, lanes=lanes)
        parent = open_typed(context, self._table, self._needed, None, any_lengths=True)
        parent.available(0, count_of(self._table))
        return parent

    def available(self, start: int, stop: int) -> int:
        return min(stop, len(self._runs))

    def chunk_size(self) -> int:
        return self._chunk_size

    def tasks_ahead(self) -> int:
        return available_cpus() if self._is_laid_out else 0

    def plan(self, positions: Indices) -> Task:
        positions = np.ascontiguousarray(positions, np.int64)
        if self._row_bytes is None:
            first = self._measured(positions[:1])
            if len(positions) == 1 or first.error:
                return Task.done(first)
        if not self._is_laid_out and not self._context.is_peek:
            self._lay_out(bool((positions[1:] > positions[:-1]).all()))
        if self._pages is not None:
            if (task := self._pages.plan(positions)) is not None:
                return task
            self._pages = None  # The row that fails belongs to the first window that needs it.
        return self._plan_directly(positions)

    def _measured(self, position: Indices) -> Chunk:
        span, zero = self._spec.span, np.zeros(1, np.int64)
        rows = self._parent.plan(self._runs.rows_under(position)[0]).result()
        if rows.error:
            return Chunk.empty(rows.error)
        self._outputs = outputs_of(rows, self._spec, self._wanted)
        rows = sources_in(rows, self._outputs)
        window = self._cutter_of([rows]).cut(zero, zero)
        self._row_bytes = (size_in_bytes(rows.block) + rows.rows.nbytes) // span
        self._chunk_size = windows_per_task(window)
        return window

    def _lay_out(self, is_in_order: bool) -> None:
        self._is_laid_out = True
        runs, span, row_bytes = self._runs, self._spec.span, self._row_bytes or 1
        is_scattered = self._context.is_scattered
        all_rows = int(runs.offsets(np.array([len(runs) - 1]))[0]) + span
        if is_scattered and not fits_in_memory(all_rows * row_bytes):
            if not runs.is_interleaved:
                self._parent = self._open_parent(is_scattered=True)
            return
        # Out of order, a page is a whole chunk of the source, which the source need not keep.
        if is_in_order or (bounds := self._chunk_bounds()) is None:
            rows = min(_PAGE_BYTES // row_bytes, max(self._parent.chunk_size(), _USUAL_PAGE_ROWS))
            windows = max(max(rows, _FEWEST_PAGE_SPANS * span) * len(runs) // all_rows, 1)
            bounds = np.append(np.arange(0, len(runs), windows), len(runs))
        else:
            self._parent = self._open_parent(lanes=1)
        parent = ApplyingReader(self._parent, lambda rows: sources_in(rows, self._outputs))
        self._pages = Pages(self._context, parent, runs, bounds, self._cutter_of)

    def _plan_directly(self, positions: Indices) -> Task:
        windows, places = np.unique(positions, return_inverse=True)
        rows, offsets = self._runs.rows_under(windows)
        offsets = offsets[places]

        def cut(chunk: Chunk) -> Chunk:
            is_whole = offsets + self._spec.span <= len(chunk)
            own = offsets if is_whole.all() else offsets[: is_whole.argmin()]
            return self._cutter_of([chunk]).cut(np.zeros_like(own), own).with_error(chunk.error)

        return self._parent.plan(rows).then(cut, is_heavy=True)

    def _cutter_of(self, chunks: list[Chunk]) -> Cutter:
        return Cutter(chunks, self._spec, self._outputs)
