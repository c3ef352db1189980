"""A set of row numbers that takes little more than a bit for each row of the table."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.stages.splitting._kernels import BLOCK_WORDS, rank, select
from feedline.schema.columns import Indices


class RowSet:
    """Indexing it gives its members in rising order. Row `r` is bit `r % 8` of byte `r // 8`."""

    def __init__(self, packed: Iterable[NDArray[np.uint8]]):
        parts = list(packed)
        block_bytes = 8 * BLOCK_WORDS
        padding = np.zeros(block_bytes - sum(map(len, parts)) % block_bytes, np.uint8)
        self._bytes = np.concatenate([*parts, padding])
        self._words = self._bytes.view(np.uint64)
        counts = np.bitwise_count(self._words).reshape(-1, BLOCK_WORDS).sum(1, np.int64)
        self._before: Indices = np.concatenate([[0], np.cumsum(counts)])
        """The number of members before each block of words."""

    @classmethod
    def of(cls, rows: Indices) -> "RowSet":
        mask = np.zeros(int(rows.max(initial=0)) + 1, bool)
        mask[rows] = True
        return cls([np.packbits(mask, bitorder="little")])

    def __len__(self) -> int:
        return int(self._before[-1])

    def __getitem__(self, positions: Indices) -> Indices:
        return select(self._words, self._before, np.ascontiguousarray(positions, np.int64))

    def count_before(self, rows: Indices) -> Indices:
        return rank(self._words, self._before, np.ascontiguousarray(rows, np.int64))

    def contains(self, rows: Indices) -> NDArray[np.bool_]:
        # The last byte is padding, and stands for all rows beyond it.
        found: NDArray[np.bool_] = self._bytes.take(rows >> 3, mode="clip") >> (rows & 7) & 1 == 1
        return found


class RowSetBuilder:
    """Takes a truth value for each row, one chunk after the other."""

    def __init__(self) -> None:
        self._packed: list[NDArray[np.uint8]] = []
        self._rest = np.empty(0, bool)

    def add(self, mask: NDArray[np.bool_]) -> None:
        mask = np.concatenate([self._rest, mask])
        whole = len(mask) // 8 * 8
        self._packed.append(np.packbits(mask[:whole], bitorder="little"))
        self._rest = mask[whole:]

    def finish(self) -> RowSet:
        return RowSet([*self._packed, np.packbits(self._rest, bitorder="little")])
