"""Sources written by others: their blocks are checked against their schema, and copied."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.plan.source import Skipped, Source, Stream, Table
from feedline.core._internal.sources.chunked import ChunkedTable
from feedline.core._internal.workers.sharing import is_unshared_array
from feedline.schema import Block, Column, DataError, Feature, Schema, Tensor, Text
from feedline.schema.casting import as_array, cast
from feedline.schema.columns import Indices, as_column, gather, row_count, rows_of
from feedline.schema.errors import excerpt

_OPTIONAL_METHODS = "count_up_to", "gap_rules", "identity", "place", "rows_per_gather"
_OPTIONAL_METHODS_OF_CHUNKS = "chunk_bytes", "chunk_name"
_OPTIONAL_NUMBERS = "bytes_on_disk", "threads"


def as_source(source: Any) -> Source:
    """Return a `Table`, `ChunkedTable` or `Stream` for any object with the required parts of one.

    Args:
        source: It has `schema`, and `__len__` and `gather`; or `chunk_lengths` and `read_chunk`;
            or `blocks`.
    """
    if isinstance(source, Source):
        return source
    if hasattr(source, "schema") and hasattr(source, "gather") and hasattr(source, "__len__"):
        return _ForeignTable(source)
    if hasattr(source, "schema") and hasattr(source, "read_chunk"):
        return _ForeignChunks(source)
    if hasattr(source, "schema") and hasattr(source, "blocks"):
        return _ForeignStream(source)
    raise TypeError(
        f"{type(source).__name__} is neither a table (schema, __len__, gather), a chunked table "
        "(schema, chunk_lengths, read_chunk) nor a stream (schema, blocks). "
        "For a generator or a list of rows, use GeneratorDataset."
    )


def unwrapped(source: Source) -> object:
    return source._source if isinstance(source, _Foreign) else source


class _Foreign(Source):
    def __init__(self, source: Any):
        self._source, self.schema = source, Schema(source.schema)
        self.encoded_columns = tuple(getattr(source, "encoded_columns", ()))
        for name in (*_OPTIONAL_METHODS, *_OPTIONAL_METHODS_OF_CHUNKS):
            if callable(method := getattr(source, name, None)):
                setattr(self, name, method)
        for name in _OPTIONAL_NUMBERS:
            if isinstance(number := getattr(source, name, None), int):
                setattr(self, name, number)

    @property
    def skipped(self) -> Skipped | None:  # type: ignore[override]
        report = getattr(self._source, "skipped", None)
        return report if isinstance(report, Skipped) else None

    def identity(self) -> object:
        return self._source

    def _checked(self, block: Any, names: Sequence[str], count: int | None = None) -> Block:
        if not isinstance(block, Mapping):
            raise DataError(f"{self!r} gave {excerpt(block)} in place of a dict of columns")
        checked = {}
        for name in names:
            try:
                if name not in block:
                    raise DataError("it is missing")
                feature = self.schema[name]
                is_encoded = name in self.encoded_columns
                checked[name] = conform(block[name], feature.stored() if is_encoded else feature)
            except DataError as error:
                raise DataError(f"{self!r}, column {name!r}: {error}") from error
        found = row_count(checked)
        if count not in (None, found):
            raise DataError(f"{self!r} gave {found} rows when asked for {count}")
        return checked

    def __repr__(self) -> str:
        return type(self._source).__name__


class _ForeignTable(_Foreign, Table):
    def __len__(self) -> int:
        return len(self._source)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        read = self._source.gather
        return _private(self._checked(read(indices.copy(), list(columns)), columns, len(indices)))


class _ForeignChunks(_Foreign, ChunkedTable):
    @property
    def chunk_lengths(self) -> Sequence[int]:
        lengths: Sequence[int] = self._source.chunk_lengths
        return lengths

    def read_chunk(self, index: int, columns: Sequence[str]) -> Block:
        return _private(self._checked(self._source.read_chunk(index, list(columns)), columns))


class _ForeignStream(_Foreign, Stream):
    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        for block in self._source.blocks(list(columns)):
            yield _private(self._checked(block, columns))


def _private(block: Block) -> Block:
    """Return it with copies of the columns that its source could still change."""
    shared = {name: block[name] for name in block if not is_unshared_array(block, name)}
    return block | gather(shared, np.arange(row_count(shared))) if shared else block


def conform(values: Any, feature: Feature) -> Column:
    """Return values as a column of a feature.

    Args:
        values: An array, a list of rows, or any other column.
        feature: What each row has to be.

    Raises:
        DataError: A row does not fit.
    """
    if (
        isinstance(feature, Schema)
        and isinstance(values, Mapping)
        and values.keys() == feature.keys()
    ):
        return {name: conform(values[name], part) for name, part in feature.items()}
    column = list(values) if isinstance(values, list | tuple) else as_column(values)
    if _are_plain_scalars(values, feature):
        column = as_array(values)
    if isinstance(column, np.ndarray) and column.shape[1:] == feature.shape:
        if isinstance(feature, Tensor):
            return cast(column, feature.dtype)
        if column.dtype == feature.dtype and column.dtype.kind != "O":
            return column
    elif not isinstance(column, list | dict) and (column.shape[1:], column.dtype) == feature.spec():
        return column
    return feature.collate([feature.encode_example(row) for row in rows_of(column)])


def _are_plain_scalars(values: Any, feature: Feature) -> bool:
    """Whether a list can be converted whole. One that mixes types goes value by value."""
    kinds = set(map(type, values)) if isinstance(values, list | tuple) else None
    if isinstance(feature, Text):
        return kinds == {str}
    return type(feature) is Tensor and not feature.shape and kinds in ({int}, {float}, {bool})
