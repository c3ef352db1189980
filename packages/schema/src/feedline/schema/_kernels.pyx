"""Copying rows out of arrays, and moving text between StringDType and flat UTF-8."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy

import numpy as np

cnp.import_array()

cdef extern from *:
    void __builtin_prefetch(const void* address) noexcept nogil

cdef enum:
    AHEAD = 24  # rows between asking for memory and using it
    CACHE_LINE = 64
    PREFETCHED_BYTES = 512  # the hardware follows longer rows on its own

cdef struct Copy:
    const char* source
    char* target
    Py_ssize_t rows
    Py_ssize_t stride
    Py_ssize_t width


cdef inline void copy_rows(
    Copy job, const int64_t* indices, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i, offset
    cdef Py_ssize_t reach = min(width, PREFETCHED_BYTES)
    cdef const char* later
    for i in range(count):
        if i + AHEAD < count:
            later = job.source + indices[i + AHEAD] * job.stride
            offset = 0
            while offset < reach:
                __builtin_prefetch(later + offset)
                offset += CACHE_LINE
            if width > 8:
                __builtin_prefetch(later + reach - 1)
        memcpy(job.target + i * width, job.source + indices[i] * job.stride, width)


cdef Py_ssize_t packed_row_width(cnp.ndarray array):
    """Bytes in a row if memcpy can copy one, else -1."""
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(array)
    cdef int axis
    if array.dtype.kind not in "biufcmM":
        return -1
    for axis in range(array.ndim - 1, 0, -1):
        if array.shape[axis] > 1 and array.strides[axis] != width:
            return -1
        width *= array.shape[axis]
    return width


def gather_arrays(list arrays, const int64_t[::1] indices):
    """A fresh copy of the rows `indices` of each array, with the GIL released once for all."""
    cdef Py_ssize_t count = indices.shape[0], jobs = 0, i, width
    cdef int64_t lowest = 0, highest = -1
    cdef cnp.ndarray array, result
    cdef list results = []
    for i in range(count):
        lowest = min(lowest, indices[i])
        highest = max(highest, indices[i])
    cdef Copy* copies = <Copy*>malloc(sizeof(Copy) * (len(arrays) + 1))
    if not copies:
        raise MemoryError
    try:
        for array in arrays:
            if lowest < 0 or highest >= len(array):
                raise IndexError(
                    f"row {lowest if lowest < 0 else highest} is outside {len(array)} rows"
                )
            width = packed_row_width(array)
            if width <= 0 or not count:
                results.append(np.asarray(array[np.asarray(indices)], order="C"))
                continue
            result = np.empty((count, *(<object>array).shape[1:]), array.dtype)
            results.append(result)
            copies[jobs] = Copy(array.data, result.data, array.shape[0], array.strides[0], width)
            jobs += 1
        with nogil:
            for i in range(jobs):
                # A constant width turns memcpy into one move.
                if copies[i].width == 8:
                    copy_rows(copies[i], &indices[0], count, 8)
                elif copies[i].width == 4:
                    copy_rows(copies[i], &indices[0], count, 4)
                elif copies[i].width == 1:
                    copy_rows(copies[i], &indices[0], count, 1)
                else:
                    copy_rows(copies[i], &indices[0], count, copies[i].width)
    finally:
        free(copies)
    return results


def gather_ranges(const int64_t[::1] offsets, const int64_t[::1] indices):
    """For the ragged rows `indices`: their new offsets, and where each of their items is now."""
    cdef Py_ssize_t count = indices.shape[0], i
    cdef int64_t item, row
    new_offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] ends = new_offsets
    for i in range(count):
        row = indices[i]
        check_range(offsets, row, offsets[offsets.shape[0] - 1])
        ends[i + 1] = ends[i] + offsets[row + 1] - offsets[row]
    items = np.empty(ends[count], np.int64)
    cdef int64_t[::1] places = items
    with nogil:
        for i in range(count):
            for item in range(ends[i + 1] - ends[i]):
                places[ends[i] + item] = offsets[indices[i]] + item
    return new_offsets, items


cdef inline int check_range(const int64_t[::1] offsets, int64_t row, int64_t size) except -1:
    if not 0 <= row < offsets.shape[0] - 1:
        raise IndexError(f"row {row} is outside {offsets.shape[0] - 1} rows")
    if not 0 <= offsets[row] <= offsets[row + 1] <= size:
        raise ValueError(f"the offsets of row {row} are out of order")
    return 0


def join_arrays(list rows):
    """Numeric arrays that differ at most in their first dimension, end to end, and their offsets.

    `None` if the rows are anything else.
    """
    cdef Py_ssize_t i
    cdef cnp.ndarray first = None, row
    offsets = np.zeros(len(rows) + 1, np.int64)
    cdef int64_t[::1] ends = offsets
    for i in range(len(rows)):
        if type(rows[i]) is not cnp.ndarray:
            return None
        row = rows[i]
        first = first if i else row
        if not (
            row.ndim == first.ndim > 0 and cnp.PyArray_ISNUMBER(row)
            and cnp.PyArray_EquivArrTypes(row, first)
            and not memcmp(row.shape + 1, first.shape + 1, (row.ndim - 1) * sizeof(cnp.npy_intp))
        ):
            return None
        ends[i + 1] = ends[i] + row.shape[0]
    return (cnp.PyArray_Concatenate(rows, 0), offsets) if rows else None


def flatten_text(texts):
    """The UTF-8 bytes of a StringDType array end to end, and the offset of each string."""
    cdef cnp.ndarray array = np.ascontiguousarray(texts, np.dtypes.StringDType()).reshape(-1)
    cdef Py_ssize_t count = array.shape[0], i
    cdef cnp.npy_static_string text
    offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] ends = offsets
    cdef uint8_t[::1] flat
    cdef cnp.npy_string_allocator* allocator = cnp.NpyString_acquire_allocator(
        <cnp.PyArray_StringDTypeObject*>cnp.PyArray_DESCR(array)
    )
    try:
        for i in range(count):
            load_text(allocator, array, i, &text)
            ends[i + 1] = ends[i] + text.size
        data = np.empty(ends[count], np.uint8)
        flat = data
        for i in range(count):
            load_text(allocator, array, i, &text)
            if text.size:
                memcpy(&flat[ends[i]], text.buf, text.size)
    finally:
        cnp.NpyString_release_allocator(allocator)
    return data, offsets


cdef inline int load_text(
    cnp.npy_string_allocator* allocator, cnp.ndarray array, Py_ssize_t i,
    cnp.npy_static_string* text,
) except -1:
    if cnp.NpyString_load(
        allocator, <cnp.npy_packed_static_string*>(array.data + i * array.strides[0]), text
    ):
        raise ValueError(f"text {i} is missing")
    return 0


def gather_text(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] indices):
    """The strings `indices` of what `flatten_text` returned, as a StringDType array."""
    cdef Py_ssize_t count = indices.shape[0], i
    cdef int64_t start, stop
    cdef int failed = 0
    for i in range(count):
        check_range(offsets, indices[i], data.shape[0])
    cdef cnp.ndarray result = np.empty(count, np.dtypes.StringDType())
    cdef char* slots = result.data
    cdef Py_ssize_t stride = cnp.PyArray_ITEMSIZE(result)
    cdef cnp.npy_string_allocator* allocator = cnp.NpyString_acquire_allocator(
        <cnp.PyArray_StringDTypeObject*>cnp.PyArray_DESCR(result)
    )
    for i in range(count):
        start, stop = offsets[indices[i]], offsets[indices[i] + 1]
        if stop > start:
            failed |= cnp.NpyString_pack(
                allocator, <cnp.npy_packed_static_string*>(slots + i * stride),
                <const char*>&data[start], stop - start,
            )
    cnp.NpyString_release_allocator(allocator)
    if failed:
        raise MemoryError
    return result
