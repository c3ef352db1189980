from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libcpp.string cimport string
from libcpp.vector cimport vector

from feedline.parse._cells cimport Cells, Problem


cdef class Words:
    cdef vector[string] words
    cdef vector[int32_t] slots

    cdef int32_t find(self, const uint8_t* text, const uint8_t* end) noexcept nogil


cdef class Gaps:
    cdef Words words
    cdef bint usual_words
    cdef vector[double] numbers

    cdef bint match(self, const uint8_t* text, const uint8_t* end) noexcept nogil
    cdef bint match_value(self, double value) noexcept nogil


# The bytes of a text column so far. They come from `rows_done` of `rows` rows, which have
# `input_bytes` in all.
cdef struct TextBytes:
    char* data
    size_t size, capacity
    size_t rows_done, rows, input_bytes

# Where a converter writes: one value per cell, side by side, and a Problem per bad cell.
# For text, the value is where the cell ends in `text`.
cdef struct Target:
    char* values
    uint8_t* problems
    TextBytes* text


cdef class Converter:
    cdef readonly object dtype
    cdef readonly bint reads_text, writes_text
    cdef size_t itemsize
    cdef Gaps gaps
    cdef bint has_default
    cdef uint64_t default_bits

    cdef bint convert(self, Cells cells, Target target) noexcept nogil
    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil
    cdef Problem fill_gap(self, char* out) noexcept nogil
