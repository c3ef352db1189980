"""What user code returns, in NumPy's terms."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np

from feedline.core._internal.workers.sharing import holds_numbers, with_own_arrays
from feedline.schema import DataError, Ragged, SparseRow, SparseRows
from feedline.schema.casting import as_array, cast
from feedline.schema.columns import as_column
from feedline.schema.pillow import is_pillow_image

_PLAIN_ITEMS = frozenset((int, float, bool, str, bytes, np.ndarray))
_FRAME_LIBRARIES = "pandas", "polars", "pyarrow"


class RefusedValueError(Exception):
    """A value cannot be part of a row."""


def as_result_value(value: Any) -> Any:
    """Return a private copy, in NumPy's terms unless it is an image. Other objects pass."""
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
    return _own_image(value) if is_pillow_image(value) else value


def _own_image(image: Any) -> Any:
    """A copy of an opened file would lack its format and its other frames."""
    if image.format is None or image.tell():
        return image.copy()
    with suppress(OSError, ValueError, AttributeError):  # Its file has been closed or deleted.
        if image.is_animated:  # The function may keep it, and go on to another frame.
            return _opened_again(image)
    return image


def _opened_again(image: Any) -> Any:
    again = sys.modules["PIL.Image"].open(image.filename or _copy_of_file(image.fp or image._fp))
    if (again.size, again.mode) != (image.size, image.mode):
        again.close()
        return image.copy()
    if not image.tile:  # Its pixels have been loaded, and may have been changed.
        again.paste(image)
    return again


def _copy_of_file(file: BinaryIO) -> BytesIO:
    position = file.tell()
    file.seek(0)
    copy = BytesIO(file.read())
    file.seek(position)
    return copy


def as_one_of_many(value: Any) -> Any:
    """As `as_result_value`. A loop over a file's frames gives the same image again and again."""
    return value.copy() if is_pillow_image(value) else as_result_value(value)


def keeping_images(convert: Callable[[Any], Any], value: Any) -> Any:
    """Leave an image that may hold class ids to its declared feature, which knows if it does."""
    may_hold_ids = is_pillow_image(value) and value.mode in ("P", "1")
    return value.copy() if may_hold_ids else convert(value)


def _as_array(value: Any) -> Any:
    try:
        array = as_array(value)
    except (TypeError, RuntimeError) as error:  # A tensor of bfloat16, or with a gradient.
        kind = type(value).__name__
        raise RefusedValueError(f"a {kind} cannot become a NumPy array: {error}") from error
    if array.dtype.kind == "f" and type(value).__module__.partition(".")[0] in _FRAME_LIBRARIES:
        _require_exact_integers(value, array)
    return array


def _require_exact_integers(value: Any, array: Any) -> None:
    """A frame, or a column with nulls, turns its integers into floats without a check."""
    if not (np.abs(array) >= 2.0 ** (np.finfo(array.dtype).nmant + 1)).any():
        return
    names = getattr(value, "column_names", getattr(value, "columns", None))
    for column in [value] if names is None else [value[name] for name in names]:
        kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
        if kind.startswith(("float", "double")):
            continue
        items = column.to_pylist() if hasattr(column, "to_pylist") else list(column)
        integers = [item for item in items if isinstance(item, int | np.integer)]
        cast(as_array(integers), array.dtype, rounding=False)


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
    if holds_numbers(value):
        return value
    if hasattr(value, "tocsr"):
        return SparseRows.from_scipy(value.copy())
    return as_result_value(value)


def results_on_block(function: Callable[..., Any], arguments: Sequence[Any], count: int) -> Any:
    """Return what `function` makes of a block, as columns of `count` rows that it cannot change."""
    return with_own_arrays([as_result_columns(function(*arguments), count)], 0)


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
