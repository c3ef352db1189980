"""Keyed randomness: every draw is a function of a key and a position, with no generator state.

Stored states depend on these exact results, so they never change.
"""

import numpy as np

cdef FeistelTile encrypt = feistel_for_this_cpu()

cdef enum:
    SEARCHES_AT_ONCE = 64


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


cdef Order order_for(int64_t n, uint64_t key, const int64_t[::1] table) except *:
    if n < 0 or (table is not None and table.shape[0] != n):
        raise ValueError(f"there is no such permutation of {n} numbers")
    cdef Order order = Order(n, NULL, network_for(max(n, 1), key))
    if table is not None and n:
        order.table = &table[0]
    return order


cdef void apply_order(const Order* order, int64_t* values, int count) noexcept nogil:
    cdef int i
    if order.table:
        for i in range(count):
            values[i] = order.table[values[i]]
    else:
        permute_tile(order.network, order.n, <uint64_t*>values, count)


def permute(const int64_t[::1] indices, int64_t n, uint64_t key, const int64_t[::1] table):
    """The image of each index under the keyed permutation of `range(n)`, or under `table`.

    A negative index counts from the end.
    """
    cdef Order order = order_for(n, key, table)
    cdef Py_ssize_t start = 0, count = indices.shape[0], i
    result = np.empty(count, np.int64)
    cdef int64_t[::1] out = result
    cdef int64_t outside = 0, index
    cdef int size
    with nogil:
        while start < count:
            size = min(FEISTEL_TILE, count - start)
            for i in range(start, start + size):
                index = indices[i] + (n & -<int64_t>(<uint64_t>indices[i] >> 63))
                outside |= index | <int64_t>(<uint64_t>n - 1 - <uint64_t>index)
                out[i] = index
            if outside < 0:
                break
            apply_order(&order, &out[start], size)
            start += size
    for i in range(start, count):
        if not -n <= indices[i] < n:
            raise IndexError(f"index {indices[i]} is outside a permutation of {n}")
    return result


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
    with nogil:
        for i in range(positions.shape[0]):
            out[i] = draw_below(key, positions[i], bound)
    return result


def draws(const int64_t[::1] positions, uint64_t key):
    """For each position, 64 random bits."""
    result = np.empty(positions.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(positions.shape[0]):
            out[i] = draw(key, positions[i])
    return result


def weighted_draws(const int64_t[::1] positions, const double[::1] totals, uint64_t key):
    """For each position, an index drawn by the weights whose running `totals` are given."""
    if not totals.shape[0]:
        raise ValueError("there must be at least one weight")
    result = np.zeros(positions.shape[0], np.int64)
    cdef int64_t[::1] out = result
    cdef double[SEARCHES_AT_ONCE] points
    cdef double total = totals[totals.shape[0] - 1]
    cdef Py_ssize_t start = 0, count, left, half, i
    with nogil:
        while start < positions.shape[0]:
            count = min(SEARCHES_AT_ONCE, positions.shape[0] - start)
            for i in range(count):
                points[i] = draw_below(key, positions[start + i], 1ULL << 53) * 2.0**-53 * total
            # The binary searches go step by step together, so that their waits for memory overlap.
            left = totals.shape[0] + 1
            while left > 1:
                half = left // 2
                for i in range(count):
                    out[start + i] += half * (totals[out[start + i] + half - 1] <= points[i])
                left -= half
            start += count
    return result


def take_turns(const int64_t[::1] which, int64_t[::1] taken):
    """Give each item the next number of the counter `taken[which[i]]`, and advance that."""
    result = np.empty(which.shape[0], np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i
    for i in range(which.shape[0]):
        if <uint64_t>which[i] >= <uint64_t>taken.shape[0]:
            raise IndexError(f"there is no counter {which[i]}")
        out[i] = taken[which[i]]
        taken[which[i]] += 1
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
