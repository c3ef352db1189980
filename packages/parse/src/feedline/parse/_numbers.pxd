from libc.stdint cimport uint8_t
from libcpp.string cimport string

from feedline.parse._decimal cimport Decimal


cdef enum:
    SCRATCH_BYTES = 128


cdef class Marks:
    cdef uint8_t decimal
    cdef string thousands

    cdef void read(
        self, const uint8_t* text, const uint8_t* end, uint8_t* scratch, Decimal* number
    ) noexcept nogil
