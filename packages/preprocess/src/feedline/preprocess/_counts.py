"""Exact counts of any number of distinct keys, with those past a memory limit on disk."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._kernels import KeyTable
from feedline.schema import Ragged
from feedline.schema.hashing import hash_spans

MEMORY_LIMIT = 16 << 20
_PARTS = 16
_DEEPEST = 8  # Only a few huge keys can be over the limit after so many splits.


class Counts:
    """A full table is split by hash among files, so all counts of one key end up in one file."""

    def __init__(self, depth: int = 0):
        self._table, self._depth = KeyTable(), depth
        self._cleanup = ExitStack()
        self._files: list[Path] = []

    def add(self, keys: Any, times: NDArray[np.int64] | None = None) -> None:
        self._table.add(keys, times)
        if self._table.nbytes > MEMORY_LIMIT and self._table.size > 1 and self._depth < _DEEPEST:
            self._spill()

    def _take_entries(self) -> tuple[Ragged, NDArray[np.int64]]:
        joined, offsets, counts = self._table.entries()
        self._table = KeyTable()
        return Ragged(joined, offsets), counts

    def _spill(self) -> None:
        if not self._files:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="feedline-"))
            self._files = [Path(folder, str(part)) for part in range(_PARTS)]
        keys, counts = self._take_entries()
        parts = hash_spans(keys.values, keys.offsets, _PARTS ** (self._depth + 1)) % _PARTS
        for part, path in enumerate(self._files):
            own = keys.take(rows := np.flatnonzero(parts == part))
            with path.open("ab") as file:
                for array in (own.values, own.offsets, counts[rows]):
                    np.save(file, array)

    def totals(self) -> Iterator[tuple[Ragged, NDArray[np.int64]]]:
        """Each key once with its count, in groups that fit in memory."""
        if not self._files:
            yield self._take_entries()
            return
        self._spill()
        for path in self._files:
            with closing(Counts(self._depth + 1)) as part:
                with path.open("rb") as file:
                    while file.peek(1):
                        part.add((np.load(file), np.load(file)), np.load(file))
                path.unlink()
                yield from part.totals()

    def close(self) -> None:
        self._cleanup.close()
