cimport numpy as cnp

from feedline.schema._rows cimport Part, Rows

cdef bint is_plain_text(cnp.ndarray array) except -1
cdef bint copy_long_strings(
    const Part* parts, Rows rows, Py_ssize_t row_bytes, char* target, void* target_dtype
) noexcept nogil
