"""The loop that makes Python objects of JSON texts."""

from libc.stdint cimport int64_t, uint8_t

cdef enum:
    LONG_DIGITS = 19  # of -9223372036854775809, the shortest integer that 64 bits cannot hold


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c"0") < 10


cdef bint may_hold_huge_integer(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Only one byte in LONG_DIGITS is looked at, since a long run of digits must cover one."""
    cdef Py_ssize_t at = LONG_DIGITS - 1, start, end
    cdef uint8_t before
    while at < size:
        if is_digit(text[at]):
            start, end = at, at
            while start and is_digit(text[start - 1]):
                start -= 1
            while end < size and is_digit(text[end]):
                end += 1
            before = text[start - 1] if start else 0
            if before != c"." and end - start + (before == c"-") > LONG_DIGITS:
                return True
            at = end
        at += LONG_DIGITS
    return False


cdef class LoadedRows:
    """The values of some spans, each made anew when it is asked for.

    `load_exactly` takes the texts that `load` may round or refuses.
    """

    cdef const uint8_t[::1] data
    cdef const int64_t[::1] offsets
    cdef object load, load_exactly

    def __init__(self, data, offsets, load, load_exactly):
        self.data, self.offsets, self.load, self.load_exactly = data, offsets, load, load_exactly

    def __len__(self):
        return self.offsets.shape[0] - 1

    def __getitem__(self, Py_ssize_t row):
        if not 0 <= row < self.offsets.shape[0] - 1:
            raise IndexError(f"there is no row {row}")
        cdef int64_t start = self.offsets[row], end = self.offsets[row + 1]
        if not 0 <= start < end <= self.data.shape[0]:
            raise ValueError("the offsets of the values are out of order")
        text = (<const char*>&self.data[start])[:end - start]
        if not may_hold_huge_integer(&self.data[start], end - start):
            try:
                return self.load(text)
            except ValueError:
                pass
        return self.load_exactly(text)
