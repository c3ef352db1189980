"""Rank and select on a bitmap. `before` has the number of set bits before each block of words."""

from libc.stdint cimport int64_t, uint64_t

import numpy as np

cdef extern from *:
    int popcount "__builtin_popcountll"(uint64_t word) noexcept nogil
    int lowest_bit "__builtin_ctzll"(uint64_t word) noexcept nogil

cdef enum:
    BLOCK = 4
    NEAR = 16  # So many set bits are quicker to step over than to search past.

BLOCK_WORDS = BLOCK


cdef inline Py_ssize_t block_of(
    const int64_t* before, Py_ssize_t blocks, int64_t position
) noexcept nogil:
    cdef Py_ssize_t low = 0, half
    while blocks > 1:
        half = blocks >> 1
        low += half if before[low + half] <= position else 0
        blocks -= half
    return low


def select(const uint64_t[::1] words, const int64_t[::1] before, const int64_t[::1] positions):
    """Return the place of each set bit, where `positions` count only the set bits."""
    cdef Py_ssize_t blocks = before.shape[0] - 1, at = 0, i
    cdef int64_t position, previous = -NEAR - 1, skipped
    cdef uint64_t word = 0
    result = np.empty(positions.shape[0], np.int64)
    cdef int64_t[::1] out = result
    with nogil:
        for i in range(positions.shape[0]):
            position = positions[i]
            if not 0 <= position < before[blocks]:
                raise IndexError(f"position {position} is outside {before[blocks]} rows")
            skipped = position - previous
            if not 0 <= skipped <= NEAR or (skipped > 1 and popcount(word) <= skipped):
                at = block_of(&before[0], blocks, position)
                skipped, at = position - before[at], at * BLOCK
                while popcount(words[at]) <= skipped:
                    skipped -= popcount(words[at])
                    at += 1
                word = words[at]
            for _ in range(skipped):
                word &= word - 1
            while not word:
                at += 1
                word = words[at]
            out[i], previous = 64 * at + lowest_bit(word), position
    return result


def rank(const uint64_t[::1] words, const int64_t[::1] before, const int64_t[::1] places):
    """Return the number of set bits before each place. The last bit must not be set."""
    cdef Py_ssize_t i, at, last
    cdef uint64_t place
    result = np.empty(places.shape[0], np.int64)
    cdef int64_t[::1] out = result
    with nogil:
        for i in range(places.shape[0]):
            place = min(<uint64_t>places[i], <uint64_t>(64 * words.shape[0] - 1))
            last = place // 64
            out[i] = before[last // BLOCK] + popcount(words[last] & ((1ULL << place % 64) - 1))
            for at in range(last - last % BLOCK, last):
                out[i] += popcount(words[at])
    return result
