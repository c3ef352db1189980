"""Exact counts of any number of distinct keys, with those past a memory limit on disk."""

from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema import Ragged
from feedline.schema.hashing import hash_spans
from feedline.schema.key_table import KeyTable

MEMORY_LIMIT = 16 << 20
_PARTITIONS = 16
_DEEPEST = 8  # Only a few huge keys can be over the limit after so many splits.


class Counts:
    """A full table is split by hash into partitions, so that all counts of a key end up in one.

    They share one file without a name, which the system removes however the process ends.
    """

    def __init__(self, depth: int = 0):
        self._table, self._depth = KeyTable(), depth
        self._file: IO[bytes] | None = None
        self._starts: list[list[int]] = [[] for _ in range(_PARTITIONS)]
        """For each partition, where each spill put its entries in the file."""

    def add(self, keys: Any, times: NDArray[np.int64] | None = None) -> None:
        self._table.add(keys, times)
        if self._table.nbytes > MEMORY_LIMIT and self._table.size > 1 and self._depth < _DEEPEST:
            self._spill()

    def _take_entries(self) -> tuple[Ragged, NDArray[np.int64]]:
        joined, offsets, counts = self._table.entries()
        self._table = KeyTable()
        return Ragged.unchecked(joined, offsets), counts

    def _spill(self) -> None:
        if self._file is None:
            import tempfile

            self._file = tempfile.TemporaryFile()  # noqa: SIM115  `close` closes it.
        keys, counts = self._take_entries()
        hashes = hash_spans(keys.values, keys.offsets, _PARTITIONS ** (self._depth + 1))
        partitions = hashes % _PARTITIONS
        for partition, starts in enumerate(self._starts):
            rows = np.flatnonzero(partitions == partition)
            own = keys.take(rows)
            starts.append(self._file.tell())
            for array in (own.values, own.offsets, counts[rows]):
                np.save(self._file, array)

    def totals(self) -> Iterator[tuple[Ragged, NDArray[np.int64]]]:
        """Yield each key once with its count, in groups that fit in memory."""
        if (file := self._file) is None:
            yield self._take_entries()
            return
        self._spill()
        for starts in self._starts:
            with closing(Counts(self._depth + 1)) as partition:
                for start in starts:
                    file.seek(start)
                    partition.add((np.load(file), np.load(file)), np.load(file))
                yield from partition.totals()
        self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
