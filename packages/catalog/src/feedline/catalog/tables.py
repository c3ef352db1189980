"""Rows in their stored form, and the table that joins ranges of them and decodes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from feedline.catalog._info import DatasetInfo
from feedline.catalog.errors import ShardError, SplitError
from feedline.catalog.splits import SplitRange, resolve
from feedline.core import FileChangedError, Table
from feedline.core.extend import Form, available_cpus
from feedline.schema import (
    Block,
    Bytes,
    Column,
    DataError,
    Feature,
    Image,
    Json,
    Schema,
    Tensor,
    TextColumn,
)
from feedline.schema.columns import Indices, flatten_text, gather, read_parts, to_byte_strings
from feedline.schema.halving import first_refused_row
from feedline.schema.trees import leaves, map_leaves

_GATHER_BYTES = 1 << 20


class StoredRows(Table):
    """A table of undecoded values."""

    row_bytes = 0
    """Roughly the size of a stored row."""

    holds_gil = False
    """Whether the work holds the GIL, so that more threads would only wait for each other."""

    def place(self, row: int) -> str:
        return f"row {row}"

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return max(_GATHER_BYTES // max(self.row_bytes, 32), 1)

    def as_pixels(self, wanted: Schema) -> "StoredRows | None":
        """Return the same rows with pixels in the place of image files, if it has them at hand."""
        return None


class RowRange(NamedTuple):
    """Consecutive rows of a stored table."""

    rows: StoredRows
    start: int
    stop: int


class SplitProvider:
    """Where the splits of one dataset come from."""

    info: DatasetInfo

    def row_ranges(self, split: str, wanted: Schema) -> list[RowRange]:
        """Return the rows of a split string. Text may come as bytes where `wanted` has `Bytes`."""
        ranges = resolve(split, self.info.splits, self.shard_lengths)
        return [self.row_range(each, wanted) for each in nonempty(ranges, split)]

    def available(self) -> list[str]:
        """Return the splits that have rows to read."""
        return [name for name, split in self.info.splits.items() if split.num_examples != 0]

    def shard_lengths(self, split: str) -> Sequence[int]:
        return self.info.splits[split].lengths()

    def row_range(self, rows: SplitRange, wanted: Schema) -> RowRange:
        raise NotImplementedError


def nonempty(ranges: list[SplitRange], split: str) -> list[SplitRange]:
    if not (kept := [each for each in ranges if each.stop > each.start]):
        raise SplitError(f"the split {split!r} has no rows")
    return kept


class DecodedTable(Table):
    """Ranges of stored rows end to end, decoded as `features` says. Images are left to core.

    `outputs` makes a tuple of them: each of its columns is a feature's name, or a dict of those.
    """

    def __init__(
        self,
        ranges: list[RowRange],
        features: Schema,
        label: str,
        outputs: dict[str, Any] | None = None,
    ):
        if empty := [name for name, feature in features.items() if not any(leaves(feature))]:
            raise DataError(f"the column {empty[0]!r} is an empty dict, which holds no rows")
        self._ranges, self._features, self._label = ranges, features, label
        self._outputs = outputs or {name: name for name in features}
        self.schema = Schema(project(self._outputs, features))
        self.encoded_columns = tuple(n for n, f in self.schema.items() if holds_images(f))
        given = {n: f.stored() if n in self.encoded_columns else f for n, f in self.schema.items()}
        self._decoding: Schema = map_leaves(Schema(given), _decoder)
        self.form = Form("pair") if outputs else Form()
        self.threads = 1 if all(each.rows.holds_gil for each in ranges) else available_cpus()
        self._starts = np.cumsum([0, *(each.stop - each.start for each in ranges)])
        self._shifts = np.array([each.start for each in ranges]) - self._starts[:-1]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def already_decoded(self) -> Table | None:
        if not self.encoded_columns:
            return None
        ranges = []
        for rows, start, stop in self._ranges:
            if (pixels := rows.as_pixels(self._features)) is None:
                return None
            ranges.append(RowRange(pixels, start, stop))
        table = DecodedTable(ranges, with_pixels(self._features), self._label, self._outputs)
        table.form = self.form
        return table

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(self):
            raise IndexError(f"a row is outside the {len(self)} of {self._label}")
        try:
            return self._decoded(indices, columns)
        except (FileChangedError, ShardError):
            raise
        except DataError as error:
            self._raise_for_bad_row(indices, columns, error)

    def _decoded(self, indices: Indices, columns: Sequence[str]) -> Block:
        outputs = {name: self._outputs[name] for name in columns}
        uses = _names_in(outputs)
        names = list(dict.fromkeys(uses))
        block: Block = project(outputs, self._stored(indices, names))
        for name in columns:
            try:
                block[name] = self._decoding[name].decode_column(block[name])
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from error
        # Columns must not share memory.
        return block if len(uses) == len(names) else gather(block, np.arange(len(indices)))

    def _stored(self, indices: Indices, names: list[str]) -> Block:
        if len(self._ranges) == 1:
            rows, start, _ = self._ranges[0]
            return rows.gather(indices + start, names)
        block: Block = read_parts(
            *self._locate(indices), lambda number, own: self._ranges[number].rows.gather(own, names)
        )
        return block

    def _locate(self, indices: Indices) -> tuple[Indices, Indices]:
        """Return the range of each row, and the row's index in the stored table of that range."""
        which = self._starts.searchsorted(indices, "right") - 1
        return which, indices + self._shifts[which]

    def _raise_for_bad_row(
        self, indices: Indices, names: Sequence[str], error: DataError
    ) -> NoReturn:
        row = first_refused_row(
            len(indices), lambda start, stop: self._decoded(indices[start:stop], names)
        )
        try:
            self._decoded(indices[row : row + 1], names)
        except DataError as own:
            raise DataError(f"{self.place(int(indices[row]))}: {own}") from own
        raise error

    def place(self, row: int) -> str:
        (number,), (index,) = self._locate(np.array([row]))
        return self._ranges[int(number)].rows.place(int(index))

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return self._ranges[0].rows.rows_per_gather(columns)

    def fingerprint(self) -> Any:
        return [[each.rows.fingerprint(), each.start, each.stop] for each in self._ranges]

    def identity(self) -> object:
        return [[p.rows.identity(), p.start, p.stop] for p in self._ranges], self._outputs

    def __repr__(self) -> str:
        return self._label


class _Raw(Bytes):
    """Bytes that may have been stored as text."""

    def decode_column(self, stored: Column) -> Column:
        if isinstance(stored, np.ndarray | TextColumn) and stored.dtype.kind == "T":
            return to_byte_strings(*flatten_text(stored))
        return stored


class _Copied(Json):
    """Values that may be held as objects, which a reader could change for all later passes."""

    def decode_column(self, stored: Column) -> Column:
        if isinstance(stored, np.ndarray):
            return self.collate(list(map(self.encode_example, stored)))
        return stored


def _decoder(feature: Feature) -> Feature:
    if type(feature) is Bytes:
        return _Raw()
    return _Copied() if type(feature) is Json else feature


def holds_images(feature: Feature) -> bool:
    return any(isinstance(leaf.feature, Image) for leaf in leaves(feature))


def with_pixels(features: Schema) -> Schema:
    """Return the features with a tensor in the place of each image."""
    changed: Schema = map_leaves(
        features, lambda f: Tensor(*f.spec()) if isinstance(f, Image) else f
    )
    return changed


def project(outputs: Any, columns: Any) -> Any:
    """Return `outputs`, with each name in it replaced by that entry of `columns`."""
    if isinstance(outputs, str):
        return columns[outputs]
    return {name: project(inner, columns) for name, inner in outputs.items()}


def _names_in(outputs: Any) -> list[str]:
    if isinstance(outputs, str):
        return [outputs]
    return [name for inner in outputs.values() for name in _names_in(inner)]
