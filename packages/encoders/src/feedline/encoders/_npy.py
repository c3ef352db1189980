"""NumPy's NPY format."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.encoders._arrays import exact_array
from feedline.encoders._bodies import Body, as_bytes
from feedline.encoders._pickles import read_objects
from feedline.encoders._values import text_array
from feedline.encoders.errors import ClientError
from feedline.schema.npy import header_bytes, read_header

MAX_HEADER_BYTES = 65_535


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
    if array.dtype.kind in "biufc" and array.flags.c_contiguous:  # `np.save` would copy it twice.
        return header_bytes(array.dtype, array.shape) + array.ravel().view(np.uint8).data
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
    try:
        shape, dtype, is_fortran, end = read_header(data, MAX_HEADER_BYTES)
    except ValueError as error:
        raise ClientError(str(error)) from None
    if dtype.shape or (dtype.hasobject and dtype.kind != "O"):
        raise ClientError(f"an NPY array of {dtype} is not supported")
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


def _check_text(array: NDArray[Any]) -> None:
    """NumPy takes any 32 bits for a character, and fails only when the string is used."""
    for name in array.dtype.names or ():
        _check_text(array[name])
    if array.dtype.kind == "U" and array.nbytes:
        points = np.ascontiguousarray(array).view(array.dtype.str[0] + "u4")
        if points.max() > 0x10FFFF:
            raise ClientError("the NPY array's text is not Unicode")
