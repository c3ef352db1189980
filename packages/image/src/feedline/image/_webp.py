"""Plain WebP files through the libwebp that Pillow is linked with.

Pillow takes each file for an animation, and copies its pixels several times. It still gets those
that are animations, have alpha or metadata, or are damaged.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HEADER_BYTES = 30
_LOSSLESS_ALPHA = 1 << 28
_SIDE_BITS = (1 << 14) - 1


def decode_webp(data: bytes, most_pixels: int) -> NDArray[np.uint8] | None:
    """Return the RGB pixels of a plain WebP file, or else `None`."""
    if not data.startswith(b"WEBPVP8", 8) or not data.startswith(b"RIFF"):
        return None
    height, width = _size(data)
    is_whole = int.from_bytes(data[4:8], "little") + 8 == len(data) > _HEADER_BYTES
    if not is_whole or not 0 < height * width <= most_pixels or not (decode := _decoder()):
        return None
    pixels = np.empty((height, width, 3), np.uint8)
    target = ctypes.byref(ctypes.c_char.from_buffer(pixels.data))
    return pixels if decode(data, len(data), target, pixels.size, 3 * width) else None


def _size(data: bytes) -> tuple[int, int]:
    """Return the height and width, which are 0 unless the file is plain."""
    if data.startswith(b"VP8 ", 12):
        bits = int.from_bytes(data[26:30], "little")
        return bits >> 16 & _SIDE_BITS, bits & _SIDE_BITS
    bits = int.from_bytes(data[21:25], "little")
    if data.startswith(b"VP8L", 12) and not bits & _LOSSLESS_ALPHA:
        return (bits >> 14 & _SIDE_BITS) + 1, (bits & _SIDE_BITS) + 1
    return 0, 0


@cache
def _decoder() -> Any:
    """Return libwebp's function, unless this Pillow lacks that library or hides its names."""
    try:
        from PIL import _webp

        decode = ctypes.CDLL(_webp.__file__).WebPDecodeRGBInto
    except (ImportError, OSError, AttributeError):
        return None
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    decode.argtypes, decode.restype = [ctypes.c_char_p, size, pointer, size, ctypes.c_int], pointer
    return decode
