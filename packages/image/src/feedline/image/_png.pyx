"""Plain PNG files: 8 or 16 bits, no palette, not interlaced.

Opening a small file takes Pillow several times as long as decoding it, and Pillow has no 16-bit
colour. Every other file, and every damaged one, is left to it.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp
from libcpp.vector cimport vector

import zlib

import numpy as np

try:
    from isal import isal_zlib as inflating  # twice as fast, on the processors that it supports
except ImportError:
    inflating = zlib

cnp.import_array()

cdef extern from "png_filters.h" namespace "feedline" nogil:
    enum: UP, PAETH

    struct Filtered:
        const uint8_t* lines
        uint8_t* pixels
        int64_t height, width, pixel_bytes
        bint is_deep

    void unfilter(Filtered image) except +

cdef enum:
    FIRST_CHUNK = 8
    SECOND_CHUNK = 33
    CHUNK_FRAME = 12  # length, type and CRC
    STORED_BLOCK = 65535

cdef struct Chunks:
    Py_ssize_t start, stop

cdef bytes START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
cdef bytes END = b"\0\0\0\0IEND\xaeB`\x82"
cdef int[7] CHANNELS_OF_TYPE = [1, 0, 3, 0, 2, 0, 4]
cdef int[5] TYPE_OF_CHANNELS = [0, 0, 4, 2, 6]
cdef object crc32 = zlib.crc32, adler32 = zlib.adler32


cdef inline uint32_t load(const uint8_t* at) noexcept nogil:
    return <uint32_t>at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]


cdef inline void store(uint8_t* at, uint32_t value) noexcept nogil:
    at[0], at[1], at[2], at[3] = value >> 24, value >> 16, value >> 8, value


def png_header(bytes data not None, Py_ssize_t most_pixels):
    """The height and width of any PNG file, and its bytes but for the pixels; or `None`."""
    cdef const uint8_t* file = data
    if not has_header(data, most_pixels):
        return None
    cdef Chunks pixels = data_chunks(data)
    return load(file + 20), load(file + 16), data[:pixels.start] + data[pixels.stop:]


def has_right_crcs(bytes data not None):
    """Whether each data chunk of a PNG file passes its check."""
    cdef const uint8_t* file = data
    cdef Chunks rest = data_chunks(data)
    cdef Py_ssize_t end
    while rest.start < rest.stop:
        end = rest.start + 8 + load(file + rest.start)
        if crc32(memoryview(data)[rest.start + 4 : end]) != load(file + end):
            return False
        rest.start = end + 4
    return True


def decode_pngs(list files not None, Py_ssize_t most_pixels):
    """For each file, its pixels as uint8 or uint16 of shape (height, width, channels), or `None`.

    All are inflated before any is unfiltered, so that threads seldom wait for the GIL.
    """
    cdef list lines = [inflated(data, most_pixels) for data in files], images = [None] * len(files)
    cdef vector[Filtered] filtered
    cdef size_t i
    for i in range(<size_t>len(files)):
        if lines[i] is not None:
            images[i] = empty_image(files[i])
            filtered.push_back(filtered_lines(files[i], lines[i], images[i]))
    if not filtered.empty():
        with nogil:
            for i in range(filtered.size()):
                unfilter(filtered[i])
    return images


cdef bint has_header(bytes data, Py_ssize_t most_pixels) except -1:
    cdef const uint8_t* file = data
    if len(data) < SECOND_CHUNK or memcmp(file, <const char*>START, len(START)):
        return False
    return 0 < <uint64_t>load(file + 16) * load(file + 20) <= <uint64_t>most_pixels


cdef Chunks data_chunks(bytes data) noexcept:
    """Where the first run of whole data chunks lies."""
    cdef const uint8_t* file = data
    cdef Chunks found = Chunks(SECOND_CHUNK, SECOND_CHUNK)
    cdef Py_ssize_t end
    while found.stop + CHUNK_FRAME <= len(data):
        end = found.stop + CHUNK_FRAME + <Py_ssize_t>load(file + found.stop)
        if end > len(data):
            break
        if memcmp(file + found.stop + 4, b"IDAT", 4):
            if found.start < found.stop:
                break
            found.start = end
        found.stop = end
    return found


cdef inline int pixel_bytes(const uint8_t* file) noexcept:
    """0 unless the file is plain."""
    if file[24] not in (8, 16) or file[25] >= 7 or file[26] or file[27] or file[28]:
        return 0
    return CHANNELS_OF_TYPE[file[25]] * file[24] // 8


cdef bytes inflated(bytes data, Py_ssize_t most_pixels):
    """The filtered lines of a plain file, if they are whole and name only known filters."""
    cdef const uint8_t* file = data
    if not has_header(data, most_pixels) or not pixel_bytes(file):
        return None
    cdef Py_ssize_t height = load(file + 20), y
    cdef Py_ssize_t size = <Py_ssize_t>load(file + 16) * pixel_bytes(file) + 1
    cdef Chunks rest = data_chunks(data)
    cdef list parts = []
    while rest.start < rest.stop:
        parts.append(data[rest.start + 8 : rest.start + 8 + load(file + rest.start)])
        rest.start += CHUNK_FRAME + len(parts[len(parts) - 1])
    stream = inflating.decompressobj()
    cdef bytes lines
    try:
        lines = stream.decompress(b"".join(parts), height * size + 1)
    except inflating.error:
        return None
    if len(lines) != height * size or not stream.eof:
        return None
    for y in range(height):
        if (<const uint8_t*>lines)[y * size] > PAETH:
            return None
    return lines


cdef cnp.ndarray empty_image(const uint8_t* file):
    cdef cnp.npy_intp[3] shape = [load(file + 20), load(file + 16), CHANNELS_OF_TYPE[file[25]]]
    return cnp.PyArray_EMPTY(3, shape, cnp.NPY_UINT8 if file[24] == 8 else cnp.NPY_UINT16, 0)


cdef Filtered filtered_lines(const uint8_t* file, const uint8_t* lines, cnp.ndarray image) noexcept:
    return Filtered(
        lines, <uint8_t*>image.data, image.shape[0], image.shape[1], pixel_bytes(file), file[24] > 8
    )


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
