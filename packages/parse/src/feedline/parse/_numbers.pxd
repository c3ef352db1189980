from libc.stdint cimport uint8_t
from libcpp.string cimport string

from feedline.parse._decimal cimport Decimal, is_digit


cdef enum:
    SCRATCH_BYTES = 128


cdef class Marks:
    cdef uint8_t decimal
    cdef string thousands
    cdef bint doubts_points

    cdef void read(
        self, const uint8_t* text, const uint8_t* end, uint8_t* scratch, Decimal* number
    ) noexcept nogil


cdef inline bint could_be_grouped(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """Whether a number, without its sign, is one such as 1.234 or 123.456."""
    return (
        5 <= end - text <= 7 and (end - 4)[0] == c"." and text[0] != c"0"
        and is_digit((end - 3)[0]) and is_digit((end - 2)[0])
    )
