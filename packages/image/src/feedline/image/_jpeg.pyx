"""Grey and colour JPEG files through libjpeg-turbo. Every other one is left to Pillow."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libcpp.vector cimport vector

import os

cnp.import_array()

cdef extern from "jpeg.h" namespace "feedline" nogil:
    const int TURBO_VERSION, NO_TABLES

    struct JpegHeader:
        int64_t height, width
        int channels, orientation, colour_stretch

    bint read_jpeg_header(const uint8_t* data, size_t size, JpegHeader& header)
    bint read_whole_jpeg(const uint8_t* data, size_t size, int channels, uint8_t* pixels) except +

    cppclass JpegCheck:
        int of(const uint8_t* data, size_t size) except +

cdef struct Decoding:
    size_t number
    const uint8_t* file
    size_t size
    int channels
    uint8_t* pixels
    bint is_done

cdef enum:
    MANY_PIXELS = 1048576

# Each block of 64 pixels takes at least a bit. The rest allows for odd kinds of subsampling.
MOST_PIXELS_IN_A_BYTE = 1024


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
    most_pixels = min(most_pixels, MOST_PIXELS_IN_A_BYTE * len(data))
    if not read_jpeg_header(data, len(data), header) or header.height * header.width > most_pixels:
        return None
    return header.height, header.width, header.channels, header.orientation, header.colour_stretch


def jpeg_damage(bytes data not None, bytes tables not None):
    """Return the number of the file's `Damage`. Tables that it lacks are those of another file."""
    cdef JpegCheck check
    cdef const uint8_t* file = data
    cdef size_t size = len(data)
    cdef int damage
    with nogil:
        damage = check.of(file, size)
    if damage == NO_TABLES:
        check.of(tables, len(tables))
        with nogil:
            damage = check.of(file, size)
    return damage


def decode_jpegs(list files not None, Py_ssize_t most_pixels, bint as_colour):
    """For each file, return its stored pixels with 1 or 3 channels and its orientation; or `None`.

    The GIL is given up once for all small files, since they take less time than passing it on.
    """
    cdef list images = [None] * len(files)
    cdef vector[Decoding] decodings
    cdef cnp.npy_intp[3] shape
    cdef cnp.ndarray pixels
    cdef bytes data
    cdef size_t i
    for i, data in enumerate(files):
        if header := jpeg_header(data, most_pixels):
            shape = [header[0], header[1], 3 if as_colour else header[2]]
            pixels = cnp.PyArray_EMPTY(3, shape, cnp.NPY_UINT8, 0)
            images[i] = pixels, header[3]
            decodings.push_back(Decoding(i, data, len(data), shape[2], <uint8_t*>pixels.data, 0))
            if shape[0] * shape[1] > MANY_PIXELS:  # If it is damaged, its memory is freed at once.
                decode(decodings, images)
    decode(decodings, images)
    return images


cdef void decode(vector[Decoding]& decodings, list images) except *:
    """Carry out and clear the decodings. An image that fails becomes `None`."""
    cdef Decoding* each
    cdef size_t i
    if not decodings.empty():
        with nogil:
            for i in range(decodings.size()):
                each = &decodings[i]
                each.is_done = read_whole_jpeg(each.file, each.size, each.channels, each.pixels)
    for i in range(decodings.size()):
        if not decodings[i].is_done:
            images[decodings[i].number] = None
    decodings.clear()
