"""Values as the keys of bytes that the kernels read. Equal numbers have equal keys."""

import struct
from contextlib import suppress
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._values import as_matrix
from feedline.schema import Column, DataError, Ragged, TextColumn
from feedline.schema.casting import TEXT
from feedline.schema.columns import flatten_text
from feedline.schema.errors import excerpt
from feedline.schema.gaps import is_gap

Values = NDArray[Any] | TextColumn

EXACT_FLOATS = 2**53
"""A float64 holds every integer below this."""
ROWS_IN_CACHE = 1 << 13
"""A step of several passes takes this many rows at a time, so that they stay in the cache."""
_WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}
_NUMBER_LAYOUTS = {b"": "=q", b"u": "=Q", b"f": "=d"}
"""A number's key is 8 bytes and the tag that says how to read them."""


def one_in_each_row(column: Column) -> Values:
    if (type(column) is np.ndarray and column.ndim == 1) or isinstance(column, TextColumn):
        return column
    return as_matrix(column, 1)[:, 0]


def as_keys(values: Values, text: bool) -> Any:
    """Return what a `KeyTable` reads. Text is never taken for a number, nor a number for text."""
    if isinstance(values, TextColumn):
        if not text:
            return as_keys(values.to_array(), text)
        if (values.offsets[1:] < values.offsets[:-1]).any():  # The kernels do not check them.
            raise ValueError("the offsets of the text are out of order")
        return flatten_text(values)
    kind = values.dtype.kind
    if text and kind in "TU":
        return values if kind == "T" else values.astype(TEXT)
    if not text and kind in _WIDEST:
        return values.astype(_WIDEST[kind], copy=False)
    if kind in "Mm":
        raise DataError(f"it was not fitted on {values.dtype}")
    return keys_of(values.tolist(), text)


def flat_keys(values: Values, text: bool) -> Any:
    """Like `as_keys`, but text is always bytes and offsets, which can be read without a lock."""
    keys = as_keys(values, text)
    return flatten_text(keys) if text and not isinstance(keys, tuple) else keys


def keys_of(values: list[Any], text: bool) -> Any:
    """Like `as_keys`, for Python objects. Those of one usual type are converted together."""
    kinds = set(map(type, values))
    with suppress(DataError, OverflowError):
        if text and kinds == {str}:
            return flatten_text(TextColumn.from_array(values))
        if not text and kinds in ({int}, {float}):
            return np.array(values, np.int64 if int in kinds else np.float64)
    keys = [_key_of(value, text) for value in values]
    return np.frombuffer(b"".join(keys), np.uint8), np.cumsum([0, *map(len, keys)], dtype=np.int64)


def values_of(keys: Ragged, text: bool) -> list[Any]:
    """Return the values that some keys stand for. Their bytes begin at offset 0."""
    if text:
        with suppress(UnicodeDecodeError):
            return TextColumn(keys.values, keys.offsets).tolist()
    elif len(keys.values) == 8 * len(keys):  # None has a tag.
        numbers: list[int] = keys.values.view(np.int64).tolist()
        return numbers
    data = keys.values.tobytes()
    return [_value_of(data[start:stop], text) for start, stop in pairwise(keys.offsets.tolist())]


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
    lowest, highest = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
    return max(-float(lowest), float(highest)) < EXACT_FLOATS


def refuse_rounded(values: Values) -> None:
    """Raise for floats that are too large to say which integer they were made from."""
    if values.dtype.kind == "f" and not fit_in_floats(values):
        raise DataError(
            f"{np.nanmax(np.abs(np.asarray(values)))} is a float past 2**53, so it may be another "
            "id that was rounded. Keep such ids as integers or, if they may be missing, as str."
        )
