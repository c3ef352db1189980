"""Columns that are already in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.engine.threads import default_threads
from feedline.core.sources.protocols import Table
from feedline.schema import Block, DataError, Ragged, Schema, feature_of
from feedline.schema.casting import TEXT, cast
from feedline.schema.columns import Column, Indices, as_column, gather, row_count
from feedline.schema.errors import listing


class ArrayTable(Table):
    """Refers to the caller's arrays; only the rows that are gathered are copied."""

    def __init__(self, data: Any):
        self._columns: Block = {}
        for name, values in _named_columns(data):
            if name in self._columns:
                raise DataError(f"two columns are named {name!r}")
            try:
                self._columns[name] = _column(values)
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from error
        if not self._columns:
            raise DataError("from_arrays needs at least one column")
        self._length = row_count(self._columns)
        self.schema = Schema({name: feature_of(part) for name, part in self._columns.items()})
        self.threads = default_threads()

    def __len__(self) -> int:
        return self._length

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block: Block = gather({name: self._columns[name] for name in columns}, indices)
        return block

    def identity(self) -> object:
        return self._columns

    def __repr__(self) -> str:
        return f"from_arrays({self._length:,} rows)"


def _named_columns(data: Any) -> list[tuple[str, Any]]:
    if hasattr(data, "column_names"):  # Arrow
        return list(zip(data.column_names, data.columns, strict=True))
    if hasattr(data, "get_columns"):  # Polars
        return [(series.name, series) for series in data.get_columns()]
    if isinstance(data, Mapping) or hasattr(data, "items"):
        return [(str(name), values) for name, values in data.items()]
    raise TypeError(
        f"from_arrays takes a dict of columns, a DataFrame or an Arrow table, not "
        f"{type(data).__name__}. Name each array, as in {{'x': x, 'y': y}}."
    )


def _column(values: Any) -> Column:
    if hasattr(values, "isna"):  # pandas
        return _from_series(values, np.asarray(values.isna()))
    if hasattr(values, "is_null"):  # Arrow and Polars
        return _from_arrow(values)
    return as_column(values)


def _from_arrow(series: Any) -> Column:
    kind = series.type if hasattr(series, "type") else series.dtype
    described = str(kind).lower()
    if described.startswith("struct"):
        if hasattr(series, "struct"):
            return {part.name: _from_arrow(part) for part in series.struct.unnest()}
        fields = zip(kind, series.flatten(), strict=True)
        return {field.name: _from_arrow(part) for field, part in fields}
    column = _from_series(series, np.asarray(series.is_null()))
    # Both libraries turn lists of integers into floats if an item is null.
    items: Any = getattr(column, "values", column)
    is_rounded = "int64" in described and getattr(items, "dtype", None) == np.float64
    if is_rounded and len(column.shape) > 1 and (np.abs(items) >= 2**53).any():
        raise DataError("its lists have gaps, and integers too large for float64; fill the gaps")
    return column


def _from_series(series: Any, gaps: Any) -> Column:
    """Gaps become what they are in a CSV file: NaN, NaT or empty."""
    if gaps.ndim != 1:
        return as_column(series)
    if getattr(series.dtype if hasattr(series, "dtype") else None, "tz", None):
        series = series.dt.tz_convert(None)
    if not gaps.any() or np.asarray(series).dtype.kind in "Mm":
        return _from_objects(np.asarray(series))
    present = series[~gaps] if hasattr(series, "isna") else series.filter(~gaps)
    if hasattr(present, "cat") and hasattr(present, "isna"):
        present = present.astype(present.cat.categories.dtype)
    values = _from_objects(np.asarray(present))
    if isinstance(values, Ragged) or values.ndim > 1:
        rows = iter(values)
        return Ragged.from_rows([values[0][:0] if gap else next(rows) for gap in gaps])
    if values.dtype.kind in "biu" or not len(values):
        values = cast(values, np.float64, rounding=False)
    fill = {"f": np.nan, "c": np.nan, "T": "", "O": b"", "M": "NaT"}[values.dtype.kind]
    column = np.full(len(gaps), fill, values.dtype)
    column[~gaps] = values
    return column


def _from_objects(array: Any) -> Column:
    if array.dtype.kind != "O":
        return as_column(array)
    if not len(array):
        return array.astype(TEXT)
    if hasattr(array[0], "isoformat") and hasattr(array[0], "year"):
        return array.astype("datetime64[us]")
    column = as_column(array.tolist())
    if isinstance(column, np.ndarray) and column.dtype.kind == "O":
        kinds = {type(value).__name__ for value in column.flat}
        if len(kinds) > 1:
            raise DataError(f"it mixes values of the types {listing(sorted(kinds))}")
    return column
