"""Packs of a stream, which hold a bounded number of rows and resume at the parent's position."""

from typing import Any

import numpy as np

from feedline.core._internal.engine.regroup import Made, Regrouper, Restart
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.stages.by_length.buffers import Buffered
from feedline.core._internal.stages.packing.pack import PackStage
from feedline.core._internal.stages.packing.packing import Packing
from feedline.core._internal.stages.packing.plans import BestFit, EndToEnd
from feedline.core._internal.stages.regrouping import RegroupingStage
from feedline.core._internal.stages.repeatable import require_repeatable
from feedline.core.errors import StateError
from feedline.schema.columns import Indices

# It decides the packs, and so must never change.
_PACKS_IN_BUFFER = 256


class PackStream(PackStage, RegroupingStage):
    name = "pack_stream"

    def require_same_choices(self, ranks: int) -> None:
        require_repeatable(self, None, lambda chunk: chunk.block["segment_ids"], ranks)

    def regrouper(self, context: Pass) -> Regrouper[Any]:
        packing = self.packing
        if packing.strategy == "concat":
            return _EndToEnd(packing)
        return Buffered(_PACKS_IN_BUFFER * packing.length, packing.sizes, self._fitted)

    def _fitted(self, rows: Chunk, sizes: Indices, start: int) -> Chunk:
        plan = BestFit(sizes, self.packing.length, np.array([0, len(sizes)]))
        return self.packing.packs(rows, sizes, plan.pieces(np.arange(plan.bounds[-1])))


class _EndToEnd(Regrouper[tuple[Chunk, Indices]]):
    """It holds the rows of one unfinished pack. `_offset` items of the first have been given."""

    def __init__(self, packing: Packing):
        self._packing = packing
        self._chunks: list[Chunk] = []
        self._sizes: list[Indices] = []
        self._offset = self._items = 0

    def start_within(self, offset: int) -> None:
        self._offset, self._items = offset, -offset

    def prepare(self, chunk: Chunk) -> tuple[Chunk, Indices]:
        return chunk, self._packing.sizes(chunk)

    def add(self, prepared: tuple[Chunk, Indices], positions: Indices) -> Made | None:
        chunk, sizes = prepared
        if self._items < 0 and sizes[0] <= self._offset:
            raise StateError(
                f"the state is {self._offset} items into row {chunk.rows[0]}, which now has only "
                f"{sizes[0]}"
            )
        if not sizes.all():
            kept = np.flatnonzero(sizes)
            if not len(kept):
                return None
            chunk, sizes, positions = chunk.gather(kept), sizes[kept], positions[kept]
        self._chunks.append(chunk)
        self._sizes.append(sizes)
        self._items += int(sizes.sum())
        length = self._packing.length
        if self._items < length:
            return None
        rows, sizes, packs, edges = self._packed(self._items // length)
        # Each pack ends within one of the new rows, or at its end.
        stops = np.arange(1, len(packs) + 1) * length
        lasts = np.searchsorted(edges, stops) - 1
        is_ended = edges[lasts + 1] == stops
        offsets = np.where(is_ended, 0, stops - edges[lasts])
        following = positions[lasts - (len(sizes) - len(positions))] + is_ended
        first = int(lasts[-1] + is_ended[-1])
        self._chunks, self._sizes = [rows.slice(first, len(rows))], [sizes[first:]]
        self._offset, self._items = int(offsets[-1]), self._items % length
        return Made(packs, lambda i: Restart(0, int(following[i]), offset=int(offsets[i])))

    def flush(self, end: int) -> Made | None:
        if self._items < 0:
            raise StateError(f"the state is within row {end}, which this data does not have")
        return Made(self._packed(1)[2], lambda _: Restart(0, end)) if self._items else None

    def _packed(self, count: int) -> tuple[Chunk, Indices, Chunk, Indices]:
        """Return the held rows, their sizes, the first packs of them, and the rows' edges."""
        rows, sizes = join(self._chunks), np.concatenate(self._sizes)
        plan = EndToEnd(sizes, self._packing.length, np.array([0, len(sizes)]), self._offset)
        packs = self._packing.packs(rows, sizes, plan.pieces(np.arange(count)))
        return rows, sizes, packs, plan.edges
