"""The header of NumPy's NPY format. NumPy's own reader is public only for versions 1 and 2."""

from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

_TEXT_STARTS = {b"\1\0": 10, b"\2\0": 12, b"\3\0": 12}
"""By version, the bytes that the signature and the length of the header's text take."""
_MOST_AXES = 64


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool
    size: int
    """Its length in bytes, and so where the values begin."""


def read_header(data: memoryview, most_bytes: int) -> NpyHeader:
    """Return the header that `data` begins with. Raise `ValueError` if it is bad or too long."""
    version = bytes(data[6:8])
    if bytes(data[:6]) != npy.MAGIC_PREFIX or version not in _TEXT_STARTS:
        raise ValueError("the data is not an NPY array of format 1, 2 or 3")
    start = _TEXT_STARTS[version]
    stop = start + int.from_bytes(data[8:start], "little")
    if stop - start > most_bytes:
        raise ValueError(f"the NPY header is longer than the limit of {most_bytes:,} bytes")
    if stop > len(data):
        raise ValueError("the NPY header is cut off")
    return _parsed(bytes(data[start:stop]), "utf-8" if version == b"\3\0" else "latin-1", stop)


@lru_cache(maxsize=32)
def _parsed(text: bytes, encoding: str, size: int) -> NpyHeader:
    from ast import literal_eval

    try:
        header = literal_eval(text.decode(encoding))
        shape, is_fortran = header["shape"], header["fortran_order"]
        dtype = npy.descr_to_dtype(header["descr"])
    except Exception as error:  # Python's parser and NumPy's have many ways to refuse.
        reason = str(error)[:200] or "it is too complex"
        raise ValueError(f"the NPY header cannot be read: {reason}") from None
    if header.keys() != {"descr", "fortran_order", "shape"}:
        raise ValueError("the NPY header has a part that the format does not have")
    if not (_is_shape(shape) and isinstance(is_fortran, bool)):
        raise ValueError("the NPY header has no valid shape and order")
    if min(shape, default=0) < 0:  # NumPy would divide by the item size, even by 0.
        raise ValueError("the NPY header's shape has a negative size")
    return NpyHeader(shape, dtype, is_fortran, size)


def _is_shape(shape: object) -> bool:
    if not isinstance(shape, tuple) or len(shape) > _MOST_AXES:
        return False
    return all(type(size) is int and size < 2**63 for size in shape)


def header_bytes(dtype: np.dtype[Any], shape: tuple[int | None, ...], size: int = 0) -> bytes:
    """Return a header as `numpy.save` writes it, or one that is padded to `size` bytes.

    NumPy leaves room for the first dimension to grow, so its length does not depend on that.
    """
    buffer = BytesIO()
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(buffer, fields)
    header = buffer.getvalue()
    if not size:
        return header
    text = header[10:].rstrip().ljust(size - 11) + b"\n"
    return header[:8] + len(text).to_bytes(2, "little") + text
