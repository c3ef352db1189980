"""The loops of splits: rank and select on a bitmap, and sorting rows.

For a bitmap, `before` has the number of set bits before each block of words.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

cdef extern from *:
    int popcount "__builtin_popcountll"(uint64_t word) noexcept nogil
    int lowest_bit "__builtin_ctzll"(uint64_t word) noexcept nogil

cdef enum:
    BLOCK = 4
    NEAR = 16  # So many set bits are quicker to step over than to search past.

BLOCK_WORDS = BLOCK

ctypedef fused row_number:
    int32_t
    int64_t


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
    cdef Py_ssize_t blocks = before.shape[0] - 1, count = positions.shape[0], at = 0, i = 0, stop
    cdef int64_t position, previous = -NEAR - 1, skipped
    cdef uint64_t word = 0
    result = np.empty(count, np.int64)
    cdef int64_t[::1] out = result
    with nogil:
        while i < count:
            position, stop = positions[i], i + 1
            while stop < count and positions[stop] == positions[stop - 1] + 1:
                stop += 1
            if position < 0 or not position <= positions[stop - 1] < before[blocks]:
                raise IndexError(f"position {position} begins a run outside {before[blocks]} rows")
            skipped = position - previous - 1
            if not 0 <= skipped <= NEAR or (skipped and popcount(word) <= skipped):
                at = block_of(&before[0], blocks, position)
                skipped, at = position - before[at], at * BLOCK
                while popcount(words[at]) <= skipped:
                    skipped -= popcount(words[at])
                    at += 1
                word = words[at]
            for _ in range(skipped):
                word &= word - 1
            # Each position of the run takes the next set bit. `word` has those that are left.
            while i < stop:
                while not word:
                    at += 1
                    word = words[at]
                out[i] = 64 * at + lowest_bit(word)
                word &= word - 1
                i += 1
            previous = positions[stop - 1]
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


def place_rows(const int64_t[::1] groups, int64_t first, int64_t[::1] free, row_number[::1] rows):
    """Write each row from `first` on into the next `free` place of its group in `rows`."""
    cdef Py_ssize_t i
    cdef int64_t group
    with nogil:
        for i in range(groups.shape[0]):
            group = groups[i]
            if not (0 <= group < free.shape[0] and 0 <= free[group] < rows.shape[0]):
                raise IndexError(f"there is no place for a row of group {group}")
            rows[free[group]] = first + i
            free[group] += 1
