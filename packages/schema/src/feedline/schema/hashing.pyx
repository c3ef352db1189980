"""XXH64 with seed 0, for the buckets of `Hashed` and for checksums. The results never change."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int16_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"

cdef extern from *:
    """
    #define PRIME1 0x9E3779B185EBCA87ULL
    #define PRIME2 0xC2B2AE3D27D4EB4FULL
    #define PRIME3 0x165667B19E3779F9ULL
    #define PRIME4 0x85EBCA77C2B2AE63ULL
    #define PRIME5 0x27D4EB2F165667C5ULL
    """
    const uint64_t PRIME1, PRIME2, PRIME3, PRIME4, PRIME5

cdef enum:
    ROWS_AT_ONCE = 1024
    SIZE_CLASSES = 64

ctypedef fused offset_t:
    uint32_t
    int64_t


cdef inline uint64_t rotate(uint64_t value, int bits) noexcept nogil:
    return (value << bits) | (value >> (64 - bits))


cdef inline uint64_t absorb(uint64_t lane, const uint8_t* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, 8)
    return rotate(lane + word * PRIME2, 31) * PRIME1


cdef uint64_t hash_stripes(const uint8_t* data, size_t stripes) noexcept nogil:
    cdef uint64_t[4] lanes = [PRIME1 + PRIME2, PRIME2, 0, 0 - PRIME1]
    cdef size_t stripe, i
    for stripe in range(stripes):
        for i in range(4):
            lanes[i] = absorb(lanes[i], data + 32 * stripe + 8 * i)
    cdef uint64_t state = (
        rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18)
    )
    for i in range(4):
        state = (state ^ absorb(0, <const uint8_t*>&lanes[i])) * PRIME1 + PRIME4
    return state


cdef inline uint64_t absorb_word(uint64_t state, const uint8_t* data) noexcept nogil:
    return rotate(state ^ absorb(0, data), 27) * PRIME1 + PRIME4


cdef inline uint64_t xxh64(const uint8_t* data, size_t size) noexcept nogil:
    cdef const uint8_t* end = data + size
    cdef uint64_t state = PRIME5
    cdef uint32_t half
    if size >= 32:
        state = hash_stripes(data, size // 32)
        data += size & ~<size_t>31
    state += size
    while end - data >= 8:
        state = absorb_word(state, data)
        data += 8
    if end - data >= 4:
        memcpy(&half, data, 4)
        state = rotate(state ^ (half * PRIME1), 23) * PRIME2 + PRIME3
        data += 4
    while data < end:
        state = rotate(state ^ (data[0] * PRIME5), 11) * PRIME1
        data += 1
    state = (state ^ (state >> 33)) * PRIME2
    state = (state ^ (state >> 29)) * PRIME3
    return state ^ (state >> 32)


cdef inline int64_t bucket_of(const uint8_t* data, size_t size, uint64_t buckets) noexcept nogil:
    return <int64_t>((<uint128>xxh64(data, size) * buckets) >> 64)


cdef inline void write_few_buckets(
    const uint8_t* text, const offset_t* starts, const offset_t* ends, Py_ssize_t count,
    uint64_t buckets, int64_t* out,
) noexcept nogil:
    """The hash branches on a string's size, so strings of like sizes are hashed together."""
    cdef offset_t size = ends[0] - starts[0], differences = 0
    cdef int16_t[SIZE_CLASSES] latest
    cdef int16_t[ROWS_AT_ONCE] earlier  # for each row, the one before it in its class, or -1
    cdef Py_ssize_t kind, i
    for i in range(count):
        differences |= (ends[i] - starts[i]) ^ size
    if not differences:
        for i in range(count):
            out[i] = bucket_of(text + starts[i], size, buckets)
        return
    for kind in range(SIZE_CLASSES):
        latest[kind] = -1
    for i in range(count):
        size = ends[i] - starts[i]
        kind = size & 31 | (size >= 32) << 5
        earlier[i], latest[kind] = latest[kind], i
    for kind in range(SIZE_CLASSES):
        i = latest[kind]
        while i >= 0:
            out[i] = bucket_of(text + starts[i], ends[i] - starts[i], buckets)
            i = earlier[i]


cdef inline void write_buckets(
    const uint8_t* text, const offset_t* starts, const offset_t* ends, Py_ssize_t count,
    uint64_t buckets, int64_t* out,
) noexcept nogil:
    cdef Py_ssize_t first = 0, few
    while first < count:
        few = min(count - first, <Py_ssize_t>ROWS_AT_ONCE)
        write_few_buckets(text, starts + first, ends + first, few, buckets, out + first)
        first += few


cdef void hash_cells(
    const uint8_t* text, const uint32_t* starts, const uint32_t* ends, size_t count,
    uint64_t buckets, int64_t* out,
) noexcept nogil:
    write_buckets(text, starts, ends, count, buckets, out)


# Parsers in other packages call this through the capsule, so the hash is written once.
HASH_CELLS = PyCapsule_New(<void*>hash_cells, "feedline.schema.hash_cells.v1", NULL)


def hash_spans(const uint8_t[::1] data, const int64_t[::1] offsets, uint64_t buckets):
    """The bucket of each byte string `data[offsets[i]:offsets[i + 1]]`."""
    cdef Py_ssize_t count = offsets.shape[0] - 1, i
    cdef const uint8_t* base = &data[0] if data.shape[0] else <const uint8_t*>b""
    cdef int falls = 0
    for i in range(count):
        falls |= offsets[i + 1] < offsets[i]
    if count > 0 and (falls or offsets[0] < 0 or offsets[count] > data.shape[0]):
        raise ValueError("the offsets of the strings are out of order")
    result = np.empty(count, np.int64)
    cdef int64_t[::1] out = result
    if count:
        with nogil:
            write_buckets(base, &offsets[0], &offsets[1], count, buckets, &out[0])
    return result


def hash_blocks(const uint8_t[::1] data, Py_ssize_t block_size, const int64_t[::1] numbers):
    """The hash of each of the blocks `numbers` of `data`, whose last block may be short."""
    if block_size < 1:
        raise ValueError(f"block_size must be at least 1, got {block_size}")
    cdef Py_ssize_t size = data.shape[0], start, i
    cdef Py_ssize_t blocks = (size - 1) // block_size + 1 if size else 0
    for i in range(numbers.shape[0]):
        if not 0 <= numbers[i] < blocks:
            raise IndexError(f"block {numbers[i]} is outside {blocks} blocks")
    result = np.empty(numbers.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    with nogil:
        for i in range(numbers.shape[0]):
            start = numbers[i] * block_size
            out[i] = xxh64(&data[start], min(block_size, size - start))
    return result
