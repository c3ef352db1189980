"""Grey and colour JPEG files through libjpeg-turbo. Every other one is left to Pillow."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

import os

cnp.import_array()

cdef extern from "jpeg.h" namespace "feedline" nogil:
    const int TURBO_VERSION

    struct JpegHeader:
        int64_t height, width
        int channels, orientation, colour_stretch

    bint read_jpeg_header(const uint8_t* data, size_t size, JpegHeader& header)
    bint read_whole_jpeg(const uint8_t* data, size_t size, int channels, uint8_t* pixels)


def turbo_version():
    """Return the version of libjpeg-turbo, or `None` if it is absent or switched off."""
    if not TURBO_VERSION or os.environ.get("FEEDLINE_JPEG") == "pillow":
        return None
    return f"{TURBO_VERSION // 1000000}.{TURBO_VERSION // 1000 % 1000}.{TURBO_VERSION % 1000}"


is_used = turbo_version() is not None


def jpeg_header(bytes data not None, Py_ssize_t most_pixels):
    """Return the stored height and width, channels, orientation and colour stretch; or `None`.

    The orientation is EXIF's number, or 0 where only Pillow can tell it. `ImageFile` explains
    the stretch.
    """
    cdef JpegHeader header = JpegHeader(0, 0, 0, 0, 0)
    if not is_used or not data.startswith(b"\xff\xd8\xff"):
        return None
    if not read_jpeg_header(data, len(data), header) or header.height * header.width > most_pixels:
        return None
    return header.height, header.width, header.channels, header.orientation, header.colour_stretch


def decode_jpeg(bytes data not None, Py_ssize_t height, Py_ssize_t width, int channels):
    """Return the stored pixels with 1 or 3 channels, or `None`. The size must be the header's."""
    cdef cnp.npy_intp[3] shape = [height, width, channels]
    cdef cnp.ndarray pixels = cnp.PyArray_EMPTY(3, shape, cnp.NPY_UINT8, 0)
    cdef const uint8_t* file = data
    cdef size_t size = len(data)
    cdef bint is_done
    with nogil:
        is_done = read_whole_jpeg(file, size, channels, <uint8_t*>pixels.data)
    return pixels if is_done else None
