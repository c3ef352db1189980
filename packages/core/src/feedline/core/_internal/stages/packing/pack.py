"""Packs of a table's rows, which are a table too."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.reader import (
    ApplyingReader,
    ForwardingReader,
    Reader,
    ResumePoint,
    ResumePoints,
    no_resume_points,
)
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.sources.chunked_node import require_room
from feedline.core._internal.stages.order.lanes import checksum_of
from feedline.core._internal.stages.order.reorder import count_of
from feedline.core._internal.stages.packing.counted import ChunkItems, PacksByChunk, chunk_items
from feedline.core._internal.stages.packing.packing import ID_COLUMNS, Packing
from feedline.core._internal.stages.packing.plans import BestFit, EndToEnd
from feedline.core._internal.stages.packing.rows import PackRows
from feedline.core._internal.stages.packing.seams import SizesAndSeams
from feedline.core._internal.stages.packing.stored import stored_columns
from feedline.schema import Schema
from feedline.schema.columns import Indices

# A table without chunks is fitted in groups of this many rows, so that neighbouring packs read
# neighbouring rows. It decides the packs, and so must never change.
_GROUP_ROWS = 1 << 16
# So many items are quick to read for their lengths, and are little to hold as one chunk.
_FEW_ITEMS = 1 << 26


class PackStage(Stage):
    """What packs of tables and of streams have in common."""

    name = "pack"
    pins_batches = True
    passes_rows_on = False

    def __init__(self, parent: Node, packing: Packing):
        self.packing = packing
        self.lineage = Lineage(packing.columns, [*packing.columns, *ID_COLUMNS])
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        return self.packing.traits(super().derive_traits())

    def derive_schema(self) -> Schema:
        return self.packing.schema(self.parent.schema())

    def open_parent(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        rows = open_typed(context, self.parent, self.needs(columns), resume, any_lengths=True)
        return ApplyingReader(rows, self.packing.sequences)

    def settings(self) -> list[Any]:
        return self.packing.settings()

    def cache_inputs(self) -> object:
        return self.packing.eos, self.packing.padding

    def __repr__(self) -> str:
        return f"pack({list(self.packing.columns)}, {self.packing.length})"


class _Plan(NamedTuple):
    sizes: NDArray[Any]
    packs: EndToEnd | BestFit

    @property
    def total(self) -> int:
        return int(self.packs.bounds[-1])


class Pack(PackStage):
    """Its parent `has_fixed_rows`. After a shuffle, each epoch has other packs, but as many."""

    _transients = (*Stage._transients, "_latest", "_counts")

    def __init__(self, parent: Node, packing: Packing):
        self._sizes = SizesAndSeams(parent, packing)
        super().__init__(parent, packing)

    def _begin(self) -> None:
        super()._begin()
        self._latest: tuple[int, _Plan] | None = None

    @cached_property
    def _counts(self) -> ChunkItems | None:
        return chunk_items(stored_columns(self.parent, self.packing.columns), self.packing)

    def _plan(self, context: Pass) -> _Plan:
        key, latest = context.key(self.name, 0) if self.traits.counters else 0, self._latest
        if latest is None or latest[0] != key:
            latest = self._latest = key, self._planned(self._sizes.of_pass(context))
        return latest[1]

    def _planned(self, sizes: NDArray[Any]) -> _Plan:
        bounds, length = self.parent.chunk_bounds(), self.packing.length
        if bounds is None:
            # Groups of shuffled rows would not give equally many packs in each epoch.
            step = max(len(sizes), 1) if self.traits.counters else _GROUP_ROWS
            bounds = np.append(np.arange(0, len(sizes), step), len(sizes))
        strategy = EndToEnd if self.packing.strategy == "concat" else BestFit
        return _Plan(sizes, strategy(sizes, length, bounds))

    def _any_plan(self) -> _Plan:
        return self._plan(Pass()) if self._latest is None else self._latest[1]

    def length(self) -> int:
        return self._any_plan().total if self._counts is None else int(self._counts.packs[-1])

    def chunk_bounds(self) -> Indices | None:
        if self.parent.chunk_bounds() is None:
            return None
        return self._any_plan().packs.bounds if self._counts is None else self._counts.packs

    def settings(self) -> list[Any]:
        bounds = self.parent.chunk_bounds() if self.packing.strategy == "best_fit" else None
        if bounds is None:
            return super().settings()
        # The same file has other chunks, and so other packs, once it is compressed or remote.
        return [*super().settings(), checksum_of(bounds)]

    def evidence(self) -> Any:
        return self._sizes.evidence()

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        if context.lanes and (bounds := self.chunk_bounds()) is not None:
            require_room(self, np.diff(bounds) * self.packing.usual_bytes, context)
        if self._counts is not None and _is_better_by_chunk(self._counts, context):
            rows = self.open_parent(context, columns, None)
            rows.available(0, count_of(self.parent))
            return PacksByChunk(rows, self._counts, 0 if context.lanes else 2)
        plan = self._plan(context)
        if self._counts is not None:
            self._counts.require_all_counted(plan.sizes)
        rows = self.open_parent(context, columns, None)
        rows.available(0, len(plan.sizes))
        if not context.is_scattered:
            rows = self._sizes.with_seams(rows)
        return _Packed(context, rows, self.packing.for_columns(columns), plan)


def _is_better_by_chunk(counts: ChunkItems, context: Pass) -> bool:
    """Whether to hold whole chunks, and so do without a pass for the lengths of all rows."""
    if context.is_scattered and not (context.is_lookup or context.is_peek):
        return False
    if context.lanes:
        return True
    is_worth_it = context.is_peek or counts.items[-1] > _FEW_ITEMS
    return bool(is_worth_it and np.diff(counts.items).max(initial=0) <= _FEW_ITEMS)


class _Packed(ForwardingReader):
    def __init__(self, context: Pass, parent: Reader, packing: Packing, plan: _Plan):
        super().__init__(parent)
        self._packing, self._plan = packing, plan
        self._rows = PackRows(context, parent, packing, plan.sizes)

    def available(self, start: int, stop: int) -> int:
        return min(stop, self._plan.total)

    def plan(self, positions: Indices) -> Task:
        pieces = self._plan.packs.pieces(positions)
        task, sizes = self._rows.plan(pieces.values)
        return task.then(lambda rows: self._packing.packs(rows, sizes, pieces))

    def chunk_size(self) -> int:
        by_rows = self.parent.chunk_size() * self._plan.total // max(len(self._plan.sizes), 1)
        return max(min(by_rows, self._rows.packs_per_task), 1)

    def resume_points(self) -> ResumePoints:
        return no_resume_points
