"""Lists, series and data frames as arrays in which no value has changed.

`numpy.asarray` rounds large integers that stand beside floats or nulls, makes text of numbers that
stand beside text, and drops time zones. Where it would, the result here holds Python objects.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.encoders._values import EXACT_INTEGERS
from feedline.schema import DataError
from feedline.schema.casting import cast

_FAMILIES = {
    "truth": (bool, np.bool_),
    "time": (np.datetime64, np.timedelta64),
    "integer": (int, np.integer),
    "float": (float, np.floating),
    "text": (str,),
    "bytes": (bytes,),
}
_NUMBERS = {"truth", "integer", "float"}


def exact_array(value: Any, *, merge_numbers: bool) -> NDArray[Any]:
    """Return the values as one array.

    Args:
        value: An array, nested lists, or a series or data frame of pandas, Polars or Arrow.
        merge_numbers: Whether integers and truth values may become floats that equal them, and
            the nulls among them NaN. That suits a binary format; in text, 7.0 is not the id 7.
    """
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "filled") and np.ma.is_masked(value):
        raise DataError("a masked array would lose its mask; call filled() on it first")
    if isinstance(value, list | tuple):
        return _from_lists(value, merge_numbers)
    if is_frame(value):
        return _from_frame(value, merge_numbers)
    if is_series(value):
        return _from_series(value, merge_numbers)
    return np.asarray(value)


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") and hasattr(value, "__array__")


def is_series(value: Any) -> bool:
    return any(hasattr(type(value), name) for name in ("to_list", "to_pylist"))


def is_null(value: Any) -> bool:
    """Whether it is the NA of pandas, or a NaT."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    return type(value).__name__ in ("NAType", "NaTType")


def as_objects(array: NDArray[Any]) -> NDArray[Any]:
    """Like `astype(object)`, which would turn times in nanoseconds into integers."""
    if array.dtype.kind in "mM":
        return np.fromiter(array.flat, object, array.size).reshape(array.shape)
    return array.astype(object, copy=False)


def _family(kind: type) -> str | None:
    return next((name for name, types in _FAMILIES.items() if issubclass(kind, types)), None)


def _from_lists(lists: Any, merge_numbers: bool) -> NDArray[Any]:
    items, kinds = lists, set(map(type, lists))
    while kinds and kinds <= {list, tuple}:
        items = [item for part in items for item in part]
        kinds = set(map(type, items))
    if any(hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds):
        rows = [exact_array(row, merge_numbers=merge_numbers) for row in lists]
        return _stacked(rows, 0, merge_numbers)
    families = set(map(_family, kinds))
    if len(families) > 1 and not (merge_numbers and families <= _NUMBERS):
        return np.array(lists, object)
    array = np.asarray(lists)
    may_differ = array.dtype.kind in "SU" or ("integer" in families and _may_have_changed(array))
    if may_differ and not _holds_exactly(array, items):
        return np.array(lists, object)
    return array


def _holds_exactly(array: NDArray[Any], items: list[Any]) -> bool:
    """Whether no integer was rounded, and no text lost the NULs at its end."""
    return all(
        stored == (int(item) if isinstance(item, np.integer) else item) or stored != stored
        for stored, item in zip(array.ravel().tolist(), items, strict=True)
    )


def _from_frame(frame: Any, merge_numbers: bool) -> NDArray[Any]:
    if hasattr(frame, "iloc"):
        dtypes = set(frame.dtypes)
        if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind != "O" for d in dtypes):
            return np.asarray(frame)
        columns = [series for _, series in frame.items()]
    else:
        columns = frame.get_columns() if hasattr(frame, "get_columns") else frame.columns
    if not columns:
        return np.asarray(frame)
    return _stacked([_from_series(series, merge_numbers) for series in columns], 1, merge_numbers)


def _stacked(parts: list[NDArray[Any]], axis: int, merge_numbers: bool) -> NDArray[Any]:
    dtypes = {part.dtype for part in parts}
    kinds = {dtype.kind for dtype in dtypes}
    if len(dtypes) == 1 or kinds == {"U"}:
        return np.stack(parts, axis)
    if kinds <= set("biuf") and (merge_numbers or len(kinds) == 1):
        common = np.result_type(*dtypes)
        with suppress(DataError):
            return np.stack([cast(part, common, rounding=False) for part in parts], axis)
    return np.stack(list(map(as_objects, parts)), axis)


def _from_series(series: Any, merge_numbers: bool) -> NDArray[Any]:
    array, dtype = np.asarray(series), getattr(series, "type", None) or series.dtype
    if array.dtype.kind in "mM":
        if not (getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)):
            return array
        texts = np.datetime_as_string(array, timezone="UTC").astype(object)
        texts[np.isnat(array)] = None
        return texts
    if array.dtype.kind == "U":  # Fixed-width strings drop the NULs at their end.
        return _from_lists(_items_of(series), merge_numbers)
    if array.dtype.kind != "O" and (isinstance(dtype, np.dtype) or not _may_have_changed(array)):
        return array
    items = _items_of(series)
    if (
        merge_numbers
        and array.dtype.kind == "f"
        and array.ndim == 1
        and _holds_exactly(array, items)
    ):
        return array
    return np.fromiter(items, object, len(items))


def _may_have_changed(array: NDArray[Any]) -> bool:
    """Whether NaN may stand for a null, or a float for an integer that it does not equal."""
    return array.dtype.kind == "f" and not (np.abs(array) < np.float64(EXACT_INTEGERS)).all()


def _items_of(series: Any) -> list[Any]:
    """Return the values as Python objects, with None for each null."""
    if hasattr(series, "to_pylist"):
        return list(series.to_pylist())
    if not hasattr(series, "isna"):
        return list(series.to_list())
    # Among nulls, pandas lists the integers of a categorical as floats.
    is_null = np.asarray(series.isna())
    present = iter(series[~is_null].to_list())
    return [None if null else next(present) for null in is_null.tolist()]
