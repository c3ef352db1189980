"""The rows with which a chunk completes the last pack of the chunk before it.

That pack would have to read a second chunk for a few rows, and under `shuffle(chunks=)` a rank
would read twice its share. So the pass that reads the sizes keeps those rows in memory, and a
source's index keeps them with the sizes for other ranks and later runs.
"""

from collections.abc import Mapping
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import Chunk, join, size_in_bytes
from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.plan.reader import ForwardingReader, Reader
from feedline.core._internal.plan.task import Task
from feedline.core._internal.stages.batching.lengths import edges_of
from feedline.core._internal.stages.by_length.planned import Lengths
from feedline.core._internal.stages.packing.packing import Packing
from feedline.core._internal.stages.packing.stored import stored_columns
from feedline.core._internal.stages.parts import plan_parts
from feedline.schema import Ragged
from feedline.schema.columns import Indices

_MOST_BYTES = 64 << 20
_FACT = "pack sizes", 1
"""The name and the version of what an index keeps."""


def _sizes_in(packing: Packing, names: tuple[str, ...], chunk: Chunk) -> Indices:
    return packing.sizes(packing.sequences(chunk, names))


class SizesAndSeams(Lengths):
    _transients = (*Lengths._transients, "_seams")

    def __init__(self, table: Node, packing: Packing):
        self._packing = packing
        # What chance or a function's state has made must not be kept for later epochs.
        self._keeps_seams = (
            packing.strategy == "concat"
            and table.traits.is_chunked
            and not any(node.may_draw or node.keeps_state for node in walk(table))
        )
        names = packing.columns if self._keeps_seams else packing.columns[:1]
        super().__init__(table, names, partial(_sizes_in, packing, names))

    def _begin(self) -> None:
        super()._begin()
        self._seams: _Seams | None = None

    def _read(self, is_scattered: bool) -> NDArray[np.unsignedinteger]:
        stored = stored_columns(self._table, self._columns)
        if stored is None or stored.source.keep_fact is None:
            return self._find(is_scattered)
        settings = [*_FACT, *self._packing.settings()[1:]]
        fact = stored.kept(settings, lambda: _as_bytes(self._find(is_scattered), self._seams))
        with np.load(BytesIO(fact)) as arrays:
            self._seams = _Seams(np.empty(0, np.int64), self._packing)
            self._seams.load(arrays)
            sizes: NDArray[np.unsignedinteger] = arrays["sizes"]
        return sizes

    def _find(self, is_scattered: bool) -> NDArray[np.unsignedinteger]:
        bounds = self._table.chunk_bounds() if self._keeps_seams else None
        self._seams = None if bounds is None else _Seams(bounds, self._packing)
        return super()._read(is_scattered)

    def observe(self, chunk: Chunk, lengths: Indices) -> None:
        if self._seams is not None:
            self._seams.add(chunk, lengths)

    def with_seams(self, rows: Reader) -> Reader:
        """Return a reader of the same sequences that takes the kept ones from memory."""
        seams = self._seams
        if seams is None or not seams.chunks:
            return rows
        return _PartlyHeld(rows, np.concatenate(seams.positions), join(seams.chunks))


class _Seams:
    def __init__(self, bounds: Indices, packing: Packing):
        self._bounds, self._packing = bounds, packing
        self.chunks: list[Chunk] = []
        self.positions: list[Indices] = []
        self._rows = self._items = self._bytes = 0
        self._seam_end = 0
        """The item at which the latest chunk's own first pack starts."""

    def add(self, chunk: Chunk, sizes: Indices) -> None:
        first, edges, length = self._rows, self._items + edges_of(sizes), self._packing.length
        self._rows, self._items = first + len(sizes), int(edges[-1])
        low, high = np.searchsorted(self._bounds, (first, self._rows))
        firsts = self._bounds[low:high] - first
        ends = np.full(len(sizes), self._seam_end)
        ends[firsts] = -(-edges[firsts] // length) * length
        ends = np.maximum.accumulate(ends)
        self._seam_end = int(ends[-1])
        places = np.flatnonzero((edges[:-1] < ends) & (sizes > 0))
        if len(places) and self._bytes < _MOST_BYTES:
            self.chunks.append(self._packing.sequences(chunk).gather(places))
            self.positions.append(first + places)
            self._bytes += size_in_bytes(self.chunks[-1].block)

    def arrays(self) -> dict[str, Any]:
        if not self.chunks:
            return {}
        rows = join(self.chunks)
        arrays = {"positions": np.concatenate(self.positions)}
        columns: list[Any] = list(rows.block.values())
        for number, column in enumerate(columns):
            arrays |= {f"values {number}": column.values, "offsets": column.offsets}
        return arrays

    def load(self, arrays: Mapping[str, Any]) -> None:
        """Take what `arrays` has returned. The rows of a source are numbered by their positions."""
        if "positions" in arrays:
            block: Any = {
                name: Ragged(arrays[f"values {number}"], arrays["offsets"])
                for number, name in enumerate(self._packing.columns)
            }
            self.positions = [arrays["positions"]]
            self.chunks = [Chunk(block, self.positions[0])]


def _as_bytes(sizes: NDArray[Any], seams: _Seams | None) -> bytes:
    file = BytesIO()
    np.savez(file, sizes=sizes, **({} if seams is None else seams.arrays()))
    return file.getvalue()


class _PartlyHeld(ForwardingReader):
    def __init__(self, parent: Reader, positions: Indices, held: Chunk):
        super().__init__(parent)
        self._positions, self._held = positions, held

    def plan(self, positions: Indices) -> Task:
        places = np.searchsorted(self._positions[:-1], positions)
        is_held = self._positions[places] == positions
        return plan_parts(
            self._plan, is_held.astype(np.int64), np.where(is_held, places, positions)
        )

    def _plan(self, is_held: int, positions: Indices) -> Task:
        return (
            Task(partial(self._held.gather, positions)) if is_held else self.parent.plan(positions)
        )
