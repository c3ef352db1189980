"""Finding the pieces that some positions of `shuffle(chunks=)` read. lanes.py has the terms."""

from libc.stdint cimport int64_t

import numpy as np


def locate(
    const int64_t[::1] positions, int64_t lanes, const int64_t[::1] lane_starts,
    const int64_t[::1] cuts,
):
    """Return the pieces that are read, and the last turn of each; and for each position, the place
    of its piece among those, and its turn.

    A piece is listed anew each time that its lane comes to it, so only once for rising positions.
    """
    cdef Py_ssize_t count = len(positions), used = 0, i
    results = [np.empty(count, np.int64) for _ in range(4)]
    cdef int64_t[::1] pieces = results[0], last_turns = results[1]
    cdef int64_t[::1] which = results[2], turns = results[3]
    cdef int64_t[::1] current = np.full(len(lane_starts), -1, np.int64)
    cdef int64_t total = cuts[len(cuts) - 1], lane, step, place, own
    with nogil:
        for i in range(count):
            if not 0 <= positions[i] < total:
                with gil:
                    raise IndexError(f"position {positions[i]} is outside {total} rows")
            step = positions[i] // lanes
            lane = positions[i] - step * lanes
            place, own = lane_starts[lane] + step, current[lane]
            if own < 0 or not cuts[pieces[own]] <= place < cuts[pieces[own] + 1]:
                own = current[lane] = used
                pieces[own] = piece_at(cuts, place)
                used += 1
            which[i] = own
            turns[i] = last_turns[own] = place - cuts[pieces[own]]
    return results[0][:used], results[1][:used], results[2], results[3]


cdef int64_t piece_at(const int64_t[::1] cuts, int64_t place) noexcept nogil:
    cdef int64_t low = 0, high = len(cuts) - 1, middle
    while high - low > 1:
        middle = (low + high) // 2
        if cuts[middle] <= place:
            low = middle
        else:
            high = middle
    return low
