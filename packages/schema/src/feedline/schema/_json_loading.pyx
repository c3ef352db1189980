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


def load_spans(const uint8_t[::1] data, const int64_t[::1] offsets, load, load_exactly):
    """Return each span's value. `load_exactly` takes those that `load` may round or refuses."""
    cdef const uint8_t* base = &data[0] if data.shape[0] else <const uint8_t*>b""
    cdef Py_ssize_t row, start, size
    cdef list values = []
    for row in range(offsets.shape[0] - 1):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        if not 0 <= start <= offsets[row + 1] <= data.shape[0]:
            raise ValueError("the offsets of the values are out of order")
        text = (<const char*>base + start)[:size]
        try:
            value = (load_exactly if may_hold_huge_integer(base + start, size) else load)(text)
        except ValueError:
            value = load_exactly(text)
        values.append(value)
    return values
