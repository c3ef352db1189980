"""Tensors as `tf.io.serialize_tensor` writes them: a TensorProto's dtype, shape and raw values."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DTYPES = {
    1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 8: "<c8", 9: "<i8", 10: "?",
    17: "<u2", 18: "<c16", 19: "<f2", 22: "<u4", 23: "<u8",
}  # fmt: skip
_VARINT = rb"[\x80-\xff]{0,8}[\x00-\x7f]"
# Protobuf leaves out a size of 0, and values of which there are none.
_DIMENSION = rb"\x12(?:\x00|[\x02-\x0a]\x08(%b))" % _VARINT
_HEADER = re.compile(
    rb'\x08(?P<dtype>.)\x12.(?P<shape>(?:%b){0,32})(?:"(?P<size>%b))?' % (_DIMENSION, _VARINT),
    re.DOTALL,
)


def parse_tensor(data: bytes) -> NDArray[Any] | None:
    """Return the array, or `None` if the bytes are no serialized tensor of numbers."""
    header = _HEADER.match(data)
    if header is None or header["dtype"][0] not in _DTYPES:
        return None
    dtype = np.dtype(_DTYPES[header["dtype"][0]])
    shape = list(map(_number, re.findall(_DIMENSION, header["shape"])))
    size = len(data) - header.end()
    if not size == _number(header["size"] or b"") == math.prod(shape) * dtype.itemsize:
        return None
    if math.prod(filter(None, shape)) >= 2**48:  # Beside a size of 0, the others are unchecked.
        return None
    values = np.frombuffer(data, dtype, offset=header.end())
    return (values.view(np.uint8) != 0 if dtype.kind == "b" else values).reshape(shape)


def _number(varint: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint))
