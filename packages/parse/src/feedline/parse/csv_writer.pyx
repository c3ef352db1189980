"""Columns of numbers and text as the lines of a CSV file."""

cimport numpy as cnp
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from feedline.parse.formatting cimport put, write_csv_number

import numpy as np

from feedline.parse.formatting import can_format

cdef extern from "shortest.h" nogil:
    enum:
        SLACK
    char* write_integer(char* out, uint64_t value, bint negative)

cnp.import_array()

cdef enum:
    SHORT_TEXT = 16

cdef struct Cells:
    const char* data
    const int64_t* offsets  # Only text has them.
    const uint8_t* is_null
    size_t size  # of `data`, in bytes
    size_t width
    int kind
    int itemsize
    bint is_plain  # Whether its text is copied without a look, SHORT_TEXT bytes at a time.


# Every usual delimiter is quoted, so that no reader can mistake the dialect.
cdef uint8_t[256] IS_SPECIAL
for _character in '",;\t|\r\n\x1a':
    IS_SPECIAL[ord(_character)] = True


def is_plain(cnp.ndarray text not None):
    """Whether UTF-8 is only letters, digits and signs that no CSV reader or spreadsheet acts on."""
    text = np.ascontiguousarray(text)
    cdef const char* data = text.data
    cdef size_t size = text.nbytes
    cdef bint result
    with nogil:
        result = are_plain(data, size)
    return result


cdef bint are_plain(const char* data, size_t size) noexcept nogil:
    cdef size_t start = 0, i
    cdef uint8_t has_other = False
    cdef int8_t byte
    while start < size and not has_other:
        for i in range(start, min(start + 1024, size)):  # Bytes past ASCII are negative.
            byte = data[i]
            has_other |= (byte < c"-") | (byte == c";") | (byte == c"=") | (byte == c"|")
        start += 1024
    return not has_other


def format_lines(list columns not None, size_t rows, char delimiter):
    """Return the bytes of CSV lines. Each column is `(values, offsets, is_null)`.

    `values` are numbers that `can_format`, with any number for each row, or UTF-8 that `offsets`
    cut into cells. With `is_null`, only nulls are empty cells; without it, so are NaN and no text.
    """
    cdef vector[Cells] all_cells
    cdef Cells cells
    cdef size_t most = 3 * rows + SLACK
    cdef cnp.ndarray values, offsets, is_null
    held = []
    for given, given_offsets, given_nulls in columns:
        values = np.ascontiguousarray(given, given.dtype.newbyteorder("="))
        cells = Cells(
            values.data, NULL, NULL, values.nbytes, 1, cnp.PyArray_TYPE(values), values.itemsize,
            False,
        )
        offsets = is_null = None
        if given_offsets is None:
            if not can_format(values) or len(values) != rows:
                raise TypeError(f"{values.dtype} values are not {rows} rows of numbers")
            cells.width = values.size // rows
            most += values.size * (26 if cnp.PyArray_ISFLOAT(values) else 4 + 3 * values.itemsize)
        else:
            offsets = np.ascontiguousarray(given_offsets, np.int64)
            cells.offsets = <const int64_t*>offsets.data
            if len(offsets) != rows + 1 or not 0 <= offsets[0] <= offsets[rows] <= values.nbytes:
                raise ValueError(f"the offsets do not cut the text into {rows} cells")
            most += 2 * (cells.offsets[rows] - cells.offsets[0]) + 3 * rows
        if given_nulls is not None:
            is_null = np.ascontiguousarray(given_nulls, bool).reshape(rows * cells.width)
            cells.is_null = <const uint8_t*>is_null.data
        held.append((values, offsets, is_null))
        all_cells.push_back(cells)
    cdef cnp.ndarray text = np.empty(most, np.uint8)
    cdef char* start = text.data
    cdef char* end = start
    cdef size_t row, column
    with nogil:
        for column in range(all_cells.size()):
            if all_cells[column].offsets:
                look_at_text(&all_cells[column], rows)
        for row in range(rows if all_cells.size() else 0):
            end = write_line(end, all_cells.data(), all_cells.size(), row, delimiter)
    return text[:end - start]


cdef int look_at_text(Cells* cells, size_t rows) except -1 nogil:
    cdef const int64_t* offsets = cells.offsets
    cdef int64_t signs = 0
    cdef size_t row
    for row in range(rows):
        signs |= offsets[row] | <int64_t>(<uint64_t>offsets[row + 1] - offsets[row])
    if signs < 0:
        raise ValueError("the offsets of the text are out of order")
    cells.is_plain = are_plain(cells.data + offsets[0], offsets[rows] - offsets[0])
    return 0


cdef inline char* write_line(
    char* out, const Cells* columns, size_t count, size_t row, char delimiter
) noexcept nogil:
    cdef char* start = out
    cdef const Cells* cells
    cdef size_t column, i, written = 0
    for column in range(count):
        cells = columns + column
        if cells.offsets:
            out = put(write_text(out, cells, row), delimiter)
        elif cells.width == 1:
            out = put(write_number(out, cells, row), delimiter)
        else:
            for i in range(row * cells.width, (row + 1) * cells.width):
                out = put(write_number(out, cells, i), delimiter)
        written += cells.width
    if <size_t>(out - start) == written:  # Readers pass over blank lines and bare delimiters.
        memset(start + 2, delimiter, written)
        out = put(put(start, c'"'), c'"') + written
    (out - 1)[0] = c"\n"
    return out


cdef inline char* write_number(char* out, const Cells* cells, size_t i) noexcept nogil:
    cdef const char* value = cells.data + i * cells.itemsize
    cdef int64_t whole, kept = -(cells.is_null == NULL or not cells.is_null[i])
    if cells.kind == cnp.NPY_INT64:  # Nulls come at random, so a mask is quicker than a branch.
        whole = (<const int64_t*>value)[0] & kept
        return out + ((write_integer(out, whole, whole < 0) - out) & kept)
    if not kept:
        return out
    cdef char* end = write_csv_number(out, value, cells.kind, cells.itemsize)
    return out if out[0] == c"n" and cells.is_null == NULL else end


cdef inline char* write_text(char* out, const Cells* cells, size_t i) noexcept nogil:
    cdef const uint8_t* text = <const uint8_t*>cells.data + cells.offsets[i]
    cdef size_t size = cells.offsets[i + 1] - cells.offsets[i], k
    cdef uint8_t is_quoted = cells.is_null != NULL, is_null = is_quoted and cells.is_null[i]
    if cells.is_plain and size + is_null and <size_t>cells.offsets[i] + SHORT_TEXT <= cells.size:
        memcpy(out, text, SHORT_TEXT)
        if size > SHORT_TEXT:
            memcpy(out, text, size)
        return out + (size & (is_null - <size_t>1))
    if is_null:
        return out
    if size:
        is_quoted = (text[0] == c" ") | (text[size - 1] == c" ") | starts_with_mark(text, size)
    for k in range(size):
        out[k] = text[k]
        is_quoted |= IS_SPECIAL[text[k]]
    if not is_quoted:
        return out + size
    out = put(out, c'"')
    for k in range(size):
        out[0] = out[1] = text[k]
        out += 1 + (text[k] == c'"')
    return put(out, c'"')


cdef inline bint starts_with_mark(const uint8_t* text, size_t size) noexcept nogil:
    """Whether it begins with a byte order mark, which readers drop from an unquoted cell."""
    return size >= 3 and text[0] == 0xEF and text[1] == 0xBB and text[2] == 0xBF
