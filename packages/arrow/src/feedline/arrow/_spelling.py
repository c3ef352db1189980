"""Exact text for the values that text formats have no type for."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._buffers import null_mask
from feedline.parse.time_writer import format_times
from feedline.schema import DataError

_PAST_THE_END = 100


def needs_spelling(kind: Any) -> bool:
    """Whether NumPy would round the value, or forget its zone or that it is a time of day."""
    is_zoned = types.is_timestamp(kind) and kind.tz is not None
    return bool(is_zoned or types.is_decimal(kind) or types.is_time(kind))


def spelled(array: Any) -> Any:
    """Return decimals as digits, and dates and times in ISO 8601. Zoned times are given in UTC."""
    kind = array.type
    if types.is_timestamp(kind) and len(array) and (texts := _usual_times(array)) is not None:
        return texts
    from pyarrow import compute  # It is slow to load.

    if types.is_decimal(kind):
        return _digits(array)
    if not types.is_timestamp(kind):
        texts = array.cast(pa.string())
    else:
        texts = array.view(pa.timestamp(kind.unit)).cast(pa.string())
        texts = compute.replace_substring(texts, " ", "T")
        if kind.tz is not None:  # A slice past the end is where text is appended.
            texts = compute.binary_replace_slice(texts, _PAST_THE_END, _PAST_THE_END, "Z")
    if compute.any(compute.starts_with(texts, "<")).as_py():  # "<value out of range: ...>"
        raise DataError("a time is too far from the present to be written as text")
    return texts


def _usual_times(array: Any) -> Any:
    kind, is_null = array.type, null_mask(array)
    times = np.frombuffer(array.buffers()[1], f"M8[{kind.unit}]", len(array), array.offset * 8)
    text = format_times(
        np.where(is_null, np.datetime64("NaT", kind.unit), times), kind.tz is not None
    )
    # Arrow has a real time where NumPy has NaT.
    if text is None or (np.isnat(times) & ~is_null).any():
        return None
    buffers = np.packbits(~is_null, bitorder="little"), text[1], text[0]
    return pa.Array.from_buffers(pa.large_string(), len(array), list(map(pa.py_buffer, buffers)))


def _digits(decimals: Any) -> Any:
    texts = decimals.cast(pa.string())
    if b"E" not in bytes(texts.buffers()[2] or b""):
        return texts
    values = decimals.to_pylist()
    return pa.array([None if value is None else f"{value:f}" for value in values], pa.string())
