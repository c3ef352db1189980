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
    SHORT = 16  # A text up to this size is copied as so many bytes, which needs no branch.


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


cdef inline void append_text(
    char* joined, int64_t* ends, Py_ssize_t count, Keys keys, Py_ssize_t first, bint with_sizes
) noexcept nogil:
    """Add a key to each of the joined rows, which have `SHORT` bytes to spare."""
    cdef Py_ssize_t lead = 4 if with_sizes else 1, size, i
    cdef const char* text
    cdef uint32_t mark
    for i in range(count):
        text = keys.data + keys.offsets[first + i]
        size = keys.offsets[first + i + 1] - keys.offsets[first + i]
        mark = size * with_sizes
        memcpy(joined + ends[i], &mark, 4)
        if size <= SHORT <= keys.limit - text:
            memcpy(joined + ends[i] + lead, text, SHORT)
        else:
            memcpy(joined + ends[i] + lead, text, size)
        ends[i] += lead + size


cdef inline void append_numbers(
    char* joined, int64_t* ends, Py_ssize_t count, Keys keys, Py_ssize_t first, bint with_sizes
) noexcept nogil:
    cdef Py_ssize_t lead = 4 if with_sizes else 1, end, i
    cdef uint32_t mark = 8 * with_sizes
    for i in range(count):
        end = ends[i]
        memcpy(joined + end, &mark, 4)
        memcpy(joined + end + lead, keys.data + 8 * (first + i), 8)
        ends[i] = end + lead + 8


def hash_rows(list columns, uint64_t buckets, bytes prefix=b"", bint with_sizes=False):
    """The bucket of `prefix` joined with each row's keys, each of them after a zero byte.

    A column is an int64 array, whose items stand for their 8 bytes, or a tuple of bytes and
    offsets. `with_sizes`, each key comes after its size as a uint32 instead, and a row that has
    an empty key gets -1.
    """
    cdef list owners = []
    cdef vector[Keys] all_keys
    cdef Keys keys
    cdef Py_ssize_t head_size = len(prefix), least = head_size, first = 0, count, room, i
    for column in columns:
        keys = keys_in(column, owners)
        all_keys.push_back(keys)
        least += (4 if with_sizes else 1) + (0 if keys.offsets else 8)
        if keys.rows != all_keys[0].rows:
            raise ValueError("there must be one key in each column for each row")
    cdef Py_ssize_t rows = all_keys.at(0).rows
    cdef cnp.ndarray result = new_int64(rows)
    cdef int64_t* out = <int64_t*>result.data
    cdef bytes padded = prefix + bytes(SHORT)
    cdef const char* head = padded
    cdef int64_t[JOINED_AT_ONCE] starts, ends
    cdef vector[char] buffer
    cdef char* joined
    with nogil:
        while first < rows:
            count = min(<Py_ssize_t>JOINED_AT_ONCE, rows - first)
            room = count * (least + SHORT)
            for i in range(count):
                starts[i] = i * (least + SHORT)
            for keys in all_keys:
                if keys.offsets:
                    room += keys.offsets[first + count] - keys.offsets[first]
                    for i in range(count):
                        starts[i] += keys.offsets[first + i] - keys.offsets[first]
            if <size_t>room > buffer.size():
                buffer.resize(room)
            joined = buffer.data()
            for i in range(count):
                ends[i] = starts[i] + head_size
            for i in range(count if head_size else 0):
                if head_size <= SHORT:
                    memcpy(joined + starts[i], head, SHORT)
                else:
                    memcpy(joined + starts[i], head, head_size)
            for keys in all_keys:
                if keys.offsets:
                    append_text(joined, ends, count, keys, first, with_sizes)
                else:
                    append_numbers(joined, ends, count, keys, first, with_sizes)
            write_buckets[int64_t](<uint8_t*>joined, starts, ends, count, buckets, out + first)
            for keys in all_keys:
                if with_sizes and keys.offsets:
                    for i in range(first, first + count):
                        out[i] |= -<int64_t>(keys.offsets[i] == keys.offsets[i + 1])
            first += count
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
