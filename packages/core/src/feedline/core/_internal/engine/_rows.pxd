cimport cython
cimport numpy as cnp

cdef extern from "numpy/arrayscalars.h":
    ctypedef struct PyDoubleScalarObject:  # All of NumPy's numbers begin like this one.
        double obval


cdef inline bint is_plain(value):
    """Whether this is an ndarray whose bytes are its values."""
    if type(value) is not cnp.ndarray:
        return False
    cdef int kind = cnp.PyArray_TYPE(value)
    return (
        kind < cnp.NPY_OBJECT or kind in (cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA, cnp.NPY_FLOAT16)
    ) and cnp.PyArray_ISNOTSWAPPED(value)


@cython.final
cdef class Elements:
    cdef Py_ssize_t count
    cdef list values, names, parts
    cdef cnp.ndarray array
    cdef dict template
    cdef object scalar, lazy_values
    cdef bint can_refill

    cdef object at(self, Py_ssize_t row)
    cdef object call(self, function, Py_ssize_t row)
    cdef object scalar_at(self, char* data)
