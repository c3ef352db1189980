"""The columns of pandas, Polars and Arrow tables, none of which is imported here."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.schema import Column, DataError, Ragged, TextColumn
from feedline.schema.casting import TEXT, cast
from feedline.schema.columns import as_column
from feedline.schema.errors import listing


def named_columns(data: Any) -> list[tuple[str, Any]]:
    if hasattr(data, "column_names") and not hasattr(data, "columns"):
        raise TypeError(
            f"from_arrays cannot take a {type(data).__name__} of {type(data).__module__}. For the "
            "rows of a Hugging Face dataset, use GeneratorDataset(dataset)."
        )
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


def column_from(values: Any) -> Column:
    """Return the column of a series or an array, over the same memory where that can be had."""
    if hasattr(values, "isna"):  # pandas
        is_arrow = getattr(values.dtype, "storage", None) == "pyarrow"
        if is_arrow and _is_text(arrow := getattr(values, "array", values).__arrow_array__()):
            return _arrow_text(arrow)
        return _from_series(values, np.asarray(values.isna()))
    if hasattr(values, "is_null"):  # Arrow and Polars
        return _from_arrow(values)
    return as_column(values)


def _from_arrow(series: Any) -> Column:
    if _is_text(series):
        return _arrow_text(series)
    if (lists := _arrow_lists(series)) is not None:
        return lists
    kind = series.type if hasattr(series, "type") else series.dtype
    described = str(kind).lower()
    if described.startswith("struct"):
        if hasattr(series, "struct"):
            return {part.name: _from_arrow(part) for part in series.struct.unnest()}
        fields = zip(kind, series.flatten(), strict=True)
        return {field.name: _from_arrow(part) for field, part in fields}
    column: Any = _from_series(series, np.asarray(series.is_null()))
    # Both libraries turn lists of integers into floats if an item is null.
    items: Any = getattr(column, "values", column)
    is_rounded = "int64" in described and getattr(items, "dtype", None) == np.float64
    if is_rounded and len(column.shape) > 1 and (np.abs(items) >= 2**53).any():
        raise DataError("its lists have gaps, and integers too large for float64; fill the gaps")
    return column


def _is_text(series: Any) -> bool:
    return str(getattr(series, "type", "")) in ("string", "large_string", "string_view")


def _one_array(series: Any) -> Any:
    chunks = getattr(series, "chunks", [series])
    return chunks[0] if len(chunks) == 1 else series.combine_chunks()


def _arrow_text(series: Any) -> TextColumn:
    array = _one_array(series.cast("large_string"))
    array = array.fill_null("") if array.null_count else array
    _, offsets, data = array.buffers()
    if not len(array):
        return TextColumn.from_array([])
    ends = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return TextColumn(np.frombuffer(data or b"", np.uint8), ends)


def _arrow_lists(series: Any) -> Column | None:
    """Return lists of numbers without nulls, which need no Python object for each row."""
    kind = str(getattr(series, "type", ""))
    if not re.fullmatch(r"(large_)?list<\w+: (u?int\d+|float|double)( not null)?>", kind):
        return None
    if series.null_count or not len(series):
        return None
    array = _one_array(series)
    if (items := array.flatten()).null_count:
        return None
    offsets = array.offsets.to_numpy()
    lists = Ragged(items.to_numpy(), offsets - offsets[0])
    if (lists.lengths == lists.lengths[0]).all():
        return items.to_numpy().reshape(len(lists), lists.lengths[0])
    return lists


def _from_series(series: Any, gaps: Any) -> Column:
    """Gaps become what they are in a CSV file: NaN, NaT or empty."""
    if gaps.ndim != 1:
        return as_column(series)
    if getattr(series.dtype if hasattr(series, "dtype") else None, "tz", None):
        series = series.dt.tz_convert(None)
    if not gaps.any() or np.asarray(series).dtype.kind in "Mm":
        return _from_objects(np.asarray(series))
    objects = np.asarray(series)
    if objects.dtype.kind == "O" and isinstance(objects[gaps.argmin()], str):
        return _from_objects(np.where(gaps, "", objects))
    present = series[~gaps] if hasattr(series, "isna") else series.filter(~gaps)
    if hasattr(present, "cat") and hasattr(present, "isna"):
        present = present.astype(present.cat.categories.dtype)
    values: Any = _from_objects(np.asarray(present))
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
    if isinstance(array[0], str):
        with suppress(DataError):  # What else the column holds is told below.
            return TextColumn.from_array(array)
    if hasattr(array[0], "isoformat") and hasattr(array[0], "year"):
        return array.astype("datetime64[us]")
    column = as_column(array.tolist())
    if isinstance(column, np.ndarray) and column.dtype.kind == "O":
        kinds = {type(value).__name__ for value in column.flat}
        if len(kinds) > 1:
            raise DataError(f"it mixes values of the types {listing(sorted(kinds))}")
    return column
