"""The loops of fitting and applying: a hash table of categories, running moments, scaling."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawRealloc
from libc.math cimport copysign, fabs, floor, isfinite, log1p
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import os

import numpy as np

cnp.import_array()

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"

# NumPy declares these as needing the GIL, but they have a lock of their own.
cdef extern from "numpy/arrayobject.h" nogil:
    cnp.npy_string_allocator* NpyString_acquire_allocator(void* descriptor)
    void NpyString_release_allocator(cnp.npy_string_allocator* allocator)
    int NpyString_load(
        cnp.npy_string_allocator*, const cnp.npy_packed_static_string*, cnp.npy_static_string*
    )

cdef uint64_t SPREAD = 0x9E3779B97F4A7C15
# No result depends on it. It keeps crafted values from all landing in one slot.
cdef uint64_t SALT = int.from_bytes(os.urandom(8), "little")

# A matrix is walked column by column within tiles of this many values, which fit in the cache.
cdef Py_ssize_t TILE_VALUES = 2048
# A table of fewer slots is kept at most an eighth full, so that a search rarely takes two steps.
cdef size_t SMALL_TABLE = 1 << 15

cdef struct Key:
    # The UTF-8 of a text, or a number's 8 bytes. An empty key is a missing value.
    const char* data
    size_t size

cdef struct Slot:
    uint64_t word  # a key of up to 8 bytes itself, else its hash
    uint32_t size
    uint32_t number  # of the entry, from 1; 0 in a free slot

cdef struct Cursor:
    # Reads the keys of a column: text, float64, int64, uint64, or what `entries` returned.
    char kind
    const char* items
    Py_ssize_t stride
    const char* joined
    void* descriptor
    cnp.npy_string_allocator* allocator
    char[9] number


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


cdef inline Key number_key(Cursor* cursor, const char* item) noexcept nogil:
    """Equal numbers get equal keys whatever their dtype. Those that no int64 holds are tagged."""
    cdef double value
    cdef int64_t whole
    cdef uint64_t large
    memcpy(cursor.number, item, 8)
    if cursor.kind == b"u":
        memcpy(&whole, item, 8)
        cursor.number[8] = b"u"
        return Key(&cursor.number[0], 8 + (whole < 0))
    memcpy(&value, item, 8)
    if value != value:
        return Key(&cursor.number[0], 0)
    if -2.0**63 <= value < 2.0**63 and <int64_t>value == value:
        whole = <int64_t>value
        memcpy(cursor.number, &whole, 8)
        return Key(&cursor.number[0], 8)
    cursor.number[8] = b"f"
    if 0 < value < 2.0**64 and floor(value) == value:
        large = <uint64_t>value
        memcpy(cursor.number, &large, 8)
        cursor.number[8] = b"u"
    return Key(&cursor.number[0], 9)


cdef inline Key key_at(Cursor* cursor, Py_ssize_t row) noexcept nogil:
    cdef const char* item = cursor.items + row * cursor.stride
    cdef const int64_t* offsets = <const int64_t*>item
    cdef cnp.npy_static_string text
    if cursor.kind == b"i":
        return Key(item, 8)
    if cursor.kind == b"T":
        if NpyString_load(cursor.allocator, <const cnp.npy_packed_static_string*>item, &text):
            return Key(item, 0)
        return Key(text.buf, text.size)
    if cursor.kind == b"j":
        return Key(cursor.joined + offsets[0], offsets[1] - offsets[0])
    return number_key(cursor, item)


cdef Py_ssize_t open_cursor(Cursor* cursor, keys) except -1:
    """Set `cursor` to read `keys`, and count them. Read between `lock_text` and `unlock_text`."""
    cdef cnp.ndarray array, joined
    if isinstance(keys, tuple):
        joined, array = keys
        cursor.kind, cursor.joined = b"j", joined.data
    else:
        array = keys
        cursor.kind = ord(array.dtype.kind)
    if array.ndim != 1 or not (
        cursor.kind == b"T" or (cursor.kind in b"fiuj" and cnp.PyArray_ITEMSIZE(array) == 8)
    ):
        raise TypeError(f"cannot read keys from {array.ndim} dimensions of {array.dtype}")
    cursor.items, cursor.stride, cursor.allocator = array.data, array.strides[0], NULL
    cursor.descriptor = <void*>cnp.PyArray_DESCR(array)
    return array.shape[0] - (cursor.kind == b"j")


cdef inline void lock_text(Cursor* cursor) noexcept nogil:
    if cursor.kind == b"T":
        cursor.allocator = NpyString_acquire_allocator(cursor.descriptor)


cdef inline void unlock_text(Cursor* cursor) noexcept nogil:
    if cursor.allocator:
        NpyString_release_allocator(cursor.allocator)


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

    cdef inline bint count(self, Key key, int64_t times) noexcept nogil:
        cdef uint64_t word = word_of(key)
        cdef Slot* slot = self.find(key, word)
        if slot.number:
            self.counts[slot.number - 1] += times
            return True
        return self.insert(key, word, slot, times)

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
        """Count each of `keys` once, or `times[i]` times."""
        cdef Cursor cursor
        cdef Py_ssize_t rows = open_cursor(&cursor, keys), row
        cdef bint weighted = times is not None, fits = True
        cdef Key key
        if weighted and times.shape[0] != rows:
            raise ValueError("there must be one count for each key")
        with nogil:
            lock_text(&cursor)
            for row in range(rows):
                key = key_at(&cursor, row)
                if key.size and not self.count(key, times[row] if weighted else 1):
                    fits = False
                    break
            unlock_text(&cursor)
        if not fits:
            raise MemoryError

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
                key = key_at(&cursor, row)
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


ctypedef fused number_t:
    double
    int64_t


cdef inline double signed_log(double value) noexcept nogil:
    return copysign(log1p(fabs(value)), value)


def add_moments(const number_t[:, :] values, bint log, double[:, ::1] moments):
    """Update each column's count, first value, mean less that value, and squared deviations.

    It goes value by value, so the result does not depend on where blocks were cut. Returns the
    flat index of an infinite value, or -1.
    """
    cdef Py_ssize_t rows = values.shape[0], width = values.shape[1], row, column, infinite = -1
    cdef Py_ssize_t start = 0, stop, tile_rows = max(TILE_VALUES // max(width, 1), 16)
    cdef double value, step, count, first, mean, squares
    if moments.shape[0] != width or moments.shape[1] != 4:
        raise ValueError("there must be four moments for each column")
    with nogil:
        while start < rows:
            stop = min(start + tile_rows, rows)
            for column in range(width):
                # In locals, since each value waits for the mean that the one before it left.
                count, first = moments[column, 0], moments[column, 1]
                mean, squares = moments[column, 2], moments[column, 3]
                for row in range(start, stop):
                    value = <double>values[row, column]
                    if isfinite(value):
                        value = signed_log(value) if log else value
                        if count == 0:
                            first = value
                        count += 1
                        step = value - first - mean
                        mean += step * (1 / count)
                        squares += step * (value - first - mean)
                    elif value == value:
                        infinite = row * width + column
                moments[column, 0], moments[column, 1] = count, first
                moments[column, 2], moments[column, 3] = mean, squares
            start = stop
    return infinite


def scale(const number_t[:, :] values, bint log, const double[:, ::1] terms, float[:, :] out):
    """Write `(value - terms[column, 0]) / terms[column, 1]`, and 0 for a gap.

    Returns the flat index of a value whose result is infinite, or -1.
    """
    cdef Py_ssize_t rows = values.shape[0], width = values.shape[1], row, column, infinite = -1
    cdef Py_ssize_t start = 0, stop, tile_rows = max(TILE_VALUES // max(width, 1), 16)
    cdef double value, mean, deviation
    cdef float result
    if (out.shape[0], out.shape[1], terms.shape[0], terms.shape[1]) != (rows, width, width, 2):
        raise ValueError("the shapes of the values, the terms and the output differ")
    with nogil:
        while start < rows:
            stop = min(start + tile_rows, rows)
            for column in range(width):
                mean, deviation = terms[column, 0], terms[column, 1]
                for row in range(start, stop):
                    value = <double>values[row, column]
                    value = signed_log(value) if log else value
                    result = <float>((value - mean) / deviation)
                    if not isfinite(result):
                        if value == value:
                            infinite = row * width + column
                        result = 0
                    out[row, column] = result
            start = stop
    return infinite
