"""Keys: a column of them as hashes and tables read it, and one of them in two numbers."""

cimport numpy as cnp
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from feedline.schema._rows cimport as_int64

cdef extern from * nogil:
    """
    static const long long ONES_THEN_ZEROS[] = {-1, -1, 0, 0};
    """
    const long long* ONES_THEN_ZEROS
    ctypedef unsigned long long uint128 "unsigned __int128"

cdef enum:
    LONG = 16  # A shorter key is compared as two numbers.

# A short key is its bytes, then zeros, and its size in the last byte. A long key is its hash, then
# its size with `LONG` in the last byte.
cdef struct Key:
    uint64_t low
    uint64_t high

# Key `i` is the bytes from `offsets[i]` to `offsets[i + 1]`. Without offsets, each has 8 bytes.
cdef struct Keys:
    const char* data
    const char* limit
    const int64_t* offsets
    Py_ssize_t rows


cdef inline Keys keys_in(keys, list owners) except *:
    """Read an int64 array, or a tuple of bytes and offsets. `owners` keeps their memory alive."""
    cdef cnp.ndarray data, offsets
    if not isinstance(keys, tuple):
        data = as_int64(keys)
        owners.append(data)
        return Keys(data.data, data.data + 8 * len(data), NULL, len(data))
    data = cnp.PyArray_FROMANY(keys[0], cnp.NPY_UINT8, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)
    offsets = as_int64(keys[1])
    owners += [data, offsets]
    cdef const int64_t* bounds = <int64_t*>offsets.data
    cdef Py_ssize_t rows = len(offsets) - 1
    if rows < 0 or not are_in_order(bounds, rows, len(data)):
        raise ValueError("the offsets of the text are out of order")
    return Keys(data.data, data.data + len(data), bounds, rows)


cdef inline bint are_in_order(const int64_t* offsets, Py_ssize_t rows, int64_t size) noexcept nogil:
    """It collects sign bits, since x86-64's basic vectors cannot compare such wide integers."""
    cdef int64_t signs = offsets[0]
    cdef Py_ssize_t i
    for i in range(rows):
        signs |= offsets[i + 1] | <int64_t>(<size_t>offsets[i + 1] - <size_t>offsets[i])
    return signs >= 0 and offsets[rows] <= size


cdef inline uint64_t hash_of(const Key* key, Key salt) noexcept nogil:
    cdef uint64_t a = key.low ^ salt.low, b = key.high ^ salt.high
    cdef uint64_t folded = a * b ^ <uint64_t>(<uint128>a * b >> 64)
    # Without a second round, one salt in a hundred would crowd evenly spaced integers together.
    cdef uint64_t spread = folded * 0x9E3779B97F4A7C15ULL
    return spread >> 32 | spread << 32


cdef inline Key key_of(const char* data, uint64_t size, const char* limit, Key salt) noexcept nogil:
    """Memory may be read up to `limit`."""
    cdef Key part, mask
    cdef uint64_t start = 0, state = 0
    if size >= LONG:
        while start < size:
            memcpy(&part, data + min(start, size - LONG), LONG)
            part.high ^= state
            state = hash_of(&part, salt)
            start += LONG
        return Key(state, <uint64_t>LONG << 56 | size)
    cdef char[LONG] padded
    if limit - data < LONG:
        memcpy(padded, data, size)
        data = padded
    memcpy(&part, data, LONG)
    memcpy(&mask, <const uint8_t*>ONES_THEN_ZEROS + LONG - size, LONG)
    return Key(part.low & mask.low, part.high & mask.high | size << 56)


cdef inline uint64_t as_index(const Key* key) noexcept nogil:
    """The key as an unsigned integer, or the largest one if it has another size."""
    return key.low if key.high == <uint64_t>8 << 56 else UINT64_MAX
