"""Packs that lie end to end, of a source that knows how many items each of its chunks has.

That tells which packs begin in each chunk, so no pass is needed. The rows' own lengths are found
when their chunk is read. A chunk's last pack is filled with the first rows of the next.
"""

from functools import lru_cache, partial
from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.threads import map_in_order
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.reader import (
    ForwardingReader,
    Reader,
    ResumePoints,
    no_resume_points,
)
from feedline.core._internal.plan.source import rows_per_chunk
from feedline.core._internal.plan.task import Future, Task
from feedline.core._internal.sources.chunk_reading import bounds_of
from feedline.core._internal.stages.batching.lengths import edges_of
from feedline.core._internal.stages.packing.packing import Packing
from feedline.core._internal.stages.packing.plans import EndToEnd
from feedline.core._internal.stages.packing.stored import StoredColumns
from feedline.core._internal.stages.parts import plan_parts
from feedline.schema import Block, DataError
from feedline.schema.columns import Indices, row_count

_MOST_UNKNOWN_SHARE = 1 / 8
_SPARE_ROWS = 16
# The first rows of a small chunk cost as much as all of it, so one short pass for an index pays.
_MOST_ITEMS_TO_INDEX = 1 << 28


class ChunkItems:
    """Where each chunk begins among the rows, the items and the packs, and where the last ends."""

    def __init__(self, stored: StoredColumns, packing: Packing, items: Indices):
        self.stored, self.packing = stored, packing
        self.rows = bounds_of(stored.source.chunk_lengths)
        self.items = edges_of(items + np.diff(self.rows) * bool(packing.eos))
        self.packs: Indices = -(-self.items // packing.length)

    def require_counted(self, index: int, sizes: NDArray[Any]) -> None:
        counted = int(self.items[index + 1] - self.items[index])
        if (found := int(sizes.sum())) != counted:
            raise DataError(
                f"{self.stored.source.chunk_name(index)} has {found:,} items in column "
                f"{self.stored.names[0]!r}, but {counted:,} were counted. It is damaged, or has "
                "changed since."
            )

    def require_all_counted(self, sizes: NDArray[Any]) -> None:
        for index, (start, stop) in enumerate(pairwise(self.rows.tolist())):
            self.require_counted(index, sizes[start:stop])

    def head(self, index: int, items: int) -> Chunk:
        """Return the first rows of a chunk: enough for so many items, or else all."""
        source, names = self.stored.source, self.stored.names
        first, stop = self.rows[index : index + 2].tolist()
        share = items / int(self.items[index + 1] - self.items[index])
        wanted = int(2 * share * (stop - first)) + _SPARE_ROWS
        while True:
            rows = _sequences(self.packing, names, source.read_head(index, names, wanted), first)
            sizes = self.packing.sizes(rows)
            if len(rows) >= stop - first or len(rows) < wanted:
                self.require_counted(index, sizes)
            elif sizes.sum() < items:
                wanted *= 8
                continue
            return rows.slice(0, min(int(np.searchsorted(edges_of(sizes), items)), len(rows)))


def _sequences(packing: Packing, names: list[str], block: Block, first_row: int) -> Chunk:
    columns = {own: block[name] for own, name in zip(packing.columns, names, strict=True)}
    return packing.sequences(Chunk(columns, first_row + np.arange(row_count(columns))))


def chunk_items(stored: StoredColumns | None, packing: Packing) -> ChunkItems | None:
    """Return them if they decide the packs, and the source knows them for nearly all chunks."""
    if stored is None or packing.strategy != "concat" or packing.too_long == "truncate":
        return None
    source, name = stored.source, stored.names[0]
    known = source.chunk_items(name)
    if known is None:
        return None
    unknown = [index for index, count in enumerate(known) if count is None]
    if len(unknown) > _MOST_UNKNOWN_SHARE * len(known):
        return None
    items = np.array([each or 0 for each in known], np.int64)
    if source.keep_fact is not None and items.sum() <= _MOST_ITEMS_TO_INDEX:
        return None

    def count(index: int) -> int:
        block = {packing.columns[0]: source.read_chunk(index, [name])[name]}
        rows = Chunk(block, np.arange(row_count(block)))
        column: Any = packing.sequences(rows, packing.columns[:1]).block[packing.columns[0]]
        return int(column.lengths.sum())

    items[unknown] = list(map_in_order(count, unknown, source.threads))
    return ChunkItems(stored, packing, items)


class _Laid(NamedTuple):
    """The rows of one chunk's packs, with their sizes and their plan."""

    rows: Chunk
    sizes: Indices
    plan: EndToEnd


class PacksByChunk(ForwardingReader):
    """`parent` gives the packed columns. It holds the rows of the latest `kept` chunks."""

    def __init__(self, parent: Reader, counts: ChunkItems, kept: int):
        super().__init__(parent)
        self._counts, self._lock = counts, Lock()
        self._laid = lru_cache(kept)(partial(_plan_rows, parent, counts))

    def available(self, start: int, stop: int) -> int:
        return min(stop, int(self._counts.packs[-1]))

    def plan(self, positions: Indices) -> Task:
        bounds = self._counts.packs
        which = np.searchsorted(bounds, positions, side="right") - 1
        return plan_parts(self._plan_within, which, positions - bounds[which])

    def _plan_within(self, index: int, packs: Indices) -> Task:
        with self._lock:
            task, laid = self._laid(index)
        packing = self._counts.packing

        def result() -> Chunk:
            rows, sizes, plan = laid.result()
            return packing.packs(rows, sizes, plan.pieces(packs))

        return task._replace(result=result, is_heavy=True)

    def chunk_size(self) -> int:
        return rows_per_chunk(self._counts.packing.usual_bytes)

    def resume_points(self) -> ResumePoints:
        return no_resume_points


def _plan_rows(parent: Reader, counts: ChunkItems, index: int) -> tuple[Task, Future[_Laid]]:
    task = parent.plan_range(range(*counts.rows[index : index + 2].tolist()))
    packing, items = counts.packing, counts.items

    def lay_out() -> _Laid:
        parts = [task.result().whole()]
        counts.require_counted(index, packing.sizes(parts[0]))
        start, stop = (counts.packs[index : index + 2] * packing.length).tolist()
        for following in range(index + 1, min(int(np.searchsorted(items, stop)), len(items) - 1)):
            if items[following] < items[following + 1]:
                parts.append(counts.head(following, stop - int(items[following])))
        rows = join(parts)
        sizes, offset = packing.sizes(rows), start - int(items[index])
        return _Laid(
            rows, sizes, EndToEnd(sizes, packing.length, np.array([0, len(sizes)]), offset)
        )

    return task, Future(lay_out)
