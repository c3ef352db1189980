"""Flat UTF-8, which is strings end to end with their offsets, from Arrow's views and integers."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from feedline.schema._rows cimport as_int64, new_int64

import numpy as np

cnp.import_array()

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t word) noexcept nogil

cdef enum:
    WHOLE_COPY = 32  # Copying so many bytes is quicker than copying a varying number.
    MOST_DIGITS = 20  # of a 64-bit integer, with its sign

cdef struct Buffer:
    const char* data
    size_t size

# Arrow's view of a string. One of up to 12 bytes lies in the place of the last three fields.
cdef struct View:
    uint32_t size
    uint32_t prefix
    uint32_t buffer
    uint32_t start


def flatten_views(list buffers, Py_ssize_t first, Py_ssize_t count):
    """The bytes and offsets of strings in the `buffers()` of Arrow's views. A null is empty."""
    cdef list arrays = [np.frombuffer(buffer or b"", np.uint8) for buffer in buffers]
    cdef cnp.ndarray validity = arrays[0], packed = arrays[1], array
    if min(first, count) < 0 or count and (
        len(packed) // 16 < first + count or 0 < 8 * len(validity) < first + count
    ):
        raise ValueError("the views of the text are cut short")
    cdef vector[Buffer] held
    for array in arrays[1:]:
        held.push_back(Buffer(array.data, len(array)))
    cdef const uint8_t* valid = <uint8_t*>validity.data if len(validity) else NULL
    cdef const char* views = packed.data
    cdef cnp.ndarray offsets = new_int64(count + 1)
    cdef int64_t* ends = <int64_t*>offsets.data
    cdef Py_ssize_t total = 0, i
    cdef uint32_t size
    with nogil:
        ends[0] = 0
        for i in range(first, first + count):
            memcpy(&size, views + 16 * i, 4)
            total += size * (valid[i >> 3] >> (i & 7) & 1) if valid else size
            ends[i - first + 1] = total
    cdef cnp.ndarray data = np.empty(total + WHOLE_COPY, np.uint8)
    with nogil:
        copy_views(held.data(), held.size(), first, count, ends, data.data)
    return data[:total], offsets


cdef int copy_views(
    const Buffer* held, size_t buffers, size_t first, size_t count, const int64_t* ends, char* flat
) except -1 nogil:
    """`held[0]` has the views. Short and long strings take no different branch here."""
    cdef size_t size, is_long, place, start, i
    cdef const char* views = held[0].data + 16 * first
    cdef View view
    for i in range(count):
        memcpy(&view, views + 16 * i, 16)
        size = ends[i + 1] - ends[i]
        is_long = size > 12
        place = (<size_t>view.buffer + 1) & -is_long
        start = view.start & -is_long | (16 * (first + i) + 4) & (is_long - 1)
        if place >= buffers or start + size > held[place].size:
            raise ValueError("a view of the text points outside its buffers")
        if size <= WHOLE_COPY and start + WHOLE_COPY <= held[place].size:
            memcpy(flat + ends[i], held[place].data + start, WHOLE_COPY)
        else:
            memcpy(flat + ends[i], held[place].data + start, size)
    return 0


cdef inline uint64_t eight_digits(uint64_t number) noexcept nogil:
    """One decimal digit in each byte, the first in the lowest. Each step halves all parts."""
    cdef uint64_t parts = number // 10000 | number % 10000 << 32
    cdef uint64_t highs = parts * 10486 >> 20 & 0x7F0000007FULL
    parts = highs | (parts - 100 * highs) << 16
    highs = parts * 103 >> 10 & 0x000F000F000F000FULL
    return highs | (parts - 10 * highs) << 8


def flatten_integers(cnp.ndarray integers):
    """The decimal digits of integers end to end, and the offset of each.

    Digits come from the last to the first, so the buffer is filled from its end.
    """
    cdef cnp.ndarray numbers = as_int64(integers.reshape(-1))
    cdef bint is_signed = cnp.PyArray_ISSIGNED(integers)
    cdef Py_ssize_t count = numbers.shape[0], at = MOST_DIGITS * count + 8, i
    cdef cnp.ndarray data = np.empty(at, np.uint8), offsets = new_int64(count + 1)
    cdef const int64_t* values = <int64_t*>numbers.data
    cdef int64_t* starts = <int64_t*>offsets.data
    cdef char* out = data.data
    cdef uint64_t rest, digits, letters
    cdef bint is_negative
    with nogil:
        starts[count] = at
        for i in range(count - 1, -1, -1):
            is_negative = is_signed and values[i] < 0
            rest = 0 - <uint64_t>values[i] if is_negative else <uint64_t>values[i]
            while True:
                digits, rest = eight_digits(rest % 100000000ULL), rest // 100000000ULL
                letters, at = digits | 0x3030303030303030ULL, at - 8
                memcpy(out + at, &letters, 8)
                if not rest:
                    break
            at += lowest_bit(digits | 1ULL << 56) >> 3  # the leading zeros
            out[at - 1] = c"-"
            at -= is_negative
            starts[i] = at
        for i in range(count + 1):
            starts[i] -= at
    return data[at:], offsets
