"""Cutting a column into consecutive slices, and joining rows into one array."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from feedline.schema._rows cimport as_int64, new_int64

import numpy as np

from feedline.schema._spans import SpanColumn

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* kind, cnp.PyArray_Descr* dtype, int ndim, cnp.npy_intp* shape,
        cnp.npy_intp* strides, void* data, int flags, PyObject* parent,
    )
    PyTypeObject PyArray_Type


cdef object view(cnp.ndarray array, Py_ssize_t start, Py_ssize_t stop):
    """`array[start:stop]`, without the cost of indexing."""
    cdef cnp.npy_intp[64] shape
    memcpy(shape, array.shape, array.ndim * sizeof(cnp.npy_intp))
    shape[0] = stop - start
    Py_INCREF(<object>cnp.PyArray_DESCR(array))
    cdef cnp.ndarray part = PyArray_NewFromDescr(
        &PyArray_Type, cnp.PyArray_DESCR(array), array.ndim, shape, array.strides,
        array.data + start * array.strides[0],
        cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE, NULL,
    )
    cnp.set_array_base(part, array)
    return part


cdef list split(column, const int64_t* bounds, Py_ssize_t count):
    cdef Py_ssize_t i, length
    if isinstance(column, dict):
        fields = [(name, split(field, bounds, count)) for name, field in column.items()]
        return [{name: slices[i] for name, slices in fields} for i in range(count)]
    if isinstance(column, SpanColumn):
        return split_spans(column, bounds, count)
    length = len(column)
    check_bounds(bounds, count, length)
    if type(column) is cnp.ndarray:
        return [view(column, bounds[i], bounds[i + 1]) for i in range(count)]
    return [column[bounds[i]:bounds[i + 1]] for i in range(count)]


cdef int check_bounds(const int64_t* bounds, Py_ssize_t count, Py_ssize_t length) except -1:
    cdef Py_ssize_t i
    for i in range(count):
        if not 0 <= bounds[i] <= bounds[i + 1] <= length:
            raise IndexError(f"rows {bounds[i]} to {bounds[i + 1]} are outside {length} rows")
    return 0


cdef list split_spans(column, const int64_t* bounds, Py_ssize_t count):
    """The slices share their items with the column, and have offsets of their own, from 0."""
    given, items, shapes = column._buffers()
    cdef cnp.ndarray offsets = as_int64(given), item_bounds = new_int64(count + 1), own
    cdef const int64_t* ends = <int64_t*>offsets.data
    cdef int64_t* firsts = <int64_t*>item_bounds.data
    cdef int64_t* own_ends
    cdef Py_ssize_t i, row, start, rows
    cdef int64_t first
    cdef list slices = []
    if not count:
        return slices
    check_bounds(bounds, count, len(offsets) - 1)
    for i in range(count + 1):
        firsts[i] = ends[bounds[i]]
    cdef list item_slices = list(zip(*[split(flat, firsts, count) for flat in items]))
    cdef list shape_slices = [None] * count if shapes is None else split(shapes, bounds, count)
    with_buffers = column._with_buffers
    for i in range(count):
        start, rows, first = bounds[i], bounds[i + 1] - bounds[i], firsts[i]
        own = new_int64(rows + 1)
        own_ends = <int64_t*>own.data
        for row in range(rows + 1):
            own_ends[row] = ends[start + row] - first
        slices.append(with_buffers(own, item_slices[i], shape_slices[i]))
    return slices


def split_rows(column, offsets):
    """The slices of a column or block between consecutive offsets. Arrays give views."""
    cdef cnp.ndarray bounds = as_int64(offsets)
    return split(column, <int64_t*>bounds.data, max(len(bounds) - 1, 0))


def join_arrays(list rows):
    """Numeric arrays that differ at most in their first dimension, end to end, and their offsets.

    `None` if the rows are anything else.
    """
    cdef Py_ssize_t i
    cdef cnp.ndarray first = None, row, offsets = new_int64(len(rows) + 1)
    cdef int64_t* ends = <int64_t*>offsets.data
    cdef bint are_contiguous = True
    ends[0] = 0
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
        are_contiguous &= cnp.PyArray_IS_C_CONTIGUOUS(row)
    if not rows:
        return None
    if not are_contiguous or not cnp.PyArray_ISNOTSWAPPED(first):
        return cnp.PyArray_Concatenate(rows, 0), offsets
    # NumPy takes several times as long for each row.
    cdef cnp.ndarray values = np.empty((ends[len(rows)], *np.shape(first)[1:]), first.dtype)
    cdef char* target = values.data
    for row in rows:
        memcpy(target, row.data, cnp.PyArray_NBYTES(row))
        target += cnp.PyArray_NBYTES(row)
    return values, offsets


def join_numbers(list rows):
    """An array of rows that are all `float`, or all `int` within 64 bits, or else `None`."""
    cdef Py_ssize_t count = len(rows), i
    cdef int overflow = 0
    kind = type(rows[0]) if count else None
    if kind is not int and kind is not float:
        return None
    cdef cnp.ndarray array = np.empty(count, np.int64 if kind is int else np.float64)
    for i in range(count):
        row = rows[i]
        if type(row) is not kind:
            return None
        if kind is float:
            (<double*>array.data)[i] = row
        else:
            (<int64_t*>array.data)[i] = PyLong_AsLongLongAndOverflow(row, &overflow)
            if overflow:
                return None
    return array
