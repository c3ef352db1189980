"""Padding rows of numbers that differ only in their first dimension."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from feedline.schema._rows cimport as_int64, holds_plain_bytes, packed_row_width

import numpy as np

cnp.import_array()

cdef struct Batch:
    const char* values
    const int64_t* offsets
    Py_ssize_t rows
    Py_ssize_t item_bytes
    Py_ssize_t row_bytes
    char* target
    const char* filler  # copies of the padding value; none for zeros
    Py_ssize_t filler_bytes


def pad_numbers(list batches, shape, filler_for, bint pads_left, truncate):
    """Each batch padded to `shape`, or `None` in its place if it is not for this kernel.

    `shape` is `None`, or a list in which -1 is the size of the largest row.
    `filler_for(dtype)` gives the bytes of any number of padding values, or none for zeros.
    `truncate` is the side from which longer rows are cut, or `None`.
    """
    cdef vector[Batch] jobs
    cdef list results = [], keep_alive = []
    cdef dict fillers = {}
    cdef cnp.ndarray values, offsets, result
    cdef Py_ssize_t length, width
    cdef bytes filler
    cdef size_t i
    cdef bint cuts_left = truncate == "left"
    for batch in batches:
        results.append(None)
        if getattr(batch, "shapes", ()) is not None or not isinstance(batch.values, cnp.ndarray):
            continue
        values, offsets = batch.values, as_int64(batch.offsets)
        if not (holds_plain_bytes(values) and cnp.PyArray_IS_C_CONTIGUOUS(values)):
            continue
        length = longest_row(offsets, len(values))
        length = padded_length(values, length, shape, truncate is not None)
        if length < 0:
            continue
        dtype = values.dtype
        if dtype not in fillers:
            fillers[dtype] = filler_for(dtype)
        filler, width = fillers[dtype], packed_row_width(values)
        result = np.empty((len(offsets) - 1, length) + (<object>values).shape[1:], dtype)
        results[len(results) - 1] = result
        keep_alive.append((values, offsets))
        jobs.push_back(Batch(
            values.data, <int64_t*>offsets.data, len(result), width, length * width, result.data,
            filler, len(filler),
        ))
    if not jobs.empty():
        with nogil:
            for i in range(jobs.size()):
                pad_batch(jobs[i], pads_left, cuts_left)
    return results


cdef Py_ssize_t longest_row(cnp.ndarray offsets, Py_ssize_t items) except -1:
    cdef const int64_t* ends = <int64_t*>offsets.data
    cdef Py_ssize_t longest = 0, row
    for row in range(len(offsets) - 1):
        if not 0 <= ends[row] <= ends[row + 1] <= items:
            raise ValueError(f"the offsets of row {row} are out of order")
        longest = max(longest, ends[row + 1] - ends[row])
    return longest


cdef Py_ssize_t padded_length(
    cnp.ndarray values, Py_ssize_t longest, list shape, bint may_cut
) except -2:
    """The length of a padded row, or -1 if `shape` asks for more than a longer first dimension."""
    cdef int axis
    if shape is None:
        return longest
    if len(shape) != values.ndim:
        return -1
    for axis in range(1, values.ndim):
        if shape[axis] not in (-1, values.shape[axis]):
            return -1
    if shape[0] == -1:
        return longest
    return shape[0] if shape[0] >= (0 if may_cut else longest) else -1


cdef void pad_batch(Batch batch, bint pads_left, bint cuts_left) noexcept nogil:
    cdef char* row = batch.target
    cdef const char* values
    cdef Py_ssize_t i, size, used
    for i in range(batch.rows):
        size = (batch.offsets[i + 1] - batch.offsets[i]) * batch.item_bytes
        used = min(size, batch.row_bytes)
        values = batch.values + batch.offsets[i] * batch.item_bytes
        memcpy(row + pads_left * (batch.row_bytes - used), values + cuts_left * (size - used), used)
        fill(row if pads_left else row + used, batch.row_bytes - used, batch)
        row += batch.row_bytes


cdef inline void fill(char* target, Py_ssize_t size, const Batch& batch) noexcept nogil:
    cdef Py_ssize_t done = 0, step
    if not batch.filler_bytes:
        memset(target, 0, size)
    while batch.filler_bytes and done < size:
        step = min(batch.filler_bytes, size - done)
        memcpy(target + done, batch.filler, step)
        done += step


def item_masks(list offsets, list widths, bint pads_left):
    """For the offsets of each batch's rows, which places hold items once they have a width."""
    cdef list results = []
    cdef cnp.ndarray ends, result
    cdef cnp.npy_intp[2] shape
    cdef Py_ssize_t row, width, used
    for batch, width in zip(offsets, widths, strict=True):
        ends = as_int64(batch)
        shape[0], shape[1] = len(ends) - 1, width
        result = cnp.PyArray_ZEROS(2, shape, cnp.NPY_BOOL, 0)
        for row in range(shape[0]):
            used = (<int64_t*>ends.data)[row + 1] - (<int64_t*>ends.data)[row]
            used = max(min(used, width), 0)
            memset(result.data + row * width + pads_left * (width - used), 1, used)
        results.append(result)
    return results
