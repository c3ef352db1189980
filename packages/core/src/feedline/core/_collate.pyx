"""The per-row loops: columns into elements, user code over rows, and rows into columns."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from collections.abc import Mapping

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* kind, cnp.PyArray_Descr* dtype, int ndim, cnp.npy_intp* shape,
        cnp.npy_intp* strides, void* data, int flags, PyObject* parent,
    )
    PyTypeObject PyArray_Type
    bint PyArray_CheckAnyScalarExact(object value)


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


cdef inline bint is_plain(value):
    """Whether this is an ndarray whose bytes are its values."""
    if type(value) is not cnp.ndarray:
        return False
    cdef int kind = cnp.PyArray_TYPE(value)
    return (
        kind < cnp.NPY_OBJECT or kind in (cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA, cnp.NPY_FLOAT16)
    ) and cnp.PyArray_ISNOTSWAPPED(value)


def cut(column, const int64_t[::1] offsets):
    """The slices of a column between consecutive offsets."""
    cdef Py_ssize_t count = offsets.shape[0] - 1, i
    if not is_plain(column):
        return [column[offsets[i]:offsets[i + 1]] for i in range(count)]
    cdef cnp.ndarray array = column
    cdef cnp.npy_intp[64] shape
    cdef list parts = []
    memcpy(shape, array.shape, array.ndim * sizeof(cnp.npy_intp))
    for i in range(count):
        if not 0 <= offsets[i] <= offsets[i + 1] <= len(array):
            raise IndexError("the offsets lie outside the column")
        shape[0] = offsets[i + 1] - offsets[i]
        parts.append(view(array, offsets[i], array.ndim, shape))
    return parts


cpdef list elements(columns, Py_ssize_t count):
    """Turn a column, or dicts and tuples of columns, into `count` values of the same structure."""
    cdef Py_ssize_t i
    cdef cnp.ndarray array
    cdef list rows, items
    if isinstance(columns, dict):
        # Copying a dict that has its keys already is quicker than growing an empty one.
        rows = [(<dict>columns).copy() for _ in range(count)]
        for name, column in columns.items():
            items = elements(column, count)
            for i in range(count):
                (<dict>rows[i])[name] = items[i]
        return rows
    if isinstance(columns, tuple):
        return list(zip(*[elements(column, count) for column in columns])) or [()] * count
    if len(columns) != count:
        raise ValueError(f"a column has {len(columns)} rows in place of {count}")
    if is_plain(columns) and (<cnp.ndarray>columns).ndim > 1:
        array = columns
        return [view(array, i, array.ndim - 1, array.shape + 1) for i in range(count)]
    return columns if type(columns) is list else list(columns)


class StructureError(Exception):
    """A row is not built like the rows before it."""


cdef class Collector:
    """Copies up to `capacity` rows as they arrive, so that their owner may reuse them.

    Arrays of one dtype and shape go straight into one matrix; other values end up in a list.
    Dicts, and a tuple at the top, get a collector for each of their parts. `convert` copies any
    other value that is not a NumPy array or a number.
    """

    cdef readonly Py_ssize_t count
    cdef Py_ssize_t capacity, row_bytes
    cdef object convert
    cdef bint is_top
    cdef cnp.ndarray matrix
    cdef list values, parts
    cdef dict fields

    def __init__(self, Py_ssize_t capacity, convert, bint is_top=True):
        self.capacity, self.convert, self.is_top = capacity, convert, is_top

    cpdef int add(self, value) except -1:
        if self.count == self.capacity:
            raise IndexError("the collector is full")
        if self.is_top and isinstance(value, tuple):
            self.add_parts(tuple(value))
        elif self.parts is not None:
            raise StructureError(f"a {type(value).__name__} follows rows that were tuples")
        else:
            if not is_plain(value):
                value = self.as_plain(value)
            if isinstance(value, dict):
                self.add_fields(value)
            elif self.fields is not None:
                raise StructureError(f"a {type(value).__name__} follows values that were dicts")
            else:
                self.add_value(value)
        self.count += 1
        return 0

    cdef object as_plain(self, value):
        if type(value) is str or type(value) is bytes or type(value) is dict:
            return value
        if PyArray_CheckAnyScalarExact(value) or type(value) in (int, float, bool):
            array = cnp.PyArray_FROM_O(value)
            if is_plain(array):
                return array
        return dict(value) if isinstance(value, Mapping) else self.convert(value)

    cdef int add_parts(self, tuple row) except -1:
        cdef Py_ssize_t i
        if not self.count:
            self.parts = [Collector(self.capacity, self.convert, False) for _ in row]
        if self.parts is None or len(self.parts) != len(row):
            raise StructureError(f"a tuple of {len(row)} values follows rows of another length")
        for i in range(len(row)):
            (<Collector>self.parts[i]).add(row[i])
        return 0

    cdef int add_fields(self, dict row) except -1:
        if not self.count:
            self.fields = {name: Collector(self.capacity, self.convert, False) for name in row}
        if self.fields is None or self.fields.keys() != row.keys():
            before = f"the keys {list(self.fields)}" if self.fields else "other values"
            raise StructureError(f"a dict with the keys {list(row)} follows {before}")
        for name, value in row.items():
            (<Collector>self.fields[name]).add(value)
        return 0

    cdef int add_value(self, value) except -1:
        cdef cnp.ndarray array
        if is_plain(value):
            array = value
            if not self.count:
                self.matrix = np.empty((self.capacity, *value.shape), value.dtype)
                self.row_bytes = cnp.PyArray_NBYTES(array)
            if self.matrix is not None and self.fits(array):
                if not cnp.PyArray_IS_C_CONTIGUOUS(array):
                    array = cnp.PyArray_GETCONTIGUOUS(array)
                memcpy(self.matrix.data + self.count * self.row_bytes, array.data, self.row_bytes)
                return 0
            value = value.copy() if array.ndim else value[()]
        if self.values is None:
            self.values = list(self.matrix[:self.count].copy()) if self.count else []
            self.matrix = None
        self.values.append(value)
        return 0

    cdef inline bint fits(self, cnp.ndarray array):
        return (
            array.ndim == self.matrix.ndim - 1
            and cnp.PyArray_CompareLists(array.shape, self.matrix.shape + 1, array.ndim)
            and cnp.PyArray_EquivArrTypes(array, self.matrix)
        )

    def columns(self, Py_ssize_t count=-1):
        """The complete rows as a column, or as a dict or tuple of columns."""
        count = self.count if count < 0 else count
        if self.parts is not None:
            return tuple([part.columns(count) for part in self.parts])
        if self.fields is not None:
            return {name: part.columns(count) for name, part in self.fields.items()}
        return (self.values or [])[:count] if self.matrix is None else self.matrix[:count]

    def add_from(self, rows):
        """Take rows from an iterator until full. Returns whether it may have more."""
        for row in rows:
            self.add(row)
            if self.count == self.capacity:
                return True
        return False

    def add_results(self, function, list arguments, int64_t[::1] progress):
        """Call `function` on one item of each list in turn. `progress[0]` says on which."""
        cdef Py_ssize_t i
        cdef list items = arguments[0] if len(arguments) == 1 else None
        if any([len(column) < self.capacity for column in arguments]):
            raise ValueError("there are fewer arguments than rows")
        for i in range(self.capacity):
            progress[0] = i
            if items is not None:
                self.add(function(items[i]))
            else:
                self.add(function(*[column[i] for column in arguments]))
