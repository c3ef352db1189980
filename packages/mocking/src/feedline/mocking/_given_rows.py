"""Users' own rows, as the stored rows that the catalog decodes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from feedline.catalog import DatasetInfo
from feedline.catalog.encoding import BlockEncoder
from feedline.catalog.tables import RowRange, SplitProvider, StoredRows
from feedline.schema import Block, DataError, Schema
from feedline.schema.columns import Indices, gather

MOST_OWN_ROWS = 1_000_000


class GivenRows(StoredRows):
    """The rows of an `as_dataset_fn`, or of a folder of images. They may leave out columns."""

    def __init__(self, rows: Iterable[Any], features: Schema, place: str):
        rest = iter(rows)
        first = list(islice(rest, 1))
        given = first[0] if first and isinstance(first[0], Mapping) else ()
        self.features = Schema({n: f for n, f in features.items() if n in given} or features)
        encoder = BlockEncoder(self.features, place)
        self._block = encoder.encode(chain(first, islice(rest, MOST_OWN_ROWS)))
        self.schema, self._count = self.features.stored(), encoder.count
        if self._count > MOST_OWN_ROWS:
            raise DataError(f"{place} gave over {MOST_OWN_ROWS:,} rows; return a Dataset")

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
