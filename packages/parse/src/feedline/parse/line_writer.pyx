"""Columns of numbers and text as lines of CSV or JSON.

A loop that goes along a line must ask each column for its type again and again. So a tile of rows
is written a column at a time, each row into a room of its own, and the rows are then joined.
"""

cimport numpy as cnp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from feedline.parse.formatting cimport write_csv_number, write_json_number

import numpy as np

from feedline.parse.formatting import can_format

cdef extern from "lines.h" nogil:
    enum:
        SLACK
        STEP

    struct Column:
        const char* label
        size_t label_size
        const char* data
        const char* data_end
        const uint8_t* is_null
        bint is_json
        size_t width
        int kind
        int itemsize
        bint is_int64
        bint is_double
        char* (*write_number)(char* out, const char* value, int kind, int itemsize) noexcept nogil
        const int64_t* offsets
        size_t entries
        const int32_t* codes
        bint is_verbatim

    bint measure(Column column, size_t start, size_t stop, size_t* room, size_t* total)
    void append_numbers(Column column, size_t start, size_t count, char** outs)
    void append_texts(Column column, size_t start, size_t count, char** outs)

cnp.import_array()

cdef enum:
    TILE_ROWS = 256
    TILE_BYTES = 1 << 20


cdef class Lines:
    """Rows whose text is each value after the label of its column, and then `end`.

    In CSV, the label is the delimiter, and a line leaves out its first one. A null is an empty
    cell, and in a column without `is_null`, so are NaN and empty text.
    """

    cdef vector[Column] columns
    cdef list arrays
    cdef size_t rows, width
    cdef bint is_json
    cdef bytes end

    def __cinit__(self, size_t rows, bytes end not None, bint is_json):
        self.arrays, self.rows, self.end, self.is_json = [], rows, end, is_json

    def add_numbers(self, bytes label not None, values, is_null=None):
        """Add numbers that `can_format`, with equally many in each row."""
        if <size_t>len(values) != self.rows or (self.rows and not can_format(values)):
            raise TypeError(f"{values.dtype} values are not {self.rows} rows of numbers")
        cdef cnp.ndarray numbers = self.held(values, values.dtype.newbyteorder("="))
        cdef Column column = self.column(label, numbers, values.size // (self.rows or 1), is_null)
        column.kind, column.itemsize = cnp.PyArray_TYPE(numbers), numbers.itemsize
        column.is_int64 = column.kind == cnp.NPY_INT64
        column.is_double = column.kind == cnp.NPY_DOUBLE
        column.write_number = write_json_number if self.is_json else write_csv_number
        self.columns.push_back(column)

    def add_text(self, bytes label not None, text, is_null=None, codes=None, bint is_json=False):
        """Add a `TextColumn`, which is quoted unless it `is_json` already.

        With `codes`, the text is a dictionary, and they give the entry of each row.
        """
        cdef Column column = self.column(label, self.held(text.data, np.uint8), 1, is_null)
        column.entries = self.rows if codes is None else len(text)
        column.offsets = <int64_t*>self.held(text.offsets, np.int64, column.entries + 1).data
        if codes is not None:
            column.codes = <int32_t*>self.held(codes, np.int32, self.rows).data
        column.is_verbatim = is_json if self.is_json else is_plain(text)
        self.columns.push_back(column)

    cdef Column column(self, bytes label, cnp.ndarray data, size_t width, is_null) except *:
        cdef Column column
        memset(&column, 0, sizeof(column))
        self.arrays.append(padded := label + bytes(STEP))
        column.label, column.label_size = <bytes>padded, len(label)
        column.data, column.data_end = data.data, data.data + cnp.PyArray_NBYTES(data)
        column.width, column.is_json = width, self.is_json
        if is_null is not None:
            column.is_null = <uint8_t*>self.held(is_null, bool, self.rows * width).data
        self.width += width
        return column

    cdef cnp.ndarray held(self, values, dtype, size=None):
        cdef cnp.ndarray array = np.ascontiguousarray(values, dtype)
        if size is not None and array.size != size:
            raise ValueError(f"{self.rows} rows need {size} values, got {array.size}")
        self.arrays.append(array)
        return array

    def format(self, size_t start, size_t stop):
        """Return the bytes of some rows end to end, and where each row's begin."""
        if not start <= stop <= self.rows:
            raise ValueError(f"rows {start} to {stop} are not among {self.rows}")
        cdef const char* end = self.end
        cdef size_t end_size = len(self.end), room = end_size + 2, total = room * (stop - start)
        cdef size_t i, row, count
        with nogil:
            for i in range(self.columns.size()):
                if not measure(self.columns[i], start, stop, &room, &total):
                    raise ValueError("the offsets or the codes lie outside the text")
        # A room is an odd number of cache lines, so that the rooms do not evict each other.
        room = ((room + SLACK + 63) // 64 | 1) * 64
        cdef size_t tile = max(min(TILE_BYTES // room, stop - start, <size_t>TILE_ROWS), 1U)
        # Pages that are never written cost nothing.
        cdef cnp.ndarray rooms = np.empty(tile * room, np.uint8), text = np.empty(total, np.uint8)
        cdef cnp.ndarray offsets = np.empty(stop - start + 1, np.int64)
        cdef int64_t* ends = <int64_t*>offsets.data
        cdef (char*)[TILE_ROWS] outs
        cdef char* out = text.data
        ends[0] = 0
        with nogil:
            while start < stop:
                count = min(tile, stop - start)
                for row in range(count):
                    outs[row] = rooms.data + row * room
                for i in range(self.columns.size()):
                    if self.columns[i].offsets:
                        append_texts(self.columns[i], start, count, outs)
                    else:
                        append_numbers(self.columns[i], start, count, outs)
                for row in range(count):
                    out = self.copy_line(out, rooms.data + row * room, outs[row])
                    out = copy(out, end, end_size)
                    ends += 1
                    ends[0] = out - text.data
                start += count
        return text[:ends[0]], offsets

    cdef char* copy_line(self, char* out, const char* line, const char* end) noexcept nogil:
        if not self.is_json and self.width:
            if <size_t>(end - line) == self.width:  # Readers pass over a line of bare delimiters.
                out = copy(out, b'""', 2)
            line += 1
        return copy(out, line, end - line)


cdef inline char* copy(char* out, const char* text, size_t size) noexcept nogil:
    return <char*>memcpy(out, text, size) + size


def is_plain(text):
    """Whether a `TextColumn` is only ASCII that no CSV reader or spreadsheet acts on."""
    cdef cnp.ndarray used = np.ascontiguousarray(text.data[text.offsets[0]:text.offsets[len(text)]])
    cdef const int8_t* data = <int8_t*>used.data
    cdef size_t size = used.nbytes, start = 0, i
    cdef uint8_t has_other = False
    cdef int8_t byte
    with nogil:
        while start < size and not has_other:
            for i in range(start, min(start + 1024, size)):  # Bytes past ASCII are negative.
                byte = data[i]
                has_other |= (byte < c"-") | (byte == c";") | (byte == c"=") | (byte == c"|")
            start += 1024
    return not has_other


def rows_starting_with(text, bytes first_bytes not None):
    """Return the rows of a `TextColumn` that begin with any of these bytes."""
    cdef const uint8_t[:] data = text.data
    cdef const int64_t[:] offsets = text.offsets
    cdef uint8_t[256] is_wanted
    cdef vector[Py_ssize_t] rows
    cdef Py_ssize_t row
    cdef uint8_t byte
    memset(is_wanted, 0, 256)
    for byte in first_bytes:
        is_wanted[byte] = True
    with nogil:
        for row in range(offsets.shape[0] - 1):
            if 0 <= offsets[row] < data.shape[0] and is_wanted[data[offsets[row]]]:
                if offsets[row + 1] > offsets[row]:
                    rows.push_back(row)
    return rows
