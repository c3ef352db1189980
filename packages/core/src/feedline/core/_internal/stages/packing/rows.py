"""Reading the rows that some packs need.

A table gives whole rows, so a book would be read once for each of its hundreds of packs. Such long
rows are kept for the pass, and only their pieces are copied.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.reader import Reader
from feedline.core._internal.plan.source import CHUNK_BYTES
from feedline.core._internal.plan.task import Future, Task
from feedline.core._internal.stages.by_length.planned import require_planned_lengths
from feedline.core._internal.stages.packing.packing import Packing
from feedline.schema import Ragged
from feedline.schema.columns import Indices

_LONG_ITEMS = 1 << 14
_MOST_KEPT_ITEMS = 1 << 25
_FEW_ROWS = 4
_SAMPLED_ROWS = 1 << 16
_USUAL_ITEM_BYTES = 4


class PackRows:
    """`reader` gives the packed columns, and `sizes` are those that the plan has of its rows."""

    def __init__(self, context: Pass, reader: Reader, packing: Packing, sizes: NDArray[Any]):
        self._packing, self._sizes = packing, sizes
        self._read = partial(_checked_rows, reader, packing, sizes)
        self._long = max(_LONG_ITEMS, 2 * packing.length)
        long_sizes = sizes[sizes > self._long]
        kept = _FEW_ROWS
        if context.is_scattered and len(long_sizes) > kept:
            items = int(long_sizes.sum(dtype=np.int64)) * len(packing.columns)
            kept = len(long_sizes) if items <= _MOST_KEPT_ITEMS else 0
        # Lanes ask for all of a chunk's packs at once, and each further read would decode it again.
        self._keeps_rows = bool(kept and len(long_sizes) and not context.lanes)
        self._kept_row = lru_cache(kept)(partial(_shared_row, self._read))
        self._is_scattered = context.is_scattered

    @cached_property
    def packs_per_task(self) -> int:
        items = float(self._packing.length)
        if self._is_scattered:
            sample = self._sizes[:: len(self._sizes) // _SAMPLED_ROWS + 1].astype(np.float64)
            read = sample[sample <= self._long] if self._keeps_rows else sample
            items += np.square(read).sum() / max(sample.sum(), 1)  # The usual row of an item.
        return int(CHUNK_BYTES / (items * _USUAL_ITEM_BYTES * len(self._packing.columns)))

    def plan(self, pieces: Indices) -> tuple[Task, Indices]:
        """Return the rows and their sizes, and change `pieces` so that they refer to those."""
        is_long = self._keeps_rows & (self._sizes[pieces[:, 0]] > self._long)
        if not is_long.any():
            rows, pieces[:, 0] = np.unique(pieces[:, 0], return_inverse=True)
            return self._read(rows), self._sizes[rows].astype(np.int64)
        long = pieces[is_long]
        rows, pieces[~is_long, 0] = np.unique(pieces[~is_long, 0], return_inverse=True)
        pieces[is_long, 0], pieces[is_long, 1] = len(rows) + np.arange(len(long)), 0
        # Each long piece becomes a row. One that is not the last is given a size that it never
        # reaches, so that it gets no `eos`.
        sizes = long[:, 2] + (long[:, 1] + long[:, 2] < self._sizes[long[:, 0]])
        long_rows, which = np.unique(long[:, 0], return_inverse=True)
        kept = [self._kept_row(row) for row in long_rows.tolist()]
        tasks = [self._read(rows)] if len(rows) else []
        tasks.append(Task.combine(kept, partial(_cut_out, which, long)))
        return Task.combine(tasks, join), np.append(self._sizes[rows].astype(np.int64), sizes)


def _checked_rows(reader: Reader, packing: Packing, sizes: NDArray[Any], rows: Indices) -> Task:
    task = reader.plan(rows)

    def result() -> Chunk:
        chunk = task.result().whole()
        require_planned_lengths(chunk, packing.sizes(chunk), sizes[rows], "pack")
        return chunk

    return task._replace(result=result)


def _shared_row(read: Callable[[Indices], Task], row: int) -> Task:
    """Return a task whose result may be asked for many times."""
    task = read(np.array([row]))
    return task._replace(result=Future(task.result).result)


def _cut_out(which: Indices, pieces: Indices, rows: list[Chunk]) -> Chunk:
    """Return the pieces as rows. Piece `i` is a part of the only row of `rows[which[i]]`."""
    places = list(zip(which.tolist(), pieces[:, 1].tolist(), pieces[:, 2].tolist(), strict=True))
    block: Any = {}
    for name in rows[0].block:
        columns: list[Any] = [row.block[name] for row in rows]
        parts = [columns[row].values[start : start + size] for row, start, size in places]
        block[name] = Ragged.from_lengths(np.concatenate(parts), list(map(len, parts)))
    return Chunk(block, np.concatenate([row.rows for row in rows])[which])
