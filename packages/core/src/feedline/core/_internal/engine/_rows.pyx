"""Columns as the elements that users and their functions get."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t
from libc.string cimport memcpy

import numpy as np

from feedline.schema import TextColumn
from feedline.schema.columns import gather, materialize

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* kind, cnp.PyArray_Descr* dtype, int ndim, cnp.npy_intp* shape,
        cnp.npy_intp* strides, void* data, int flags, PyObject* parent,
    )
    PyTypeObject PyArray_Type
    object PyArray_ToScalar(void* data, cnp.ndarray array)

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* value)


cdef inline object view(cnp.ndarray array, Py_ssize_t row, int ndim, cnp.npy_intp* shape):
    """The array's last `ndim` dimensions from `row` on: a slice without the cost of indexing."""
    Py_INCREF(<object>cnp.PyArray_DESCR(array))
    cdef cnp.ndarray part = PyArray_NewFromDescr(
        &PyArray_Type, cnp.PyArray_DESCR(array), ndim, shape,
        array.strides + (array.ndim - ndim), array.data + row * array.strides[0],
        cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE, NULL,
    )
    cnp.set_array_base(part, array)
    return part


cdef inline bint is_text(column) except -1:
    if type(column) is cnp.ndarray:
        return column.dtype.kind == "T" and column.ndim == 1
    return isinstance(column, TextColumn)


@cython.final
cdef class Elements:
    """The `count` rows of a column, or of dicts and tuples of columns, each made when asked for.

    A row that is used and freed before the next one is made stays in the processor's cache.
    """

    def __init__(self, columns, Py_ssize_t count):
        self.count = count
        if isinstance(columns, dict):
            self.names, self.template = list(columns), dict.fromkeys(columns)
            self.parts = [Elements(column, count) for column in columns.values()]
        elif isinstance(columns, tuple):
            self.parts = [Elements(column, count) for column in columns]
        elif len(columns) != count:
            raise ValueError(f"a column has {len(columns)} rows in place of {count}")
        elif is_plain(columns):
            self.array = columns
            self.can_refill = columns.itemsize == 8 and columns.dtype.kind in "iufMm"
        elif type(columns) is list:
            self.values = columns
        elif hasattr(columns, "lazy_rows"):
            self.lazy_values = columns.lazy_rows()
        elif is_text(columns):
            self.values = columns.tolist()
        else:
            self.values = list(materialize(columns))

    cdef object at(self, Py_ssize_t row):
        if self.values is not None:
            return self.values[row]
        if self.lazy_values is not None:
            return self.lazy_values[row]
        if self.array is not None and self.array.ndim == 1:
            return self.scalar_at(self.array.data + row * self.array.strides[0])
        if self.array is not None:
            return view(self.array, row, self.array.ndim - 1, self.array.shape + 1)
        if self.template is None:
            return tuple([(<Elements>part).at(row) for part in self.parts])
        # Copying a dict that has its keys already is quicker than growing an empty one.
        cdef dict fields = self.template.copy()
        cdef Py_ssize_t i
        for i in range(len(self.parts)):
            fields[self.names[i]] = (<Elements>self.parts[i]).at(row)
        return fields

    cdef object call(self, function, Py_ssize_t row):
        """Of a tuple of columns, call `function` with an argument from each."""
        if len(self.parts) == 1:
            return function((<Elements>self.parts[0]).at(row))
        if len(self.parts) == 2:
            return function((<Elements>self.parts[0]).at(row), (<Elements>self.parts[1]).at(row))
        return function(*self.at(row))

    cdef object scalar_at(self, char* data):
        """As `zip` does with its tuples, refill the last scalar if nobody else holds it."""
        if self.scalar is not None and Py_REFCNT(<PyObject*>self.scalar) == 1:
            memcpy(&(<PyDoubleScalarObject*>self.scalar).obval, data, 8)
            return self.scalar
        scalar = PyArray_ToScalar(data, self.array)
        if self.can_refill:
            self.scalar = scalar
        return scalar


def elements(columns, Py_ssize_t count):
    """Return the `count` rows of a column, or of dicts and tuples of columns, as a list."""
    cdef Elements rows = Elements(columns, count)
    cdef Py_ssize_t row
    return [rows.at(row) for row in range(count)]


def copy_of_row(columns, Py_ssize_t row):
    """Return one of the `elements`, without a look at the others and in memory of its own."""
    cdef cnp.ndarray array
    if is_plain(columns) and 0 <= row < len(columns):
        array = columns
        if array.ndim == 1:
            return PyArray_ToScalar(array.data + row * array.strides[0], array)
        return view(array, row, array.ndim - 1, array.shape + 1).copy()
    if isinstance(columns, dict):
        return {name: copy_of_row(column, row) for name, column in columns.items()}
    if isinstance(columns, tuple):
        return tuple([copy_of_row(column, row) for column in columns])
    if isinstance(columns, TextColumn):
        return text_at(columns.data, columns.offsets, row)
    if is_text(columns):
        return columns[row]
    return elements(gather(columns, np.array([row])), 1)[0]


cdef str text_at(cnp.ndarray data, cnp.ndarray offsets, Py_ssize_t row):
    if not 0 <= row < offsets.shape[0] - 1:
        raise IndexError(f"row {row} is outside a column of {offsets.shape[0] - 1}")
    cdef int64_t[2] span
    memcpy(span, <int64_t*>offsets.data + row, sizeof(span))
    if not 0 <= span[0] <= span[1] <= data.shape[0]:
        raise ValueError("the offsets of the text are out of order")
    return PyUnicode_DecodeUTF8(data.data + span[0], span[1] - span[0], NULL)
