"""Windows in a scattered order, over rows that fit in memory and are read once for the pass."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.engine.cpus import available_cpus, ranks_on_this_host
from feedline.core._internal.engine.driver import Driver
from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk, size_in_bytes
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import DICT, Form
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.source import CHUNK_BYTES
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.order.reorder import count_of
from feedline.core._internal.stages.series._kernels import SpanCopier
from feedline.core._internal.stages.series.cutting import (
    Cutter,
    outputs_of,
    sources_in,
    windows_per_task,
)
from feedline.core._internal.stages.series.runs import Runs
from feedline.core._internal.stages.series.spec import Output, WindowSpec
from feedline.core.files import available_memory
from feedline.schema.columns import Indices, concatenate

MOST_HELD_BYTES = 1 << 30


def fits_in_memory(size: float) -> bool:
    if size > MOST_HELD_BYTES:
        return False
    return size <= CHUNK_BYTES or size <= available_memory() / ranks_on_this_host() / 4


class _Rest(NamedTuple):
    """What is kept of a chunk beside its plain arrays."""

    block: dict[str, Any]
    rows: Indices | range
    """A range if the rows' numbers are their positions, which spares 8 bytes for each."""


class Holder(Stage):
    """Passes a table's rows on, and keeps the columns that the `wanted` ones are cut from.

    So the pass that finds the runs can also be the one that reads the rows.
    """

    def __init__(
        self, table: Node, context: Pass, spec: WindowSpec, wanted: Columns, needed: Columns
    ):
        super().__init__(table)
        self._context = replace(context, is_scattered=False, lanes=0)
        self._spec, self._wanted, self._needed = spec, wanted, needed
        self._lock = threading.Lock()
        self._outputs: dict[str, Output] = {}
        self._arrays: dict[str, Any] = {}
        self._rests: dict[int, _Rest] = {}
        """By the first position of each chunk."""
        self._form: Form | None = None

    def derive_traits(self) -> Traits:
        return self.parent.traits.after(is_concurrent=False, is_typed=True)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        """The table is read in the pass of the windows, whose epoch and workers its stages need."""
        needed = None if columns is None or self._needed is None else columns | self._needed
        self._rests = {}  # A pass that was broken off may still add to the one before.
        parent = open_typed(self._context, self.parent, needed, None, any_lengths=True)
        return _Keeping(parent, partial(self._keep, self._rests))

    def _keep(self, rests: dict[int, _Rest], chunk: Chunk, start: int) -> Chunk:
        with self._lock:
            if self._form is None:
                self._make_room(chunk)
        block, stop = sources_in(chunk, self._outputs).block, start + len(chunk)
        for name, array in self._arrays.items():
            if not SpanCopier.accepts([array, column := block.pop(name)]):
                raise TypeError(f"the rows of {name!r} differ in type")
            array[start:stop] = column
        are_positions = np.array_equal(chunk.rows, np.arange(start, stop))
        rests[start] = _Rest(block, range(start, stop) if are_positions else chunk.rows)
        return chunk

    def _make_room(self, first: Chunk) -> None:
        self._outputs = outputs_of(first, self._spec, self._wanted)
        block: dict[str, Any] = sources_in(first, self._outputs).block
        count = count_of(self.parent)
        if not fits_in_memory((size_in_bytes(block) + first.rows.nbytes) / len(first) * count):
            raise MemoryError
        self._arrays = {
            name: np.empty((count, *column.shape[1:]), column.dtype)
            for name, column in block.items()
            if SpanCopier.accepts([column])
        }
        self._form = first.form

    def reader(self, runs: Runs) -> Reader:
        """Return a reader of the windows, after a pass over the rows unless there has been one."""
        if not self._rests:
            table = self.open(self._context, frozenset(), None)
            for _ in Driver(self._context, table, Chunk.whole):
                pass
        blocks, rows = zip(*(self._rests[start] for start in sorted(self._rests)), strict=True)
        numbers = np.empty(0, np.int64)
        if runs.is_interleaved or not all(isinstance(own, range) for own in rows):
            numbers = np.concatenate([_as_array(own) for own in rows])
        whole = Chunk(self._arrays | concatenate(blocks), numbers, self._form or DICT)
        if runs.positions is not None:
            whole = whole.gather(runs.positions)
        return _HeldWindows(Cutter([whole], self._spec, self._outputs), runs)


def _as_array(rows: Indices | range) -> Indices:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


class _Keeping(ForwardingReader):
    def __init__(self, parent: Reader, keep: Callable[[Chunk, int], Chunk]):
        super().__init__(parent)
        self._keep = keep

    def plan(self, positions: Indices) -> Task:
        start = int(positions[0])
        return self.parent.plan(positions).then(lambda chunk: self._keep(chunk, start), True)


class _HeldWindows(Reader):
    def __init__(self, cutter: Cutter, runs: Runs):
        self._cutter, self._runs = cutter, runs
        self._chunk_size = windows_per_task(self._cut(np.zeros(1, np.int64)))
        self._tasks_ahead = available_cpus() + 1

    def _cut(self, windows: Indices) -> Chunk:
        places = self._runs.places(windows)
        return self._cutter.cut(np.zeros(len(places), np.int64), places)

    def available(self, start: int, stop: int) -> int:
        return min(stop, len(self._runs))

    def plan(self, positions: Indices) -> Task:
        return Task(lambda: self._cut(positions), (), True)

    def chunk_size(self) -> int:
        return self._chunk_size

    def tasks_ahead(self) -> int:
        return self._tasks_ahead
