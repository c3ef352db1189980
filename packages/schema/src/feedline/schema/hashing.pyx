"""XXH64 with seed 0, for `Hashed`, `Cross`, splits and checksums. The results never change."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from feedline.schema._keys cimport Keys, keys_in
from feedline.schema._rows cimport new_int64

import numpy as np

cnp.import_array()

cdef extern from "xxh64.h" namespace "feedline" nogil:
    uint64_t xxh64(const uint8_t* data, size_t size)
    void write_buckets[Offset](
        const uint8_t* text, const Offset* starts, const Offset* ends, size_t count,
        uint64_t buckets, int64_t* out,
    )

cdef enum:
    JOINED_AT_ONCE = 512  # So many joined rows stay in the fastest cache.
    SHORT = 32  # A text up to this size is copied as so many bytes, which needs no branch.

# Some rows whose keys are being joined in a buffer.
cdef struct Joined:
    Py_ssize_t first
    Py_ssize_t count
    int64_t[JOINED_AT_ONCE] starts
    int64_t[JOINED_AT_ONCE] ends


cdef void hash_cells(
    const uint8_t* text, const uint32_t* starts, const uint32_t* ends, size_t count,
    uint64_t buckets, int64_t* out,
) noexcept nogil:
    write_buckets[uint32_t](text, starts, ends, count, buckets, out)


# Parsers in other packages call this through the capsule, so the hash is written once.
HASH_CELLS = PyCapsule_New(<void*>hash_cells, "feedline.schema.hash_cells.v1", NULL)


def hash_spans(data, offsets, uint64_t buckets):
    """The bucket of each byte string `data[offsets[i]:offsets[i + 1]]`."""
    cdef list owners = []
    cdef Keys keys = keys_in((data, offsets), owners)
    cdef cnp.ndarray result = new_int64(keys.rows)
    cdef const uint8_t* text = <const uint8_t*>keys.data
    with nogil:
        write_buckets[int64_t](
            text, keys.offsets, keys.offsets + 1, keys.rows, buckets, <int64_t*>result.data
        )
    return result


cdef size_t lay_out(
    Joined* rows, vector[Keys]& columns, Py_ssize_t least, Py_ssize_t head_size
) noexcept nogil:
    """Give each row room for `least` bytes and its texts, and return the room that all need."""
    cdef Py_ssize_t count = rows.count, room = 0, i
    cdef const int64_t* offsets
    cdef int64_t first
    cdef Keys keys
    for i in range(count):
        rows.starts[i] = room
        room += least
    for keys in columns:
        if keys.offsets:
            offsets = keys.offsets + rows.first
            first = offsets[0]
            room += offsets[count] - first
            for i in range(count):
                rows.starts[i] += offsets[i] - first
    for i in range(count):
        rows.ends[i] = rows.starts[i] + head_size
    return room


cdef inline void copy_text(
    char* target, const char* text, Py_ssize_t size, const char* limit
) noexcept nogil:
    if size <= SHORT <= limit - text:
        memcpy(target, text, SHORT)
    else:
        memcpy(target, text, size)


cdef void append(Joined* rows, char* joined, Keys keys, bint with_sizes) noexcept nogil:
    """Add a key to each row."""
    cdef Py_ssize_t lead = 4 if with_sizes else 1, first = rows.first, count = rows.count
    cdef Py_ssize_t start, size, end, i
    cdef uint32_t mark, mask = -<int>with_sizes
    if keys.offsets:
        for i in range(count):
            start, end = keys.offsets[first + i], rows.ends[i]
            size = keys.offsets[first + i + 1] - start
            mark, rows.ends[i] = size & mask, end + lead + size
            memcpy(joined + end, &mark, 4)
            copy_text(joined + end + lead, keys.data + start, size, keys.limit)
    else:
        for i in range(count):
            end = rows.ends[i]
            mark, rows.ends[i] = 8 & mask, end + lead + 8
            memcpy(joined + end, &mark, 4)
            memcpy(joined + end + lead, keys.data + 8 * (first + i), 8)


cdef void mark_empty(const int64_t* offsets, Py_ssize_t count, int64_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] |= (offsets[i + 1] - offsets[i] - 1) >> 63


def hash_rows(list columns, uint64_t buckets, bytes prefix=b"", bint with_sizes=False):
    """The bucket of `prefix` joined with each row's keys, each of them after a zero byte.

    A column is an int64 array, whose items stand for their 8 bytes, or a tuple of bytes and
    offsets. `with_sizes`, each key comes after its size as a uint32 instead, and a row that has
    an empty key gets -1.
    """
    cdef list owners = []
    cdef vector[Keys] all_keys
    cdef Keys keys
    cdef Py_ssize_t head_size = len(prefix), least = head_size, i
    for column in columns:
        keys = keys_in(column, owners)
        all_keys.push_back(keys)
        least += (4 if with_sizes else 1) + (0 if keys.offsets else 8)
        if keys.rows != all_keys[0].rows:
            raise ValueError("there must be one key in each column for each row")
    if prefix or any([isinstance(column, tuple) for column in columns]):
        least += SHORT  # A text is copied with what follows it.
    cdef Py_ssize_t total = all_keys.at(0).rows
    cdef cnp.ndarray result = new_int64(total)
    cdef int64_t* out = <int64_t*>result.data
    cdef bytes padded = prefix + bytes(SHORT)
    cdef const char* head = padded
    cdef vector[char] buffer
    cdef char* joined
    cdef Joined rows
    rows.first = 0
    with nogil:
        while rows.first < total:
            rows.count = min(<Py_ssize_t>JOINED_AT_ONCE, total - rows.first)
            buffer.resize(max(buffer.size(), lay_out(&rows, all_keys, least, head_size)))
            joined = buffer.data()
            for i in range(rows.count if head_size else 0):
                copy_text(joined + rows.starts[i], head, head_size, head + SHORT)
            for keys in all_keys:
                append(&rows, joined, keys, with_sizes)
            write_buckets[int64_t](
                <uint8_t*>joined, rows.starts, rows.ends, rows.count, buckets, out + rows.first
            )
            for keys in all_keys:
                if with_sizes and keys.offsets:
                    mark_empty(keys.offsets + rows.first, rows.count, out + rows.first)
            rows.first += rows.count
    return result


def hash_blocks(const uint8_t[::1] data, Py_ssize_t block_size, const int64_t[::1] numbers):
    """The hash of each of the blocks `numbers` of `data`, whose last block may be short."""
    if block_size < 1:
        raise ValueError(f"block_size must be at least 1, got {block_size}")
    cdef Py_ssize_t size = data.shape[0], start, i
    cdef Py_ssize_t blocks = (size - 1) // block_size + 1 if size else 0
    for i in range(numbers.shape[0]):
        if not 0 <= numbers[i] < blocks:
            raise IndexError(f"block {numbers[i]} is outside {blocks} blocks")
    result = np.empty(numbers.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    with nogil:
        for i in range(numbers.shape[0]):
            start = numbers[i] * block_size
            out[i] = xxh64(&data[start], min(block_size, size - start))
    return result
