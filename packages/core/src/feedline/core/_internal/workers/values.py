"""What user code returns, in NumPy's terms."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import getweakrefcount

import numpy as np

from feedline.schema import DataError, Ragged, SparseRow, SparseRows
from feedline.schema.casting import as_array
from feedline.schema.columns import as_column
from feedline.schema.pillow import is_pillow_image

_PLAIN_ITEMS = frozenset((int, float, bool, str, bytes, np.ndarray))
_HOLDER_AND_ARGUMENT = 2


class RefusedValueError(Exception):
    """A value cannot be part of a row."""


def as_result_value(value: Any) -> Any:
    """Return a private copy in NumPy's terms. Other objects, such as images, pass as they are."""
    try:
        if isinstance(value, list | tuple):
            return as_column(_without_tensors(value))
        if isinstance(value, bytearray | memoryview | np.bytes_):
            return bytes(value)
        if isinstance(value, str):
            return str(value) if type(value) is np.str_ else str.__str__(value)
        if isinstance(value, Ragged | SparseRows):
            return value.take(np.arange(len(value)))
        if isinstance(value, SparseRow):
            return SparseRow(value.data.copy(), value.indices.copy(), value.size)
        if hasattr(value, "tocsr"):
            rows = SparseRows.from_scipy(value.copy())
            return rows[0] if len(rows) == 1 else rows
        if hasattr(value, "__array__") or isinstance(value, int | float | complex):
            return _as_array(value).copy()[()]
    except DataError as error:
        raise RefusedValueError(str(error)) from error
    return value


def keeping_images(convert: Callable[[Any], Any], value: Any) -> Any:
    """Leave an image that may hold class ids to its declared feature, which knows if it does."""
    may_hold_ids = is_pillow_image(value) and value.mode in ("P", "1")
    return value.copy() if may_hold_ids else convert(value)


def _as_array(value: Any) -> Any:
    try:
        return as_array(value)
    except (TypeError, RuntimeError) as error:  # A tensor of bfloat16, or with a gradient.
        kind = type(value).__name__
        raise RefusedValueError(f"a {kind} cannot become a NumPy array: {error}") from error


def _without_tensors(items: Any) -> Any:
    if _PLAIN_ITEMS.issuperset(map(type, items)):
        return items
    return [_plain_item(item) for item in items]


def _plain_item(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return _without_tensors(item)
    is_foreign = hasattr(item, "__array_interface__") or hasattr(item, "__array__")
    return _as_array(item)[()] if is_foreign and not isinstance(item, np.generic) else item


def as_result_column(value: Any) -> Any:
    """As `as_result_value`, for a value that has several rows. Arrays of numbers are not copied."""
    if _holds_numbers(value):
        return value
    if hasattr(value, "tocsr"):
        return SparseRows.from_scipy(value.copy())
    return as_result_value(value)


def results_on_block(function: Callable[..., Any], arguments: Sequence[Any], count: int) -> Any:
    """Return what `function` makes of a block, as columns of `count` rows that it cannot change."""
    return _with_own_arrays([as_result_columns(function(*arguments), count)], 0)


def _with_own_arrays(holder: Any, key: Any) -> Any:
    if isinstance(holder[key], dict):
        return {name: _with_own_arrays(holder[key], name) for name in holder[key]}
    if isinstance(holder[key], tuple):
        return tuple(_with_own_arrays(holder[key], place) for place in range(len(holder[key])))
    is_shared = _holds_numbers(holder[key]) and not is_unshared_array(holder, key)
    return holder[key].copy() if is_shared else holder[key]


def is_unshared_array(holder: Any, key: Any) -> bool:
    """Whether only `holder[key]` leads to the memory of an array, which then needs no copy.

    Most functions return new arrays, but some fill the same ones again and again.
    """
    if not _holds_numbers(holder[key]) or sys.getrefcount(holder[key]) > _HOLDER_AND_ARGUMENT:
        return False
    array = holder[key]
    if array.base is not None and sys.getrefcount(array.base) > _HOLDER_AND_ARGUMENT:
        return False
    owner = array if array.base is None else array.base
    if type(owner) is not np.ndarray or not owner.flags.owndata or owner.nbytes != array.nbytes:
        return False
    return bool(array.flags.carray) and not (getweakrefcount(array) or getweakrefcount(owner))


def _holds_numbers(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biufcmM" and value.dtype.isnative


def as_result_columns(result: Any, count: int, is_top: bool = True) -> Any:
    if is_top and isinstance(result, tuple):
        return tuple(as_result_columns(part, count, False) for part in result)
    if isinstance(result, Mapping) and not hasattr(result, "tocsr"):
        return {name: as_result_columns(part, count, False) for name, part in result.items()}
    column = as_result_column(result)
    if isinstance(column, dict):
        return column
    if not getattr(column, "shape", ()) or len(column) != count:
        raise RefusedValueError(
            f"it must return one row for each row that it gets, but a result has the shape "
            f"{getattr(column, 'shape', ())}. To leave rows out, use filter_batches."
        )
    return column
