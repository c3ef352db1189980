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


# Where a converter writes: one value per cell, side by side, and a Problem per bad cell.
cdef struct Target:
    char* values
    uint8_t* problems
    void* dtype


cdef class Converter:
    cdef readonly object dtype
    cdef readonly bint reads_text
    cdef size_t itemsize
    cdef Gaps gaps
    cdef bint has_default
    cdef uint64_t default_bits

    cdef bint convert(self, Cells cells, Target target) noexcept nogil
    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil
    cdef Problem fill_gap(self, char* out) noexcept nogil
