from libc.stdint cimport int64_t, uint8_t


cdef struct Moment:
    bint valid
    bint zoned
    int64_t seconds  # since 1970, in UTC if `zoned`
    int64_t nanoseconds

cdef Moment read_iso(const uint8_t* text, const uint8_t* end) noexcept nogil
