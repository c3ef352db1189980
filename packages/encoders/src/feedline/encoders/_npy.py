"""NumPy's NPY format."""

import io
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.encoders._arrays import exact_array
from feedline.encoders._bodies import Body, as_bytes
from feedline.encoders._pickles import read_objects
from feedline.encoders._values import text_array
from feedline.encoders.errors import ClientError

MAX_HEADER_BYTES = 65_535
_MAGIC = b"\x93NUMPY"
_LENGTH_BYTES = {b"\1\0": 2, b"\2\0": 4, b"\3\0": 4}


def array_to_npy(array_like: Any) -> bytes:
    """Write an array as `numpy.save` does.

    Args:
        array_like: An array, nested lists, or a series or data frame. If no one dtype holds all
            of its values unchanged, it is written as an array of objects.

    Example:
        >>> from feedline.encoders import array_to_npy, npy_to_numpy
        >>> npy_to_numpy(array_to_npy([1, 2])).tolist()
        [1, 2]
    """
    array = exact_array(array_like, merge_numbers=True)
    if array.dtype.kind == "O" and array.ndim and array is not array_like:
        array = np.frompyfunc(_as_python, 1, 1)(array)
    if array.dtype.kind == "T":  # NumPy would pickle it, together with a call of a function.
        fixed = text_array(list(map(str, array.flat))).reshape(array.shape)
        array = fixed if fixed.dtype.kind == "U" else array.astype(object)
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _as_python(value: Any) -> Any:
    """NumPy's own scalars would be pickled as calls, which `npy_to_numpy` refuses."""
    is_plain = isinstance(value, np.generic) and value.dtype.kind in "biufSU"
    return value.item() if is_plain else value


def npy_to_numpy(npy_array: Body) -> NDArray[Any]:
    """Read an NPY body as a new array. No pickle is ever run.

    Args:
        npy_array: The bytes. An array of objects may hold only plain Python values.

    Raises:
        ClientError: The body is not NPY, is cut off, or holds other objects.
    """
    data = memoryview(as_bytes(npy_array))
    version = bytes(data[6:8])
    if data[:6] != _MAGIC or version not in _LENGTH_BYTES:
        raise ClientError("the body is not an NPY array of format 1, 2 or 3")
    start = 8 + _LENGTH_BYTES[version]
    end = start + int.from_bytes(data[8:start], "little")
    if end - start > MAX_HEADER_BYTES:
        raise ClientError(f"the NPY header is longer than the limit of {MAX_HEADER_BYTES:,} bytes")
    if end > len(data):
        raise ClientError("the NPY header is cut off")
    shape, dtype, is_fortran = _read_header(bytes(data[start:end]), version == b"\3\0")
    count, found = math.prod(shape), len(data) - end
    array: NDArray[Any]
    if dtype.hasobject:
        array, is_fortran = np.fromiter(read_objects(data[end:], shape), object, count), False
    elif count * dtype.itemsize != found or (count and not found):
        raise ClientError(
            f"the NPY header announces {dtype} of shape {shape}, but {found:,} bytes follow it"
        )
    else:
        array = np.frombuffer(data[end:], dtype).copy() if found else np.empty(0, dtype)
        _check_text(array)
    try:
        return array.reshape(shape, order="F" if is_fortran else "C")
    except ValueError as error:
        raise ClientError(f"the NPY header's shape is not possible: {error}") from None


@lru_cache(maxsize=32)
def _read_header(text: bytes, is_utf8: bool) -> tuple[tuple[int, ...], np.dtype[Any], bool]:
    import ast

    try:
        header = ast.literal_eval(text.decode("utf-8" if is_utf8 else "latin-1"))
        shape, is_fortran = header["shape"], header["fortran_order"]
        dtype = np.lib.format.descr_to_dtype(header["descr"])
    except Exception as error:  # Python's parser and NumPy's have many ways to refuse.
        raise ClientError(f"the NPY header cannot be read: {str(error)[:200]}") from None
    if not (
        isinstance(shape, tuple)
        and len(shape) <= 64
        and all(type(size) is int and 0 <= size < 2**63 for size in shape)
        and isinstance(is_fortran, bool)
    ):
        raise ClientError("the NPY header has no valid shape and order")
    if dtype.shape or (dtype.hasobject and dtype.kind != "O"):
        raise ClientError(f"an NPY array of {dtype} is not supported")
    return shape, dtype, is_fortran


def _check_text(array: NDArray[Any]) -> None:
    """NumPy takes any 32 bits for a character, and fails only when the string is used."""
    for name in array.dtype.names or ():
        _check_text(array[name])
    if array.dtype.kind == "U" and array.nbytes:
        points = np.ascontiguousarray(array).view(array.dtype.str[0] + "u4")
        if points.max() > 0x10FFFF:
            raise ClientError("the NPY array's text is not Unicode")
