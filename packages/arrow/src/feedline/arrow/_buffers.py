"""The buffers of flat Arrow arrays as NumPy arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._fields import is_binary
from feedline.schema.columns import Indices, flatten_views

Mask = NDArray[np.bool_] | None

_OFFSET_DTYPES: dict[int, np.dtype[Any]] = {
    **dict.fromkeys((pa.string().id, pa.binary().id), np.dtype(np.int32)),
    **dict.fromkeys((pa.large_string().id, pa.large_binary().id), np.dtype(np.int64)),
}
_BYTES_OF_TEXT = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}
_FEW_ROWS, _SHORT_TEXT = 1000, 64


def validity(array: Any) -> Mask:
    """Return which values are not null, or None if all are."""
    if not array.null_count:
        return None
    if types.is_null(array.type):
        return np.zeros(len(array), bool)
    return unpack_bits(array.buffers()[0], array)


def validity_bits(array: Any) -> NDArray[np.uint8] | None:
    """Return Arrow's own bits for that, which begin at `array.offset`."""
    return np.frombuffer(array.buffers()[0], np.uint8) if array.null_count else None


def null_mask(array: Any) -> NDArray[np.bool_]:
    valid = validity(array)
    return np.zeros(len(array), bool) if valid is None else ~valid


def unpack_bits(buffer: Any, array: Any) -> NDArray[np.bool_]:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(buffer, np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def counts_in(array: Any) -> Indices:
    """Return a copy of signed integers as int64, with 0 for a null."""
    width = array.type.byte_width
    data = array.buffers()[1] or b""
    counts = np.frombuffer(data, f"i{width}", len(array), array.offset * width).astype(np.int64)
    if array.null_count:
        counts[null_mask(array)] = 0
    return counts


def validate(array: Any) -> None:
    """Check offsets and UTF-8, which readers do not. Arrow is slow at that for short strings."""
    if len(array) > _FEW_ROWS and (as_bytes := _BYTES_OF_TEXT.get(array.type.id)):
        data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
        # A slice shares the bytes of a whole file, which are not looked at again for each.
        if len(data) <= _SHORT_TEXT * len(array) and data.max(initial=0) < 128:
            array = array.view(as_bytes)
    array.validate(full=True)


def byte_spans(
    array: Any, is_text: bool, is_trusted: bool = False
) -> tuple[NDArray[np.uint8], Indices]:
    """Return the bytes of the values, or of their written form, and where each starts."""
    if types.is_string_view(array.type):
        if not is_trusted:
            validate(array)
        return flatten_views(array.buffers(), array.offset, len(array))
    # Most arrays need no cast, of which the first imports all of pyarrow.compute.
    if array.type.id not in _OFFSET_DTYPES or (is_text and is_binary(array.type)):
        stays_binary = is_binary(array.type) and not is_text
        array = array.cast(pa.large_binary() if stays_binary else pa.large_string())
    if not is_trusted:
        validate(array)
    _, offsets, data = array.buffers()
    if not len(array):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    dtype = _OFFSET_DTYPES[array.type.id]
    ends = np.frombuffer(offsets, dtype, len(array) + 1, array.offset * dtype.itemsize)
    text = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
    return text, np.subtract(ends, ends[0], dtype=np.int64)
