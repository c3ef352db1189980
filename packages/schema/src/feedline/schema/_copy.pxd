cimport numpy as cnp
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from feedline.schema._rows cimport Part, Rows


cdef class Job:
    cdef Copier copier
    cdef Rows rows
    cdef list arrays
    cdef vector[char*] targets
    cdef void* target_dtype
    cdef cnp.ndarray offsets, starts
    cdef int64_t* offsets_data
    cdef int64_t* starts_data


cdef class Copier:
    cdef bint measures

    cdef int prepare(self, Job job) except -1
    cdef int measure(self, Job job) except -1 nogil
    cdef int allocate(self, Job job) except -1
    cdef int fill(self, Job job) except -1 nogil


cdef class ArrayCopier(Copier):
    cdef list arrays
    cdef vector[Part] parts
    cdef Py_ssize_t width

    cdef cnp.ndarray new_array(self, Py_ssize_t count)


cdef class SpanCopier(Copier):
    cdef ArrayCopier offsets
    cdef list items
    cdef vector[void*] item_pointers
    cdef vector[int64_t] item_counts


cdef ArrayCopier array_copier(list arrays)
