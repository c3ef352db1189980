"""The hash table that numbers and counts distinct values, for groups, joins and vocabularies."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from feedline.schema._keys cimport LONG, Key, Keys, as_index, hash_of, key_of, keys_in
from feedline.schema._rows cimport new_int64, prefetch

import os

import numpy as np

cnp.import_array()

cdef extern from * nogil:
    int __builtin_ctzll(uint64_t value)

cdef enum:
    ROWS_AT_ONCE = 64  # `guess` has a bit for each.
    SPARSE_SLOTS = 65536  # A smaller table is at most an eighth full, and a larger one a quarter.

# No result depends on it. It keeps crafted values from all landing in one slot.
cdef Key SALT = Key(int.from_bytes(os.urandom(8)), int.from_bytes(os.urandom(8)))


@cython.final
cdef class KeyTable:
    """Numbers distinct keys from 1 in the order of their arrival, and counts them.

    Keys are an int64 array, whose items stand for their 8 bytes, or a tuple of bytes and offsets.
    An empty key is a missing value and has the number 0, unless `numbers_empty` is true. The table
    starts with room for `expected` keys.

    While it is dense, which means that all keys are integers below its number of slots, a key is
    its own slot and needs no hash.
    """

    cdef uint32_t* slots  # the number of a key, or 0. One more at the end is always free.
    cdef Key* keys  # These three are indexed by number.
    cdef int64_t* counts
    cdef int64_t* ends
    cdef char* joined
    cdef dict arrays  # They own that memory, since NumPy asks for huge pages where they help.
    cdef size_t capacity, room, bytes_room
    cdef uint64_t largest  # `as_index` of any key
    cdef bint is_dense
    cdef readonly Py_ssize_t size

    def __cinit__(self, bint numbers_empty=False, size_t expected=0):
        self.arrays = {}
        self.grow(expected)
        self.grow_bytes(256)
        # A free slot leads to this entry, so a key that equals it is found there, as the number 0.
        self.keys[0], self.counts[0], self.ends[0] = Key(numbers_empty, 0), 0, 0

    @property
    def nbytes(self):
        return sum([array.nbytes for array in self.arrays.values()])

    def add(self, keys, const int64_t[::1] times=None):
        """Count each of `keys` once, or `times[i]` times, and return their numbers."""
        cdef cnp.ndarray result = self.numbers_of(keys, True)
        cdef const int64_t* numbers = <int64_t*>result.data
        cdef bint is_weighted = times is not None
        cdef Py_ssize_t rows = len(result), i
        if is_weighted and times.shape[0] != rows:
            raise ValueError("there must be one count for each key")
        with nogil:
            for i in range(rows):
                self.counts[numbers[i]] += times[i] if is_weighted else 1
        return result

    def find(self, keys):
        """Return the number of each key, or 0. Several threads may do so at once."""
        return self.numbers_of(keys, False)

    def entries(self):
        """Return the keys end to end, their offsets, and their counts."""
        cdef cnp.ndarray joined = np.empty(self.ends[self.size], np.uint8)
        cdef cnp.ndarray offsets = new_int64(self.size + 1), counts = new_int64(self.size)
        memcpy(joined.data, self.joined, self.ends[self.size])
        memcpy(offsets.data, self.ends, 8 * self.size + 8)
        memcpy(counts.data, self.counts + 1, 8 * self.size)
        return joined, offsets, counts

    cdef numbers_of(self, column, bint adds):
        cdef list owners = []
        cdef Keys keys = keys_in(column, owners)
        cdef const int64_t* words = <const int64_t*>keys.data
        cdef const int64_t* offsets = keys.offsets
        cdef cnp.ndarray result = new_int64(keys.rows)
        cdef int64_t* out = <int64_t*>result.data
        cdef Py_ssize_t start = 0, count, size, row, i
        cdef Key[ROWS_AT_ONCE] some
        cdef Key salt = SALT
        cdef uint64_t doubtful
        with nogil:
            while start < keys.rows:
                count = min(<Py_ssize_t>ROWS_AT_ONCE, keys.rows - start)
                if offsets:
                    for row in range(start, start + count):
                        size = offsets[row + 1] - offsets[row]
                        some[row - start] = key_of(keys.data + offsets[row], size, keys.limit, salt)
                    doubtful = self.guess(some, count, out + start)
                elif self.is_dense:
                    doubtful = self.look_up(words + start, count, out + start) * adds
                else:
                    for i in range(count):
                        some[i] = Key(words[start + i], <uint64_t>8 << 56)
                    doubtful = self.guess(some, count, out + start)
                while doubtful:
                    i = __builtin_ctzll(doubtful)
                    row = start + i
                    if offsets:
                        size = offsets[row + 1] - offsets[row]
                        out[row] = self.search(&some[i], keys.data + offsets[row], size, adds)
                    else:
                        some[i] = Key(words[row], <uint64_t>8 << 56)
                        out[row] = self.search(&some[i], <const char*>&words[row], 8, adds)
                    doubtful &= doubtful - 1
                start += count
        return result

    cdef inline size_t first_slot(self, const Key* key) noexcept nogil:
        if self.is_dense:
            return min(as_index(key), self.capacity)
        return hash_of(key, SALT) & (self.capacity - 1)

    cdef uint64_t look_up(self, const int64_t* keys, Py_ssize_t count, int64_t* out) noexcept nogil:
        """Write the number of each key of a dense table, and return a bit for each that is 0."""
        cdef const uint32_t* slots = self.slots
        cdef uint64_t capacity = self.capacity, unknown = 0
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = slots[min(<uint64_t>keys[i], capacity)]
            unknown |= <uint64_t>(out[i] == 0) << i
        return unknown

    cdef uint64_t guess(self, const Key* keys, Py_ssize_t count, int64_t* out) noexcept nogil:
        """Write the number in each key's first slot, and return a bit for each that may be wrong.

        Nothing here branches on the keys, so the waits for memory overlap.
        """
        cdef const uint32_t* slots = self.slots
        cdef const Key* known = self.keys
        cdef uint64_t mask = self.capacity - 1, doubtful = 0, difference, is_long
        cdef bint is_dense = self.is_dense
        cdef Key salt = SALT
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = slots[(keys[i].low if is_dense else hash_of(&keys[i], salt)) & mask]
            prefetch(&known[out[i]])
        for i in reversed(range(count)):
            difference = known[out[i]].low ^ keys[i].low | known[out[i]].high ^ keys[i].high
            is_long = keys[i].high >> 56 & LONG
            doubtful = 2 * doubtful + ((difference | is_long) != 0)
        return doubtful

    cdef inline int64_t search(
        self, const Key* key, const char* data, size_t size, bint adds
    ) except -1 nogil:
        cdef size_t place = self.first_slot(key)
        cdef uint32_t number
        while True:
            number = self.slots[place]
            if self.keys[number].low == key.low and self.keys[number].high == key.high and (
                size < LONG or not memcmp(self.joined + self.ends[number - 1], data, size)
            ):
                return number
            if not number:
                return self.insert(place, key[0], data, size) if adds else 0
            place = (place + 1) & (self.capacity - 1)

    cdef int64_t insert(self, size_t place, Key key, const char* data, size_t size) except -1 nogil:
        cdef size_t used = self.ends[self.size]
        if used + size > self.bytes_room:
            self.grow_bytes(2 * (used + size))
        memcpy(self.joined + used, data, size)
        self.size += 1
        self.keys[self.size], self.counts[self.size], self.ends[self.size] = key, 0, used + size
        self.largest = max(self.largest, as_index(&key))
        if <size_t>self.size + 1 >= self.room:
            self.grow(self.size)
        elif place == self.capacity:  # It is dense no longer.
            self.fill_slots(self.capacity)
        else:
            self.slots[place] = self.size
        return self.size

    cdef int grow(self, size_t keys) except -1 with gil:
        """Make room for more than so many keys."""
        cdef size_t capacity = 512, room = 0
        while room <= keys + 1:
            capacity *= 2
            room = capacity // (8 if capacity < SPARSE_SLOTS else 4)
            if room >> 32:
                raise MemoryError
        self.keys = <Key*>self.enlarged("keys", room * sizeof(Key))
        self.counts = <int64_t*>self.enlarged("counts", room * 8)
        self.ends = <int64_t*>self.enlarged("ends", room * 8)
        self.room = room
        return self.fill_slots(capacity)

    cdef int fill_slots(self, size_t capacity) except -1 with gil:
        cdef cnp.ndarray slots = np.zeros(capacity + 1, np.uint32)
        cdef size_t number, place
        self.arrays["slots"], self.slots = slots, <uint32_t*>slots.data
        self.capacity, self.is_dense = capacity, self.largest < capacity
        for number in range(1, <size_t>self.size + 1):
            place = self.first_slot(&self.keys[number])
            while self.slots[place]:
                place = (place + 1) & (capacity - 1)
            self.slots[place] = number
        return 0

    cdef int grow_bytes(self, size_t size) except -1 with gil:
        self.joined, self.bytes_room = self.enlarged("joined", size), size
        return 0

    cdef char* enlarged(self, str name, size_t size) except NULL:
        cdef cnp.ndarray old = self.arrays.get(name), new = np.empty(size, np.uint8)
        if old is not None:
            memcpy(new.data, old.data, len(old))
        self.arrays[name] = new
        return new.data
