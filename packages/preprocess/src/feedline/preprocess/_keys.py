"""Values as the keys of bytes that the kernels read. Equal numbers have equal keys."""

import struct
from contextlib import suppress
from itertools import pairwise
from numbers import Integral, Real
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._ids import number_keys
from feedline.preprocess._values import as_matrix
from feedline.schema import Column, DataError, TextColumn
from feedline.schema.casting import TEXT
from feedline.schema.columns import flatten_text
from feedline.schema.errors import excerpt
from feedline.schema.gaps import is_gap

Values = NDArray[Any] | TextColumn

EXACT_FLOATS = 2**53
"""A float64 holds every integer below this."""
ROWS_AT_ONCE = 1 << 15
_NUMBER_LAYOUTS = {b"": "=q", b"u": "=Q", b"f": "=d"}
"""A number's key is 8 bytes and the tag that says how to read them."""


def few_at_a_time(count: int) -> list[slice]:
    """Cut rows into pieces whose keys fit the processor's cache.

    There is always a piece, so that an empty column of the wrong type is refused as a full one is.
    """
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, count or 1, ROWS_AT_ONCE)]


def one_in_each_row(column: Column) -> Values:
    if (type(column) is np.ndarray and column.ndim == 1) or isinstance(column, TextColumn):
        return column
    return as_matrix(column, 1)[:, 0]


def as_keys(values: Values, text: bool) -> Any:
    """Return contiguous int64 or else bytes and offsets, as a `KeyTable` and the kernels read.

    Text is never taken for a number, nor a number for text.
    """
    kind = values.dtype.kind
    if text and isinstance(values, TextColumn):
        return values.data, values.offsets
    if text and kind in "TU":
        return flatten_text(values)
    if not text and kind in "biuf":
        if np.can_cast(values.dtype, np.int64):
            return np.ascontiguousarray(values, np.int64)
        return number_keys(np.require(values, np.float64 if kind == "f" else np.uint64, "A"))
    if kind in "Mm":
        raise DataError(f"it was not fitted on {values.dtype}")
    return keys_of(values.tolist(), text)


def keys_of(values: list[Any], text: bool) -> Any:
    """Like `as_keys`, for Python objects. Those of one usual type are converted together."""
    kinds = set(map(type, values))
    with suppress(DataError, OverflowError):
        if text and kinds <= {str, float, NoneType}:
            if kinds != {str}:  # pandas has NaN for a gap. Other floats are refused below.
                values = ["" if value is None or value != value else value for value in values]
            return as_keys(TextColumn.from_array(values), text)
        if not text and kinds in ({int}, {float}):
            return as_keys(np.array(values, np.int64 if int in kinds else np.float64), text)
    keys = [_key_of(value, text) for value in values]
    return np.frombuffer(b"".join(keys), np.uint8), np.cumsum([0, *map(len, keys)], dtype=np.int64)


def values_of(data: NDArray[np.uint8], offsets: NDArray[np.int64], text: bool) -> Values:
    """Return the values that some keys stand for. None of the keys is empty."""
    if text and is_utf8(data, offsets):
        return TextColumn(data, offsets)
    if not text and len(data) == 8 * (len(offsets) - 1):  # None has a tag.
        return data.view(np.int64)
    joined = data.tobytes()
    values = [_value_of(joined[start:stop], text) for start, stop in pairwise(offsets.tolist())]
    return np.fromiter(values, object, len(values))


def is_utf8(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> bool:
    """Whether each of the strings is, which together make up `data`."""
    try:
        is_ascii = len(str(data.data, "utf-8")) == len(data)
    except UnicodeDecodeError:
        return False
    return is_ascii or not (data[offsets[offsets < len(data)]] & 0xC0 == 0x80).any()


def _key_of(value: Any, text: bool) -> bytes:
    if text and isinstance(value, str | bytes):
        return value if isinstance(value, bytes) else value.encode(errors="surrogateescape")
    if is_gap(value):
        return b""
    if text or not isinstance(value, Real | np.bool_):
        raise DataError(f"it was fitted on {'text' if text else 'numbers'}, not {excerpt(value)}")
    number: Any = value
    whole = int(number) if isinstance(value, Integral) or float(number).is_integer() else None
    if whole is not None and -(2**63) <= whole < 2**64:
        return struct.pack("=q", whole) if whole < 2**63 else struct.pack("=Q", whole) + b"u"
    return struct.pack("=d", value) + b"f"


def _value_of(key: bytes, text: bool) -> Any:
    if text:
        return key.decode(errors="surrogateescape")
    return struct.unpack(_NUMBER_LAYOUTS[key[8:]], key[:8])[0]


def spelled(values: Values) -> Values:
    """Return whole numbers as their decimal text, and gaps as empty text."""
    if isinstance(values, TextColumn) or values.dtype.kind not in "iufO":
        return values
    if values.dtype.kind in "iu":
        return values.astype(TEXT)
    if values.dtype.kind == "f":
        present = np.nan_to_num(values)
        if (np.abs(present) < 2**63).all() and not (present % 1).any():
            return np.where(np.isnan(values), "", present.astype(np.int64).astype(TEXT))
    items = values.tolist()
    texts = (str(int(v)) if isinstance(v, int | float) and v % 1 == 0 else v for v in items)
    return np.fromiter(texts, object, len(items))


def fit_in_floats(values: Values) -> bool:
    """Whether no two of these values become equal as float64."""
    if values.dtype.kind not in "iufO":
        return True
    numbers = np.asarray(values)
    if numbers.dtype.kind == "O":
        return all(abs(int(v)) < EXACT_FLOATS for v in numbers.tolist() if isinstance(v, Integral))
    # fmin passes over NaN, but is slow on integers.
    least, most = (np.fmin, np.fmax) if numbers.dtype.kind == "f" else (np.minimum, np.maximum)
    lowest, highest = least.reduce(numbers, initial=0), most.reduce(numbers, initial=0)
    return max(-float(lowest), float(highest)) < EXACT_FLOATS


def refuse_rounded(values: Values) -> None:
    """Raise for floats that are too large to say which integer they were made from."""
    if values.dtype.kind == "f" and not fit_in_floats(values):
        raise DataError(
            f"{np.nanmax(np.abs(np.asarray(values)))} is a float past 2**53, so it may be another "
            "id that was rounded. Keep such ids as integers or, if they may be missing, as str."
        )
