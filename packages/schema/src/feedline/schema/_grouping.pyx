"""Counting and sorting rows, by small numbers or by their text."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.string_view cimport string_view
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from feedline.schema._keys cimport Key, Keys, key_of, keys_in
from feedline.schema._rows cimport as_int64, new_int64

import numpy as np

cnp.import_array()

cdef extern from * nogil:
    uint64_t __builtin_bswap64(uint64_t value)


cdef int count_groups(
    const int64_t* which, Py_ssize_t rows, int64_t first, int64_t count, int64_t* sizes,
    int64_t* ranks,
) except -1 nogil:
    """Fill in the size of each group from `first` on, and how many of its group precede a row.

    `ranks` may be NULL.
    """
    cdef Py_ssize_t i
    cdef uint64_t group
    for i in range(count):
        sizes[i] = 0
    for i in range(rows):
        group = <uint64_t>which[i] - <uint64_t>first
        if group >= <uint64_t>count:
            with gil:
                raise IndexError(f"part {which[i]} is outside {first + count} parts")
        if ranks:
            ranks[i] = sizes[group]
        sizes[group] += 1
    return 0


def ranks_in_groups(which, Py_ssize_t count):
    """For each row, how many rows before it have the same number in `which`."""
    cdef cnp.ndarray groups = as_int64(which)
    cdef cnp.ndarray sizes = new_int64(count), ranks = new_int64(len(groups))
    with nogil:
        count_groups(
            <int64_t*>groups.data, groups.shape[0], 0, count, <int64_t*>sizes.data,
            <int64_t*>ranks.data,
        )
    return ranks


def counting_sort(which, int64_t first, Py_ssize_t count, int64_t[::1] places=None):
    """Sort the row numbers stably by `which`, which has `count` groups from `first` on.

    Returns them, and the offsets of the groups. `places` gets the place that each row went to.
    """
    cdef cnp.ndarray groups = as_int64(which)
    cdef Py_ssize_t rows = len(groups), i
    cdef bint wants_places = places is not None
    if count < 0 or (wants_places and places.shape[0] != rows):
        raise ValueError("count must not be negative, and each row needs one place")
    cdef cnp.ndarray order = new_int64(rows), offsets = new_int64(count + 1)
    cdef const int64_t* numbers = <int64_t*>groups.data
    cdef int64_t* out = <int64_t*>order.data
    # Each group's next free place, which ends up as the start of the group after it.
    cdef int64_t* free = <int64_t*>offsets.data + 1
    cdef int64_t total = 0, place
    with nogil:
        count_groups(numbers, rows, first, count, free, NULL)
        free[-1] = 0
        for i in range(count):
            free[i], total = total, total + free[i]
        for i in range(rows):
            place = free[numbers[i] - first]
            free[numbers[i] - first] = place + 1
            out[place] = i
            if wants_places:
                places[i] = place
    return order, offsets


def extent(const int64_t[::1] numbers):
    """The lowest and the highest of some numbers, and whether they are sorted."""
    cdef int64_t lowest = numbers[0] if numbers.shape[0] else 0
    cdef int64_t highest = lowest
    cdef bint falls = False
    cdef Py_ssize_t i
    for i in range(1, numbers.shape[0]):
        lowest, highest = min(lowest, numbers[i]), max(highest, numbers[i])
        falls |= numbers[i] < numbers[i - 1]
    return lowest, highest, not falls


def sorted_order(data, bounds):
    """Return the order that sorts the byte strings `data[bounds[i]:bounds[i + 1]]`."""
    cdef list owners = []
    cdef Keys keys = keys_in((data, bounds), owners)
    cdef Py_ssize_t count = keys.rows, start = 0, stop, i, row, size
    cdef const char* text = keys.data
    cdef const int64_t* offsets = keys.offsets
    cdef uint64_t[::1] prefixes = np.empty(count, np.uint64)
    cdef vector[pair[string_view, int64_t]] ties
    cdef Key key
    for i in range(count):
        key = key_of(text + offsets[i], min(offsets[i + 1] - offsets[i], 8), keys.limit, Key(0, 0))
        prefixes[i] = __builtin_bswap64(key.low)
    # NumPy sorts by the first 8 bytes, which leaves only the strings that share those.
    result = np.argsort(prefixes)
    cdef int64_t[::1] order = result
    with nogil:
        for stop in range(1, count + 1):
            if stop < count and prefixes[order[stop]] == prefixes[order[start]]:
                continue
            if stop - start > 1:
                ties.resize(stop - start)
                for i in range(stop - start):
                    row = ties[i].second = order[start + i]
                    size = offsets[row + 1] - offsets[row]
                    ties[i].first = string_view(text + offsets[row], size)
                sort(ties.begin(), ties.end())
                for i in range(stop - start):
                    order[start + i] = ties[i].second
            start = stop
    return result
