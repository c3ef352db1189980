"""The draws of a mix as each lane sees them. lane_mix.py has the terms."""

from libc.stdint cimport int64_t

import numpy as np

# It has no divisor in common with the length of a round, and spreads the lanes evenly over one.
cdef enum:
    LANE_SHIFT = 159


def rotated_draws(
    const int64_t[::1] positions, int64_t lanes, const int64_t[::1] which,
    const int64_t[::1] groups, int64_t datasets, int64_t round_size,
):
    """Return the dataset and the group of each position. A lane takes a dataset's groups in order.

    Draw `i` takes `groups[i]` of dataset `which[i]`. Positions count from the first draw's rows.
    """
    results = [np.empty(len(positions), np.int64) for _ in range(2)]
    cdef int64_t[::1] drawn = results[0], taken = results[1]
    # How often each dataset has been drawn before each place in the current round.
    cdef int64_t[:, ::1] before = np.zeros((round_size + 1, datasets), np.int64)
    cdef int64_t i, step, start = 0, size = 0, shift, place, own, turn
    with nogil:
        for i in range(len(positions)):
            step = positions[i] // lanes
            if not start <= step < start + size:
                if not 0 <= step < len(which):
                    with gil:
                        raise IndexError(f"position {positions[i]} has not been drawn")
                start = step - step % round_size
                size = min(len(which) - start, round_size)
                for place in range(size):
                    for own in range(datasets):
                        before[place + 1, own] = before[place, own] + (own == which[start + place])
            shift = (positions[i] - step * lanes) * LANE_SHIFT % size
            place = step - start + shift
            place -= size * (place >= size)
            own = drawn[i] = which[start + place]
            turn = before[place, own] - before[shift, own] + before[size, own] * (place < shift)
            taken[i] = groups[start + place] - before[place, own] + turn
    return tuple(results)
