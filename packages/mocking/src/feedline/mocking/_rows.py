"""Fake rows and users' own rows, as the stored rows that the catalog decodes."""

import math
import os
import threading
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from feedline.catalog import DatasetInfo
from feedline.catalog.encoding import row_encoder
from feedline.catalog.tables import RowRange, SplitProvider, StoredRows
from feedline.core.extend import HasTransients
from feedline.mocking._draws import Draws
from feedline.schema import Block, DataError, Schema, Sparse
from feedline.schema.columns import Indices, gather, read_parts
from feedline.schema.errors import excerpt
from feedline.schema.trees import leaves

MOST_OWN_ROWS = 1_000_000
_BLOCK_BYTES, _MOST_BLOCK_ROWS, _USUAL_SIZE = 1 << 18, 1024, 27


def seed_of(name: str) -> int:
    """Return the seed of a split or pattern with rows of its own. "train" keeps the usual ones."""
    return 0 if name == "train" else zlib.crc32(os.fsencode(name))


class FakeRows(StoredRows, HasTransients):
    """Each row's draws follow those of the row before, so rows are made in order and kept."""

    holds_gil = True
    _transients = ("_lock", "_draws", "_blocks")

    def __init__(self, features: Schema, count: int, seed: int, missing: float = 0.0):
        self.schema, self._count = features.stored(), count
        self._settings = [features.to_json(), count, seed, missing]
        self._new_draws = partial(Draws, features, seed, missing)
        self._begin()
        for _, feature, sequences in leaves(features):
            shape = [None] if isinstance(feature, Sparse) else feature.shape
            sizes = [*(sequence.length for sequence in sequences), *shape]
            self.row_bytes += feature.dtype.itemsize * math.prod(n or _USUAL_SIZE for n in sizes)
        self._block_rows = min(_BLOCK_BYTES // max(self.row_bytes, 1) + 1, _MOST_BLOCK_ROWS)

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._draws: Draws | None = self._new_draws()
        self._blocks: list[Block] = []

    def __len__(self) -> int:
        return self._count

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return Schema({name: self.schema[name] for name in columns}).collate([])
        self._draw_up_to(int(indices.max()) + 1)

        def read(number: int, own: Indices) -> Block:
            return gather({name: self._blocks[number][name] for name in columns}, own)

        block: Block = read_parts(*np.divmod(indices, self._block_rows), read)
        return block

    def _draw_up_to(self, stop: int) -> None:
        while len(self._blocks) * self._block_rows < stop:
            with self._lock:
                if (made := len(self._blocks) * self._block_rows) >= stop:
                    return
                # A block that broke off has left the generators somewhere in its middle.
                draws, self._draws = self._draws or self._replayed(), None
                self._blocks.append(draws.block(min(self._block_rows, self._count - made)))
                self._draws = draws

    def _replayed(self) -> Draws:
        draws = self._new_draws()
        for _ in self._blocks:
            draws.block(self._block_rows)
        return draws

    def place(self, index: int) -> str:
        return f"fake row {index}"

    def fingerprint(self) -> Any:
        return self._settings

    identity = fingerprint


class GivenRows(StoredRows):
    """The rows of an `as_dataset_fn`, or of a folder of images. They may leave out columns."""

    def __init__(self, rows: Iterable[Any], features: Schema, place: str):
        encoded, self.features = [], features
        for number, row in enumerate(islice(rows, MOST_OWN_ROWS + 1)):
            try:
                if not isinstance(row, Mapping):
                    raise DataError(f"{excerpt(row)} is not a dict")
                if not number:
                    self.features = Schema(
                        {n: f for n, f in features.items() if n in row} or features
                    )
                    encode = row_encoder(self.features)
                encoded.append(encode(row))
            except DataError as error:
                raise DataError(f"{place}, row {number}: {error}") from error
        if len(encoded) > MOST_OWN_ROWS:
            raise DataError(f"{place} gave over {MOST_OWN_ROWS:,} rows; return a Dataset")
        self.schema, self._count = self.features.stored(), len(encoded)
        self._block = self.schema.collate(encoded)

    def __len__(self) -> int:
        return self._count

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        return gather({name: self._block[name] for name in columns}, indices)

    def identity(self) -> object:
        return self._block


class OneSplit(SplitProvider):
    """Gives the same rows for any split string."""

    def __init__(self, info: DatasetInfo, rows: StoredRows):
        self.info, self._rows = info, rows

    def row_ranges(self, split: str, wanted: Schema) -> list[RowRange]:
        return [RowRange(self._rows, 0, len(self._rows))]
