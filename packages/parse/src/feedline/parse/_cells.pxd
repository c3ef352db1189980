from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from feedline.parse._scan cimport Syntax
from feedline.parse.simd cimport BATCH_CELLS


cpdef enum Problem:
    """What is wrong with a row or a cell."""
    NONE
    FIELD_COUNT
    AFTER_QUOTE
    WRONG_TYPE
    GAP
    OUT_OF_RANGE
    INEXACT
    LEADING_ZERO
    NOT_UTF8
    NO_MEMORY
    MERGED_LINES  # quotes join lines that would each be a row without them
    GROUPED  # a number such as 1.234, whose point may separate thousands
    MIXED_ZONES

# Cell i is text[starts[i]:ends[i]], with its quoting removed. All three arrays are padded.
# Pass it by reference: a copy waits for the stores that filled it, and for all stores before them.
cdef struct Cells:
    const uint8_t* text
    const uint32_t* starts
    const uint32_t* ends
    size_t count
    bint is_utf8  # true only if all cells are known to be


cdef class Rows:
    cdef list views
    cdef vector[const uint8_t*] addresses
    cdef vector[uint32_t] sizes


cdef class Tile:
    cdef Rows rows
    cdef Syntax syntax
    cdef size_t width, filled_width
    cdef size_t first, count, prefetched
    cdef bint quoted, check_utf8, is_utf8, doubts_quotes
    cdef uint8_t* text
    cdef Cells cells  # those that `by_row` or `by_column` chose last
    cdef vector[uint8_t] buffer, problems
    cdef vector[uint64_t] masks
    cdef vector[uint32_t] row_starts, row_bounds, bounds, line_ends, marks, starts, ends

    cdef int advance(self) except -1 nogil
    cdef size_t copy_rows(self) except 0 nogil
    cdef int split_rows(self, size_t separators) except -1 nogil
    cdef void check_strays(self, size_t count) noexcept nogil
    cdef void check_merged_lines(self) noexcept nogil
    cdef void undouble_quotes(self, size_t count) noexcept nogil
    cdef void prefetch(self, size_t rows) noexcept nogil
    cdef void by_row(
        self, const int32_t* fields, size_t columns, size_t first, size_t stop
    ) noexcept nogil
    cdef void by_column(self, const int32_t* fields, size_t columns) noexcept nogil
    cdef void finish(self, size_t count) noexcept nogil
    cdef bint copy_problems(self, uint8_t* of_all_rows) noexcept nogil


cdef inline size_t columns_per_batch(size_t rows) noexcept nogil:
    """As many as fit. `by_column` takes bounds in fours, and needs one more than it has columns."""
    cdef size_t most = BATCH_CELLS // rows
    return most if most < 3 else most - (most + 1) % 4


cdef inline void strip(const uint8_t** start, const uint8_t** end) noexcept nogil:
    while start[0] < end[0] and start[0][0] in b" \t":
        start[0] += 1
    while start[0] < end[0] and (end[0] - 1)[0] in b" \t":
        end[0] -= 1
