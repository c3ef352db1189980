"""Plain PNG files: 8 or 16 bits, no palette, not interlaced.

Opening a small file takes Pillow several times as long as decoding it, and Pillow has no 16-bit
colour. Every other file, and every damaged one, is left to it.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcmp, memcpy

import zlib

import numpy as np

cnp.import_array()

cdef enum:
    FIRST_CHUNK = 8
    SECOND_CHUNK = 33
    CHUNK_FRAME = 12  # length, type and CRC
    STORED_BLOCK = 65535
    WORTH_THE_GIL = 16384  # fewer bytes are done sooner than another thread could start

cdef enum:
    NONE, SUB, UP, AVERAGE, PAETH

cdef bytes START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
cdef bytes END = b"\0\0\0\0IEND\xaeB`\x82"
cdef int[7] CHANNELS_OF_TYPE = [1, 0, 3, 0, 2, 0, 4]
cdef int[5] TYPE_OF_CHANNELS = [0, 0, 4, 2, 6]
cdef object inflater = zlib.decompressobj, crc32 = zlib.crc32, adler32 = zlib.adler32


cdef inline uint32_t load(const uint8_t* at) noexcept nogil:
    return <uint32_t>at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]


cdef inline void store(uint8_t* at, uint32_t value) noexcept nogil:
    at[0], at[1], at[2], at[3] = value >> 24, value >> 16, value >> 8, value


def png_pixel_count(bytes data not None):
    """The number of pixels that the header of a PNG file gives, or 0 for any other file."""
    cdef const uint8_t* file = data
    if len(data) < SECOND_CHUNK or memcmp(file, <const char*>START, len(START)):
        return 0
    return <uint64_t>load(file + 16) * load(file + 20)


def decode_png(bytes data not None, Py_ssize_t most_pixels):
    """The pixels as uint8 or uint16 of shape (height, width, channels), or `None`."""
    cdef const uint8_t* file = data
    if not 0 < png_pixel_count(data) <= most_pixels:
        return None
    cdef Py_ssize_t width = load(file + 16), height = load(file + 20)
    cdef int depth = file[24], channels = CHANNELS_OF_TYPE[file[25]] if file[25] < 7 else 0
    if depth not in (8, 16) or not channels or file[26] or file[27] or file[28]:
        return None
    cdef Py_ssize_t step = channels * depth // 8, size = height * (width * step + 1)
    cdef bytes lines = inflate(data, size)
    if lines is None:
        return None
    cdef cnp.npy_intp[3] shape = [height, width, channels]
    cdef cnp.ndarray pixels = cnp.PyArray_EMPTY(
        3, shape, cnp.NPY_UINT8 if depth == 8 else cnp.NPY_UINT16, 0
    )
    cdef const uint8_t* source = lines
    cdef bint known
    if size < WORTH_THE_GIL:
        known = unfilter(source, <uint8_t*>pixels.data, height, width * step, step)
    else:
        with nogil:
            known = unfilter(source, <uint8_t*>pixels.data, height, width * step, step)
    if not known:
        return None
    return pixels if depth == 8 else pixels.view(">u2").astype(np.uint16)


cdef bytes inflate(bytes data, Py_ssize_t size):
    """The contents of the data chunks, if they are whole and exactly `size` bytes."""
    cdef const uint8_t* file = data
    cdef Py_ssize_t at = SECOND_CHUNK, length
    cdef list parts = []
    while at + CHUNK_FRAME <= len(data):
        length = load(file + at)
        if length > len(data) - at - CHUNK_FRAME:
            return None
        if not memcmp(file + at + 4, b"IDAT", 4):
            parts.append(data[at + 8 : at + 8 + length])
        elif parts:
            break
        at += length + CHUNK_FRAME
    stream = inflater()
    try:
        lines = stream.decompress(b"".join(parts), size + 1)
    except zlib.error:
        return None
    return lines if len(lines) == size and stream.eof else None


cdef bint unfilter(
    const uint8_t* line, uint8_t* row, Py_ssize_t height, Py_ssize_t size, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t y, i
    cdef int kind
    cdef const uint8_t* above = row
    for y in range(height):
        kind = line[0]
        line += 1
        if kind == NONE or (kind == UP and not y):
            memcpy(row, line, size)
        elif kind == UP:
            for i in range(size):
                row[i] = line[i] + above[i]
        elif kind == SUB or (kind == PAETH and not y):
            memcpy(row, line, step)
            for i in range(step, size):
                row[i] = line[i] + row[i - step]
        elif kind == AVERAGE:
            for i in range(size):
                row[i] = line[i] + (
                    ((row[i - step] if i >= step else 0) + (above[i] if y else 0)) >> 1
                )
        elif kind == PAETH:
            for i in range(step):
                row[i] = line[i] + above[i]
            for i in range(step, size):
                row[i] = line[i] + paeth(row[i - step], above[i], above[i - step])
        else:
            return False
        line += size
        above = row
        row += size
    return True


cdef inline int paeth(int left, int up, int corner) noexcept nogil:
    cdef int to_left = abs(up - corner), to_up = abs(left - corner)
    cdef int to_corner = abs(left + up - 2 * corner)
    cdef int nearer = left if to_left <= to_up else up
    return nearer if min(to_left, to_up) <= to_corner else corner


def encode_png(cnp.ndarray pixels not None, bint compress=True):
    """The file of a uint8 or uint16 array of shape (height, width, 1 to 4 channels)."""
    cdef int kind = cnp.PyArray_TYPE(pixels)
    if (
        pixels.ndim != 3 or kind not in (cnp.NPY_UINT8, cnp.NPY_UINT16)
        or not 1 <= pixels.shape[2] <= 4 or not 0 < cnp.PyArray_SIZE(pixels) < 2**29
    ):
        raise ValueError("a PNG holds fewer than 2**29 values of 8 or 16 bits, in 1 to 4 channels")
    cdef cnp.ndarray packed = pixels
    if kind == cnp.NPY_UINT16 or not cnp.PyArray_IS_C_CONTIGUOUS(pixels):
        packed = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    cdef Py_ssize_t height = pixels.shape[0], size = cnp.PyArray_NBYTES(packed) // height, y, i
    cdef bytes lines = PyBytes_FromStringAndSize(NULL, height * (size + 1))
    cdef uint8_t* line = lines
    cdef const uint8_t* row = <uint8_t*>packed.data
    for y in range(height):
        line[0] = UP
        for i in range(size):
            line[i + 1] = row[i] - (row[i - size] if y else 0)
        line += size + 1
        row += size
    cdef uint8_t[13] header = [0] * 13
    store(header, pixels.shape[1])
    store(header + 4, height)
    header[8], header[9] = 8 * cnp.PyArray_ITEMSIZE(pixels), TYPE_OF_CHANNELS[pixels.shape[2]]
    stream = zlib.compress(lines) if compress else uncompressed(lines)
    return b"".join(
        [START[:FIRST_CHUNK], chunk(b"IHDR" + header[:13]), chunk(b"IDAT" + stream), END]
    )


cdef bytes chunk(bytes body):
    return big_endian(len(body) - 4) + body + big_endian(crc32(body))


cdef bytes big_endian(uint32_t value):
    cdef uint8_t[4] word
    store(word, value)
    return word[:4]


cdef bytes uncompressed(bytes data):
    """A zlib stream of stored blocks. Setting up zlib's compressor would take longer."""
    cdef list parts = [b"\x78\x01"]
    cdef uint8_t[5] header
    cdef Py_ssize_t start, size
    for start in range(0, len(data), STORED_BLOCK):
        size = min(len(data) - start, STORED_BLOCK)
        header[:] = [start + size == len(data), size, size >> 8, ~size, ~size >> 8]
        parts += [header[:5], data[start : start + size]]
    parts.append(big_endian(adler32(data)))
    return b"".join(parts)
