"""Reading the series of pandas, Polars and Arrow where NumPy would be slow or lose something."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema import Column, TextColumn
from feedline.schema.gaps import is_null_type

_LONG_SERIES = 1000
"""For a shorter one, the libraries' calls take longer than making objects."""
_POLARS_TEXT = ("String", "Categorical", "Enum")
_ARROW_TEXT = ("string", "large_string", "string_view")
_HOLD_GAPS = ("float", "double", "halffloat", "timestamp", "date", "duration", "timedelta")
"""The types of data frames whose nulls become NaN or NaT."""


def polars_numbers(series: Any) -> NDArray[Any] | None:
    """Return a Polars series of numbers as an array, if that loses nothing."""
    if not hasattr(type(series), "has_nulls"):
        return None
    kind = series.dtype
    is_whole = kind.is_integer() and not series.has_nulls() and "128" not in str(kind)
    return series.to_numpy() if is_whole or kind.is_float() else None


def text_of_series(series: Any) -> TextColumn | None:
    """Copy a long series of text from its own buffers, without an object for each value."""
    if getattr(getattr(series, "dtype", None), "storage", None) == "pyarrow":
        series = getattr(series, "array", series).__arrow_array__()
    if not hasattr(type(series), "null_count") or len(series) < _LONG_SERIES:
        return None
    if str(getattr(series, "dtype", "")).startswith(_POLARS_TEXT):
        return _polars_text(series.cast(str)) if series.null_count() < len(series) else None
    if str(getattr(series, "type", "")) in _ARROW_TEXT and series.null_count < len(series):
        return _arrow_text(series.cast("large_string").fill_null(""))
    return None


def _polars_text(series: Any) -> TextColumn | None:
    offsets = np.zeros(len(series) + 1, np.int64)
    np.cumsum(series.str.len_bytes().fill_null(0).to_numpy(), dtype=np.int64, out=offsets[1:])
    if offsets[-1] >= 2**31:  # Polars cannot hold so much as one value.
        return None
    joined = series.str.join("").cast(bytes).item()
    return TextColumn(np.frombuffer(joined, np.uint8), offsets)


def _arrow_text(array: Any) -> TextColumn:
    array = array.combine_chunks() if hasattr(array, "chunks") else array
    _, ends, data = array.buffers()
    offsets = np.frombuffer(ends, np.int64, len(array) + 1, 8 * array.offset)
    return TextColumn(np.frombuffer(data or b"", np.uint8), offsets)


def in_utc(series: Any) -> Column:
    """NumPy would make an object of each of pandas' times that has a zone."""
    times = np.asarray(series, series.dtype.base)
    microseconds = times.astype("datetime64[us]")
    return microseconds if np.array_equal(microseconds, times, equal_nan=True) else times


def exact_items(values: Any) -> Any:
    """List the values if NumPy would not keep their nulls apart, or would change them."""
    if isinstance(values, list | tuple):
        return values if any(value is None for value in values) else None
    if not ((is_arrow := hasattr(values, "to_pylist")) or hasattr(values, "to_list")):
        return None
    kind = str(getattr(values, "type" if is_arrow else "dtype", "")).lower()
    nulls = getattr(values, "null_count", None) or getattr(values, "hasnans", False)
    loses_nulls = (nulls() if callable(nulls) else nulls) and not kind.startswith(_HOLD_GAPS)
    # One null among the items of a list would make floats of all its integers.
    is_nested = kind.startswith("struct") or ("list" in kind and "int64" in kind)
    # Polars gives NumPy text of a fixed width, which drops the NULs at a value's end.
    is_polars_text = kind == "string" and callable(nulls)
    if not (loses_nulls or is_nested or is_polars_text or kind.endswith("int128")):
        return None
    if kind == "category":  # pandas would list integers as floats.
        categories = [*values.cat.categories.to_list(), None]
        return [categories[code] for code in values.cat.codes.to_list()]
    items = values.to_pylist() if is_arrow else values.to_list()
    null_types = set(filter(is_null_type, set(map(type, items))))
    return [None if type(item) in null_types else item for item in items]
