"""Sources written by others: their blocks are checked against their schema, and copied."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.plan.source import Skipped, Source, Stream, Table
from feedline.schema import Block, Column, DataError, Feature, Schema, Tensor, Text
from feedline.schema.casting import as_array, cast
from feedline.schema.columns import Indices, as_column, gather, row_count, rows_of
from feedline.schema.errors import excerpt

_OPTIONAL = "bytes_on_disk", "count_up_to", "gap_rules", "identity", "rows_per_gather", "threads"
"""What a source may have in the place of `Table`'s or `Stream`'s own."""


def as_source(source: Any) -> Source:
    """Return a `Table` or a `Stream` for any object that has the required parts of one.

    Args:
        source: It has `schema`, and either `__len__` and `gather`, or `blocks`.
    """
    if isinstance(source, Source):
        return source
    if hasattr(source, "schema") and hasattr(source, "gather") and hasattr(source, "__len__"):
        return _ForeignTable(source)
    if hasattr(source, "schema") and hasattr(source, "blocks"):
        return _ForeignStream(source)
    raise TypeError(
        f"{type(source).__name__} is neither a table (schema, __len__, gather) nor a stream "
        "(schema, blocks). For a generator or a list of rows, use GeneratorDataset."
    )


def unwrapped(source: Source) -> object:
    return source._source if isinstance(source, _Foreign) else source


class _Foreign(Source):
    def __init__(self, source: Any):
        self._source, self.schema = source, Schema(source.schema)
        for name in _OPTIONAL:
            own, usual = getattr(source, name, None), getattr(Table, name)
            if callable(own) if callable(usual) else isinstance(own, int):
                setattr(self, name, own)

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
                checked[name] = conform(block[name], self.schema[name])
            except DataError as error:
                raise DataError(f"{self!r}, column {name!r}: {error}") from error
        found = row_count(checked)
        if count not in (None, found):
            raise DataError(f"{self!r} gave {found} rows when asked for {count}")
        return gather(checked, np.arange(found))

    def __repr__(self) -> str:
        return type(self._source).__name__


class _ForeignTable(_Foreign, Table):
    def __len__(self) -> int:
        return len(self._source)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block = self._source.gather(indices.copy(), list(columns))
        return self._checked(block, columns, len(indices))


class _ForeignStream(_Foreign, Stream):
    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        for block in self._source.blocks(list(columns)):
            yield self._checked(block, columns)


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
