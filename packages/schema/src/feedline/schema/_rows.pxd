"""What the kernels that copy rows have in common."""

cimport numpy as cnp
from libc.stdint cimport int64_t

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    CACHE_LINE = 64
    PREFETCHED_BYTES = 512  # the hardware follows longer rows on its own

# One of the arrays that rows are copied from.
cdef struct Part:
    const char* data
    Py_ssize_t stride
    Py_ssize_t length
    void* dtype

# Row i of a result is row indices[i] of part which[i]. With only one part, `which` is NULL.
cdef struct Rows:
    const int64_t* which
    const int64_t* indices
    Py_ssize_t count


cdef inline int64_t part_number(Rows rows, Py_ssize_t i) noexcept nogil:
    return rows.which[i] if rows.which else 0


cdef inline const char* row_address(const Part* parts, Rows rows, Py_ssize_t i) noexcept nogil:
    cdef const Part* part = parts + part_number(rows, i)
    return part.data + rows.indices[i] * part.stride


cdef inline Py_ssize_t rows_ahead(Py_ssize_t width) noexcept nogil:
    """The rows between asking for memory and using it. Narrow ones go by more quickly."""
    return 128 if width <= 16 else 24


cdef inline void prefetch_bytes(const char* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t offset = CACHE_LINE
    prefetch(start)
    if size > 8:
        size = min(size, PREFETCHED_BYTES)
        while offset < size:
            prefetch(start + offset)
            offset += CACHE_LINE
        prefetch(start + size - 1)


cdef inline Py_ssize_t packed_row_width(cnp.ndarray array) noexcept:
    """The bytes in a row if they lie side by side, else -1."""
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(array)
    cdef int axis
    for axis in range(array.ndim - 1, 0, -1):
        if array.shape[axis] > 1 and array.strides[axis] != width and cnp.PyArray_SIZE(array):
            return -1
        width *= array.shape[axis]
    return width if array.ndim else -1


cdef inline bint holds_plain_bytes(cnp.ndarray array) noexcept:
    """Whether the values are numbers or times, which a copy of their bytes copies."""
    return cnp.PyArray_ISNUMBER(array) or cnp.PyArray_TYPE(array) in (
        cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA
    )


cdef inline cnp.ndarray as_int64(values):
    """`values` as a flat int64 array with no stride: itself, if it is one."""
    return cnp.PyArray_FROMANY(
        values, cnp.NPY_INT64, 1, 1, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )


cdef inline cnp.ndarray new_int64(cnp.npy_intp count):
    return cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)
