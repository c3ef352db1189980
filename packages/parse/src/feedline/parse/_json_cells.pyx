"""Copying lines of JSON together, and making columns of the values that were found in them."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from feedline.parse._cells cimport Cells, Rows
from feedline.parse._convert cimport Converter, Target
from feedline.parse._json_syntax cimport Text, copy_string
from feedline.parse.simd cimport BATCH_CELLS, PADDING, __builtin_prefetch, kernels

import numpy as np

cnp.import_array()

cdef enum:
    ROWS_AHEAD = 6
    PREFETCHED_BYTES = 1024


def copy_lines(Rows rows not None):
    """Return the rows in one padded text, their starts and ends, and which are not UTF-8."""
    cdef size_t count = rows.sizes.size(), size = 2 * PADDING, row, offset
    for row in range(count):
        size += rows.sizes[row] + 1
    if size >> 32:
        raise ValueError("the rows must take less than 4 GiB")
    text, bad = np.empty(size, np.uint8), np.zeros(count, np.uint8)
    spans = np.empty((2, count), np.uint32)
    cdef uint8_t[::1] out = text, is_bad = bad
    cdef uint32_t[:, ::1] bounds = spans
    cdef uint8_t* base = &out[0]
    cdef uint8_t* at = base + PADDING
    with nogil:
        memset(base, c"\n", PADDING)
        for row in range(count):
            if row + ROWS_AHEAD < count:
                offset, size = 0, min(rows.sizes[row + ROWS_AHEAD], <uint32_t>PREFETCHED_BYTES)
                while offset < size + 64:
                    __builtin_prefetch(rows.addresses[row + ROWS_AHEAD] + offset, 0, 2)
                    offset += 64
            size = rows.sizes[row]
            memcpy(at, rows.addresses[row], size)
            at[size] = c"\n"
            bounds[0, row], bounds[1, row] = at - base, at + size - base
            at += size + 1
        memset(at, c"\n", PADDING)
        if not kernels.is_utf8(base + PADDING, at - base - PADDING):
            for row in range(count):
                is_bad[row] = not is_own_utf8(base + bounds[0, row], rows.sizes[row] + 1)
    return text, spans[0], spans[1], bad.view(bool)


cdef bint is_own_utf8(uint8_t* text, size_t size) noexcept nogil:
    """The kernel looks at three bytes before the text, which here belong to another row."""
    cdef uint8_t[3] before
    memcpy(before, text - 3, 3)
    memset(text - 3, c" ", 3)
    cdef bint is_valid = kernels.is_utf8(text, size)
    memcpy(text - 3, before, 3)
    return is_valid


def convert_spans(
    Converter converter not None, const uint8_t[::1] text, const uint32_t[:, :] starts,
    const uint32_t[:, :] ends,
):
    """Return a matrix of the values that a converter reads, or None if it refuses any."""
    cdef size_t rows = starts.shape[0], width = starts.shape[1], row = 0, column = 0, count, step, i
    cdef cnp.ndarray values = np.empty((rows, width), converter.dtype)
    cdef uint32_t[BATCH_CELLS + PADDING] own_starts, own_ends
    cdef uint8_t[BATCH_CELLS] problems
    cdef char* out = values.data
    cdef bint is_refused = False
    with nogil:
        while row < rows and width and not is_refused:
            count = 0
            while count < BATCH_CELLS and row < rows:
                step = min(width - column, BATCH_CELLS - count)
                for i in range(step):
                    own_starts[count + i] = starts[row, column + i]
                    own_ends[count + i] = ends[row, column + i]
                count, column = count + step, column + step
                if column == width:
                    row, column = row + 1, 0
            for i in range(count, count + PADDING):
                own_starts[i], own_ends[i] = own_starts[0], own_ends[0]
            cells = Cells(&text[0], &own_starts[0], &own_ends[0], count, True)
            is_refused = converter.convert(cells, Target(out, &problems[0], NULL))
            out += count * converter.itemsize
    return None if is_refused else values


def copy_spans(
    const uint8_t[::1] text, const uint32_t[:] starts, const uint32_t[:] ends, bint are_strings,
    bytes gap,
):
    """Return checked values end to end, and their offsets. An empty span gives `gap`.

    Strings lose their quotes and escapes if `are_strings`.
    """
    cdef size_t count = starts.shape[0], gap_size = len(gap), size = PADDING, row
    for row in range(count):
        size += ends[row] - starts[row] or gap_size
    data, offsets = np.empty(size, np.uint8), np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] view = data
    cdef int64_t[::1] own_ends = offsets
    cdef uint8_t* out = &view[0]
    cdef const char* gap_text = gap
    cdef Text base = &text[0]
    with nogil:
        for row in range(count):
            size = ends[row] - starts[row]
            if not size:
                memcpy(out, gap_text, gap_size)
                out += gap_size
            elif are_strings:
                out = copy_string(base + starts[row] + 1, base + ends[row] - 1, out)
            else:
                memcpy(out, base + starts[row], size)
                out += size
            own_ends[row + 1] = out - &view[0]
    return data[:own_ends[count]], offsets
