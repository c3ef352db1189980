"""Conversion between dtypes that never changes a value silently."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.schema._strings import text_array
from feedline.schema.errors import DataError, excerpt
from feedline.schema.pillow import as_pixels, is_pillow_image

TEXT = np.dtypes.StringDType()
NUMBER_KINDS = "biufc"
_MOST_DIMENSIONS = 64
_LARGEST = float(np.finfo(np.float64).max)


def cast(values: NDArray[Any], dtype: DTypeLike, *, rounding: bool = True) -> NDArray[Any]:
    """`values` as `dtype`, or a DataError that names a value that does not fit.

    With `rounding`, a number may become the nearest float. It never becomes infinite.
    """
    target = np.dtype(dtype)
    if values.dtype == target or not values.size:
        return values.astype(target, copy=False)
    source_kind = values.dtype.kind
    if source_kind == "O":
        return _cast_objects(values, target)
    numbers = source_kind in NUMBER_KINDS and target.kind in NUMBER_KINDS
    if not (numbers or source_kind == target.kind) or (source_kind == "c" and target.kind != "c"):
        raise _misfit(values.flat[0], target)
    with np.errstate(all="ignore"):
        result = values.astype(target)
        if rounding and target.kind in "fc":
            changed = np.isinf(result) & ~np.isinf(values)
        else:
            # The round trip finds rounding; the direct comparison finds a wrapped sign.
            back = (result if source_kind == "c" or target.kind != "c" else result.real).astype(
                values.dtype
            )
            changed = ((back != values) | (result != values)) & (values == values)
            if target.kind in "biu":
                changed |= values != values
    if changed.any():
        raise _misfit(values[changed][0], target)
    return result


def common_dtype(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """NumPy's promotion, except that numbers never turn into text or objects."""
    distinct = list(dict.fromkeys(dtypes))
    families = {"number" if dtype.kind in NUMBER_KINDS else dtype.kind for dtype in distinct}
    if len(families) > 1:
        raise DataError(f"values of types {' and '.join(map(str, distinct))} cannot share an array")
    return np.result_type(*distinct)


def as_array(value: object) -> NDArray[Any]:
    """An array of `value` in feedline's dtypes: StringDType for text, objects for bytes."""
    if isinstance(value, list | tuple | str | bytes):
        return _from_python(value)
    # Looking for the attribute first spares the slow import of numpy.ma.
    if hasattr(value, "_mask") and isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise DataError("a masked array would lose its mask; call filled() on it first")
    array = np.asarray(as_pixels(value) if is_pillow_image(value) else value)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "S":
        return array.astype(object)
    if array.dtype.kind == "O":
        return array if (texts := text_array(array)) is None else texts
    if array.dtype.kind == "U":
        try:
            return array.astype(TEXT)
        except (TypeError, UnicodeError) as error:
            raise DataError(f"the text is not valid Unicode: {error}") from None
    return array


def _from_python(value: Any) -> NDArray[Any]:
    # NumPy's fixed-width strings would drop trailing NULs, turn numbers into text, and make every
    # item as large as the longest.
    if _holds_text(value):
        return as_array(np.array(value, object))
    array = np.array(value)
    if array.dtype.kind in "US":
        return as_array(np.array(value, object))
    if array.dtype == np.float64 and array.size and np.fmax.reduce(np.abs(array), None) >= 2**53:
        for item, stored in zip(np.array(value, object).flat, array.flat, strict=True):
            if isinstance(item, int | np.integer) and int(item) != int(stored):
                raise _misfit(item, array.dtype)
    return as_array(array)


def _holds_text(value: Any) -> bool:
    level = [value]
    for _ in range(_MOST_DIMENSIONS + 1):
        kinds = set(map(type, level))
        if any(issubclass(kind, str | bytes) for kind in kinds):
            return True
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        level = [item for part in level if isinstance(part, list | tuple) for item in part]
    return False


def _cast_objects(values: NDArray[Any], target: np.dtype[Any]) -> NDArray[Any]:
    """Python integers past 64 bits are the only objects that are numbers."""
    for value in values.flat:
        is_number = isinstance(value, float) or (isinstance(value, int) and abs(value) <= _LARGEST)
        if not (is_number and target.kind == "f"):
            raise _misfit(value, target)
    return cast(values.astype(np.float64), target)


def _misfit(value: object, target: np.dtype[Any]) -> DataError:
    plain = value.item() if isinstance(value, np.number | np.bool_) else value
    return DataError(f"{excerpt(plain)} cannot be held as {target} without changing it")
