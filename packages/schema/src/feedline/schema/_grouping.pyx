"""Finding equal values with a hash table, and sorting rows by small numbers."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from feedline.schema._rows cimport as_int64, new_int64

cnp.import_array()

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"
    uint64_t __builtin_bswap64(uint64_t value) noexcept nogil

# A value of up to 8 bytes is its own key. The key of a longer one is a hash.
cdef struct Entry:
    uint64_t key
    int64_t size
    int64_t code  # -1 in a free slot

cdef struct Span:
    uint64_t prefix  # the first 8 bytes, as a number that sorts as they do
    const uint8_t* start
    int64_t size
    int64_t code


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    cdef uint128 product = <uint128>(value ^ 0x2D358DCCAA6C78A5ULL) * 0x9E3779B97F4A7C15ULL
    return <uint64_t>(product >> 64) ^ <uint64_t>product


cdef inline uint64_t load_word(
    const uint8_t* start, int64_t size, const uint8_t* limit
) noexcept nogil:
    """The first `size` bytes, at most 8, filled up with zeros. Memory ends at `limit`."""
    cdef uint64_t word = 0
    if limit - start < 8:
        memcpy(&word, start, size)
        return word
    memcpy(&word, start, 8)
    return word & <uint64_t>((<uint128>1 << (8 * min(size, 8))) - 1)


cdef inline uint64_t hash_long(const uint8_t* start, int64_t size) noexcept nogil:
    cdef uint64_t state = size, word
    cdef int64_t i
    for i in range((size + 7) // 8):
        memcpy(&word, start + min(8 * i, size - 8), 8)
        state = mix(state ^ word)
    return state


@cython.final
cdef class Table:
    """Numbers distinct values in the order in which they first come."""

    cdef vector[Entry] slots
    cdef vector[Span] values
    cdef size_t mask

    def __cinit__(self):
        self.slots.assign(1024, Entry(0, 0, -1))
        self.mask = 1023

    cdef inline int64_t code_of(
        self, uint64_t key, const uint8_t* start, int64_t size
    ) except -1 nogil:
        cdef size_t slot = mix(key + size) & self.mask
        cdef Entry* entry = &self.slots[slot]
        while entry.code >= 0:
            if entry.key == key and entry.size == size and (
                size <= 8 or not memcmp(self.values[entry.code].start, start, size)
            ):
                return entry.code
            slot = (slot + 1) & self.mask
            entry = &self.slots[slot]
        return self.add(entry, key, start, size)

    cdef int64_t add(
        self, Entry* entry, uint64_t key, const uint8_t* start, int64_t size
    ) except -1 nogil:
        cdef int64_t code = self.values.size()
        entry[0] = Entry(key, size, code)
        self.values.push_back(Span(key, start, size, code))
        # Collisions cost mispredicted branches, so a table stays sparse while that is cheap.
        if <size_t>code > self.mask // (8 if self.mask < 65536 else 2):
            self.grow()
        return code

    cdef int grow(self) except -1 nogil:
        cdef vector[Entry] old
        cdef Entry entry
        cdef size_t slot
        old.swap(self.slots)
        self.slots.resize(2 * old.size(), Entry(0, 0, -1))
        self.mask = self.slots.size() - 1
        for entry in old:
            if entry.code >= 0:
                slot = mix(entry.key + entry.size) & self.mask
                while self.slots[slot].code >= 0:
                    slot = (slot + 1) & self.mask
                self.slots[slot] = entry
        return 0


cdef bint precedes(const Span& a, const Span& b) noexcept nogil:
    if a.prefix != b.prefix:
        return a.prefix < b.prefix
    cdef int order = memcmp(a.start, b.start, min(a.size, b.size))
    return order < 0 if order else a.size < b.size


def factorize_spans(const uint8_t[::1] data, offsets):
    """The rank of each byte string among the distinct ones, and how many of those there are."""
    cdef cnp.ndarray bounds = as_int64(offsets), result = new_int64(len(bounds) - 1)
    cdef const int64_t* ends = <int64_t*>bounds.data
    cdef int64_t* codes = <int64_t*>result.data
    cdef const uint8_t* base = &data[0] if data.shape[0] else <const uint8_t*>b""
    cdef const uint8_t* limit = base + data.shape[0]
    cdef Py_ssize_t count = len(result), i
    cdef Table table = Table()
    cdef vector[int64_t] ranks
    cdef int64_t start, size
    cdef uint64_t key
    cdef Span* value
    with nogil:
        for i in range(count):
            if not 0 <= ends[i] <= ends[i + 1] <= data.shape[0]:
                raise ValueError("the offsets of the text are out of order")
            start, size = ends[i], ends[i + 1] - ends[i]
            if size <= 8:
                key = load_word(base + start, size, limit)
            else:
                key = hash_long(base + start, size)
            codes[i] = table.code_of(key, base + start, size)
        ranks.resize(table.values.size())
        for i in range(<Py_ssize_t>ranks.size()):
            value = &table.values[i]
            value.prefix = __builtin_bswap64(load_word(value.start, value.size, limit))
        sort(table.values.begin(), table.values.end(), &precedes)
        for i in range(<Py_ssize_t>ranks.size()):
            ranks[table.values[i].code] = i
        for i in range(count):
            codes[i] = ranks[codes[i]]
    return result, ranks.size()


def number_words(const int64_t[::1] words):
    """The distinct words in the order in which they first come, and each word's place there."""
    cdef cnp.ndarray result = new_int64(words.shape[0])
    cdef int64_t* codes = <int64_t*>result.data
    cdef Table table = Table()
    cdef Py_ssize_t i
    with nogil:
        for i in range(words.shape[0]):
            codes[i] = table.code_of(words[i], NULL, 8)
    cdef cnp.ndarray distinct = new_int64(table.values.size())
    for i in range(len(distinct)):
        (<int64_t*>distinct.data)[i] = table.values[i].prefix
    return distinct, result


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
