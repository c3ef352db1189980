"""A hash table that numbers and counts keys."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawRealloc
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from feedline.preprocess._cursor cimport Cursor, Key, key_at, lock_text, open_cursor, unlock_text

import os

import numpy as np

cnp.import_array()

cdef extern from * nogil:
    ctypedef unsigned long long uint128 "unsigned __int128"
    void __builtin_prefetch(const void* address)

cdef uint64_t SPREAD = 0x9E3779B97F4A7C15
# No result depends on it. It keeps crafted values from all landing in one slot.
cdef uint64_t SALT = int.from_bytes(os.urandom(8), "little")

# A table of fewer slots is kept at most an eighth full, so that a search rarely takes two steps.
cdef size_t SMALL_TABLE = 1 << 15
cdef size_t LARGE_TABLE = 1 << 16  # One of so many slots is not in the cache.

cdef enum:
    ROWS_AT_ONCE = 32

cdef struct Slot:
    uint64_t word  # a key of up to 8 bytes itself, else its hash
    uint32_t size
    uint32_t number  # of the entry, from 1; 0 in a free slot


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    cdef uint128 product = <uint128>(value ^ SALT) * SPREAD
    return <uint64_t>product ^ <uint64_t>(product >> 64)


cdef inline uint64_t word_of(Key key) noexcept nogil:
    cdef const uint8_t* data = <const uint8_t*>key.data
    cdef uint64_t word = key.size, part
    cdef uint32_t first, last
    cdef size_t i
    if key.size < 4:
        return data[0] | data[key.size // 2] << 8 | data[key.size - 1] << 16
    if key.size <= 8:
        memcpy(&first, data, 4)
        memcpy(&last, data + key.size - 4, 4)
        return <uint64_t>last << 32 | first
    for i in range(0, key.size, 8):
        memcpy(&part, data + min(i, key.size - 8), 8)
        word = mix(word ^ part)
    return word


cdef inline bint resize(void** memory, size_t size) noexcept nogil:
    cdef void* larger = PyMem_RawRealloc(memory[0], size)
    if larger:
        memory[0] = larger
    return larger != NULL


@cython.final
cdef class KeyTable:
    """Numbers distinct keys from 1 in the order of their arrival, and counts them."""

    cdef Slot* slots
    cdef size_t capacity, room
    cdef char* joined
    cdef int64_t* offsets
    cdef int64_t* counts
    cdef readonly Py_ssize_t size

    def __cinit__(self):
        if not self.grow():
            raise MemoryError
        self.offsets[0] = 0

    def __dealloc__(self):
        PyMem_RawFree(self.slots)
        PyMem_RawFree(self.joined)
        PyMem_RawFree(self.offsets)
        PyMem_RawFree(self.counts)

    @property
    def nbytes(self):
        return self.capacity * (sizeof(Slot) + 8) + self.room

    cdef inline Slot* find(self, Key key, uint64_t word) noexcept nogil:
        """The key's slot, or the free one where it belongs."""
        cdef size_t place = mix(word)
        cdef Slot* slot
        while True:
            slot = &self.slots[place & (self.capacity - 1)]
            if not slot.number or (
                slot.word == word and slot.size == key.size and (
                    key.size <= 8
                    or not memcmp(self.joined + self.offsets[slot.number - 1], key.data, key.size)
                )
            ):
                return slot
            place += 1

    cdef void prefetch(self, Cursor* cursor, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Ask for all the memory that finding these rows' keys will read, so that waits overlap."""
        cdef (Slot*)[ROWS_AT_ONCE] slots
        cdef Py_ssize_t row, count = 0, i
        cdef Key key
        for row in range(start, stop):
            key = key_at(cursor, row)
            if key.size:
                slots[count] = &self.slots[mix(word_of(key)) & (self.capacity - 1)]
                __builtin_prefetch(slots[count])
                count += key.size > 8  # A shorter key is in its slot.
        for i in range(count):
            __builtin_prefetch(&self.offsets[max(slots[i].number, 1) - 1])
        for i in range(count):
            __builtin_prefetch(self.joined + self.offsets[max(slots[i].number, 1) - 1])

    cdef inline Key next_key(self, Cursor* cursor, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        if self.capacity >= LARGE_TABLE and row % ROWS_AT_ONCE == 0:
            self.prefetch(cursor, row, min(row + ROWS_AT_ONCE, rows))
        return key_at(cursor, row)

    cdef bint grow(self) noexcept nogil:
        cdef size_t capacity = 2 * self.capacity if self.capacity else 256, i, place
        cdef Slot* slots
        if capacity >> 33 or not (
            resize(<void**>&self.offsets, 4 * capacity + 8)
            and resize(<void**>&self.counts, 4 * capacity)
        ):
            return False
        slots = <Slot*>PyMem_RawCalloc(capacity, sizeof(Slot))
        if not slots:
            return False
        for i in range(self.capacity):
            if self.slots[i].number:
                place = mix(self.slots[i].word)
                while slots[place & (capacity - 1)].number:
                    place += 1
                slots[place & (capacity - 1)] = self.slots[i]
        PyMem_RawFree(self.slots)
        self.slots, self.capacity = slots, capacity
        return True

    cdef inline int64_t count(self, Key key, int64_t times) noexcept nogil:
        """The key's number, or -1 if there is no memory for it."""
        cdef uint64_t word = word_of(key)
        cdef Slot* slot = self.find(key, word)
        if slot.number:
            self.counts[slot.number - 1] += times
            return slot.number
        return self.size if self.insert(key, word, slot, times) else -1

    cdef bint insert(self, Key key, uint64_t word, Slot* slot, int64_t times) noexcept nogil:
        cdef size_t used = self.offsets[self.size]
        if used + key.size > self.room:
            if key.size >> 32 or not resize(<void**>&self.joined, 2 * (used + key.size)):
                return False
            self.room = 2 * (used + key.size)
        if <size_t>self.size >= self.capacity // (8 if self.capacity < SMALL_TABLE else 2):
            if not self.grow():
                return False
            slot = self.find(key, word)
        memcpy(self.joined + used, key.data, key.size)
        self.counts[self.size] = times
        self.size += 1
        self.offsets[self.size] = used + key.size
        slot[0] = Slot(word, key.size, self.size)
        return True

    def add(self, keys, const int64_t[::1] times=None):
        """Count each of `keys` once, or `times[i]` times, and return their numbers."""
        cdef Cursor cursor
        cdef Py_ssize_t rows = open_cursor(&cursor, keys), row
        cdef bint weighted = times is not None
        cdef cnp.ndarray numbers = np.empty(rows, np.int64)
        cdef int64_t number = 0
        cdef Key key
        if weighted and times.shape[0] != rows:
            raise ValueError("there must be one count for each key")
        with nogil:
            lock_text(&cursor)
            for row in range(rows):
                key = self.next_key(&cursor, row, rows)
                number = self.count(key, times[row] if weighted else 1) if key.size else 0
                if number < 0:
                    break
                (<int64_t*>numbers.data)[row] = number
            unlock_text(&cursor)
        if number < 0:
            raise MemoryError
        return numbers

    def look_up(self, keys, int64_t[:] out):
        """Write the number of each key, or 0. Several threads may do so at once."""
        cdef Cursor cursor
        cdef Py_ssize_t rows = open_cursor(&cursor, keys), row
        cdef Key key
        if out.shape[0] != rows:
            raise ValueError("there must be one place for each key")
        with nogil:
            lock_text(&cursor)
            for row in range(rows):
                key = self.next_key(&cursor, row, rows)
                out[row] = self.find(key, word_of(key)).number if key.size else 0
            unlock_text(&cursor)

    def entries(self):
        """The keys end to end, their offsets, and their counts."""
        cdef cnp.ndarray joined = np.empty(self.offsets[self.size], np.uint8)
        cdef cnp.ndarray offsets = np.zeros(self.size + 1, np.int64)
        cdef cnp.ndarray counts = np.empty(self.size, np.int64)
        if self.size:
            memcpy(joined.data, self.joined, self.offsets[self.size])
            memcpy(offsets.data, self.offsets, 8 * self.size + 8)
            memcpy(counts.data, self.counts, 8 * self.size)
        return joined, offsets, counts
