"""Keyed randomness: every draw is a function of a key and a position, with no generator state.

Stored states depend on these exact results, so they never change.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

import numpy as np

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"
    int __builtin_clzll(uint64_t value) noexcept nogil

cdef extern from "feistel.h":
    enum:
        FEISTEL_ROUNDS
        FEISTEL_TILE
    ctypedef struct Feistel:
        uint32_t keys[FEISTEL_ROUNDS]
        uint32_t high_size
        uint32_t low_bits
    ctypedef void (*FeistelTile)(Feistel network, uint64_t* values, int count) noexcept nogil
    FeistelTile feistel_for_this_cpu()

cdef FeistelTile encrypt = feistel_for_this_cpu()


cdef inline uint64_t draw(uint64_t key, uint64_t position) noexcept nogil:
    """Output number `position` of SplitMix64 started from `key`."""
    cdef uint64_t x = key + (position + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline int64_t draw_below(uint64_t key, uint64_t position, uint64_t bound) noexcept nogil:
    return <int64_t>((<uint128>draw(key, position) * bound) >> 64)


cdef Feistel network_for(uint64_t n, uint64_t key) noexcept nogil:
    cdef Feistel network
    cdef int i
    network.low_bits = (65 - __builtin_clzll((n - 1) | 1)) // 2
    network.high_size = ((n - 1) >> network.low_bits) + 1
    for i in range(FEISTEL_ROUNDS):
        network.keys[i] = draw(key, i) >> 32
    return network


cdef void permute_tile(Feistel network, uint64_t n, uint64_t* values, int count) noexcept nogil:
    cdef uint64_t outside = 0
    cdef int i
    encrypt(network, values, count)
    for i in range(count):
        outside |= n - 1 - values[i]
    if outside >> 63:
        # Following a value's cycle back into range keeps the map a bijection.
        for i in range(count):
            while values[i] >= n:
                encrypt(network, values + i, 1)


def permute(int64_t[::1] indices, int64_t n, uint64_t key):
    """Replace each index, which must be below `n`, by its image under the keyed permutation."""
    cdef Py_ssize_t start = 0, count = indices.shape[0]
    cdef Feistel network = network_for(n, key)
    while start < count:
        permute_tile(network, n, <uint64_t*>&indices[start], min(FEISTEL_TILE, count - start))
        start += FEISTEL_TILE


def permute_each(
    int64_t[::1] indices, const int64_t[::1] sizes, const int64_t[::1] groups, uint64_t key
):
    """As `permute`, where index `i` lies in its own group of `sizes[i]` with its own key."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(indices.shape[0]):
            permute_tile(
                network_for(sizes[i], draw(key, groups[i])), sizes[i], <uint64_t*>&indices[i], 1
            )


def shuffled_range(Py_ssize_t n, uint64_t key):
    """A Fisher-Yates shuffle of `range(n)`."""
    result = np.arange(n, dtype=np.int64)
    cdef int64_t[::1] order = result
    cdef Py_ssize_t i, other
    with nogil:
        for i in range(1, n):
            other = draw_below(key, i, i + 1)
            order[i], order[other] = order[other], order[i]
    return result


def integers(const int64_t[::1] positions, uint64_t bound, uint64_t key):
    """For each position, a uniform integer below `bound`."""
    result = np.empty(positions.shape[0], np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i
    for i in range(positions.shape[0]):
        out[i] = draw_below(key, positions[i], bound)
    return result


def swap_through(
    int64_t[::1] buffer, int64_t first_item, Py_ssize_t count, int64_t step, uint64_t key
):
    """Run `count` steps of a shuffle buffer from `step` on, and return the items that leave.

    Each step empties a random slot and fills it with the next item, counted from `first_item`.
    """
    result = np.empty(count, np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i, slot
    with nogil:
        for i in range(count):
            slot = draw_below(key, step + i, buffer.shape[0])
            out[i], buffer[slot] = buffer[slot], first_item + i
    return result
