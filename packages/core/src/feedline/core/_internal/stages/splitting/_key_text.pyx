"""The text that a key is hashed as. Strings are bytes and offsets, as in a `TextColumn`."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    MOST_DIGITS = 20  # with the sign


def decimals(const uint64_t[::1] numbers, bint is_signed):
    """Return the digits of each number. If `is_signed`, their bits are those of int64."""
    cdef Py_ssize_t count = numbers.shape[0], i
    data, offsets = np.empty(MOST_DIGITS * count, np.uint8), np.empty(count + 1, np.int64)
    cdef uint8_t[::1] out = data
    cdef int64_t[::1] starts = offsets
    cdef int64_t at = MOST_DIGITS * count
    cdef uint64_t number
    cdef bint is_negative
    with nogil:
        # Digits come from the last to the first, so the buffer is filled from its end.
        starts[count] = at
        for i in range(count - 1, -1, -1):
            is_negative = is_signed and <int64_t>numbers[i] < 0
            number = 0 - numbers[i] if is_negative else numbers[i]
            while number or at == starts[i + 1]:
                at -= 1
                out[at], number = c"0" + number % 10, number // 10
            if is_negative:
                at -= 1
                out[at] = c"-"
            starts[i] = at
    return data, offsets


def prefixed(bytes prefix, list columns):
    """Return for each row `prefix`, and then a zero byte and the string of each column."""
    cdef const uint8_t* head = prefix
    cdef Py_ssize_t head_size = len(prefix), i
    cdef const uint8_t[::1] text
    cdef const int64_t[::1] bounds
    sizes = sum([np.diff(own) + 1 for _, own in columns], head_size)
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    data = np.zeros(offsets[len(sizes)], np.uint8)
    cdef uint8_t[::1] out = data
    cdef int64_t[::1] free = offsets[:len(sizes)].copy()
    with nogil:
        for i in range(free.shape[0]):
            if not 0 <= free[i] <= out.shape[0] - head_size:
                raise ValueError("the offsets of the text are out of order")
            memcpy(&out[free[i]], head, head_size)
            free[i] += head_size
    for text, bounds in columns:
        with nogil:
            for i in range(free.shape[0]):
                if not 0 <= bounds[i] <= bounds[i + 1] <= text.shape[0]:
                    raise ValueError("the offsets of the text are out of order")
            for i in range(free.shape[0]):
                if bounds[i] < bounds[i + 1]:
                    memcpy(&out[free[i] + 1], &text[bounds[i]], bounds[i + 1] - bounds[i])
                free[i] += 1 + bounds[i + 1] - bounds[i]
    return data, offsets
