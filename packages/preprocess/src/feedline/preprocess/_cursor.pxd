"""Reading a column of text or numbers as keys of bytes."""

cimport numpy as cnp
from libc.math cimport floor
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

# NumPy declares these as needing the GIL, but they have a lock of their own.
cdef extern from "numpy/arrayobject.h" nogil:
    cnp.npy_string_allocator* NpyString_acquire_allocator(const cnp.PyArray_StringDTypeObject*)
    void NpyString_release_allocator(cnp.npy_string_allocator* allocator)
    int NpyString_load(
        cnp.npy_string_allocator*, const cnp.npy_packed_static_string*, cnp.npy_static_string*
    )

cdef struct Key:
    # The UTF-8 of a text, or a number's 8 bytes. An empty key is a missing value.
    const char* data
    size_t size

cdef struct Cursor:
    # Reads the keys of a column: text, float64, int64, uint64, or what `entries` returned.
    char kind
    const char* items
    Py_ssize_t stride
    const char* joined
    const cnp.PyArray_StringDTypeObject* descriptor
    cnp.npy_string_allocator* allocator
    char[9] number


cdef inline Key number_key(Cursor* cursor, const char* item) noexcept nogil:
    """Equal numbers get equal keys whatever their dtype. Those that no int64 holds are tagged."""
    cdef double value
    cdef int64_t whole
    cdef uint64_t large
    memcpy(cursor.number, item, 8)
    if cursor.kind == b"u":
        memcpy(&whole, item, 8)
        cursor.number[8] = b"u"
        return Key(&cursor.number[0], 8 + (whole < 0))
    memcpy(&value, item, 8)
    if value != value:
        return Key(&cursor.number[0], 0)
    if -2.0**63 <= value < 2.0**63 and <int64_t>value == value:
        whole = <int64_t>value
        memcpy(cursor.number, &whole, 8)
        return Key(&cursor.number[0], 8)
    cursor.number[8] = b"f"
    if 0 < value < 2.0**64 and floor(value) == value:
        large = <uint64_t>value
        memcpy(cursor.number, &large, 8)
        cursor.number[8] = b"u"
    return Key(&cursor.number[0], 9)


cdef inline Key key_at(Cursor* cursor, Py_ssize_t row) noexcept nogil:
    cdef const char* item = cursor.items + row * cursor.stride
    cdef const int64_t* offsets = <const int64_t*>item
    cdef cnp.npy_static_string text
    if cursor.kind == b"i":
        return Key(item, 8)
    if cursor.kind == b"T":
        if NpyString_load(cursor.allocator, <const cnp.npy_packed_static_string*>item, &text):
            return Key(item, 0)
        return Key(text.buf, text.size)
    if cursor.kind == b"j":
        return Key(cursor.joined + offsets[0], offsets[1] - offsets[0])
    return number_key(cursor, item)


cdef inline Py_ssize_t open_cursor(Cursor* cursor, keys) except -1:
    """Set `cursor` to read `keys`, and count them. Read between `lock_text` and `unlock_text`."""
    cdef cnp.ndarray array, joined
    if isinstance(keys, tuple):
        joined, array = keys
        cursor.kind, cursor.joined = b"j", joined.data
    else:
        array = keys
        cursor.kind = ord(array.dtype.kind)
    if array.ndim != 1 or not (
        cursor.kind == b"T" or (cursor.kind in b"fiuj" and cnp.PyArray_ITEMSIZE(array) == 8)
    ):
        raise TypeError(f"cannot read keys from {array.ndim} dimensions of {array.dtype}")
    cursor.items, cursor.stride = array.data, array.strides[0]
    cursor.allocator = NULL
    cursor.descriptor = <const cnp.PyArray_StringDTypeObject*>cnp.PyArray_DESCR(array)
    return array.shape[0] - (cursor.kind == b"j")


cdef inline void lock_text(Cursor* cursor) noexcept nogil:
    if cursor.kind == b"T":
        cursor.allocator = NpyString_acquire_allocator(cursor.descriptor)


cdef inline void unlock_text(Cursor* cursor) noexcept nogil:
    if cursor.allocator:
        NpyString_release_allocator(cursor.allocator)
