"""Moving text between flat UTF-8, StringDType arrays and Python strings.

Each StringDType array has a lock, which NumPy waits for with the GIL held. So nothing here
allocates through Python, which may need the GIL, while it holds the lock of a shared array.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memset
from libcpp.vector cimport vector

from feedline.schema._rows cimport as_int64, new_int64, part_number, prefetch_bytes, row_address

import numpy as np

from feedline.schema.errors import DataError, excerpt

cnp.import_array()

# NumPy's own declarations ask for the GIL, which these functions do not need.
cdef extern from * nogil:
    """
    #define lock_strings(dtype) NpyString_acquire_allocator((PyArray_StringDTypeObject*)(dtype))
    #define load_string(lock, slot, text) \\
        NpyString_load(lock, (const npy_packed_static_string*)(slot), text)
    #define pack_string(lock, slot, text, size) \\
        NpyString_pack(lock, (npy_packed_static_string*)(slot), text, size)
    """
    cnp.npy_string_allocator* lock_strings(void* dtype)
    void unlock_strings "NpyString_release_allocator"(cnp.npy_string_allocator* lock)
    int load_string(cnp.npy_string_allocator* lock, const char* slot, cnp.npy_static_string* text)
    int pack_string(cnp.npy_string_allocator* lock, char* slot, const char* text, size_t size)

cdef enum:
    SHORT = 16  # strings of fewer bytes may lie inside their slot of the array
    RUN = 64  # long strings that are read for each time that the lock is taken

cdef object TEXT = np.empty(0, np.dtypes.StringDType()).dtype
cdef Py_ssize_t SLOT = TEXT.itemsize

# NumPy keeps a short string in its slot, with a tag for its size in the last byte. Writing that
# directly is several times faster than its API, but the layout is not promised. So it is learnt
# from what NumPy writes, and if it is anything else, no string counts as short.
cdef size_t short_limit = 0
cdef uint64_t[SHORT][2] short_masks
cdef uint64_t[SHORT][2] short_tags
cdef uint8_t[256] short_sizes  # for each tag, or 0 for a string that is long or empty


cdef int learn_short_strings() except -1:
    global short_limit
    cdef bytes letters = b"abcdefghijklmno"
    cdef cnp.ndarray probe = np.array(
        [letters[:n].decode() for n in range(SHORT)] + ["x" * SHORT, "x" * 999, "x" * SHORT], TEXT
    )
    probe[SHORT + 2] = "x" * 999  # A string that has grown is kept in yet another way.
    cdef const uint8_t* slots = <uint8_t*>probe.data
    cdef int size
    if SLOT != SHORT:
        return 0
    tags = [slots[size * SHORT + SHORT - 1] for size in range(len(probe))]
    for size in range(SHORT):
        if memcmp(slots + size * SHORT, <char*>letters, size) or tags.count(tags[size]) > 1:
            return 0
    for size in range(SHORT):
        memset(short_masks[size], 0xFF, size)
        (<uint8_t*>short_tags[size])[SHORT - 1] = tags[size]
        short_sizes[<uint8_t>tags[size]] = size
    short_limit = SHORT
    return 0


learn_short_strings()


cdef inline void pack_short(char* slot, const char* text, size_t size) noexcept nogil:
    """Reads SHORT bytes of `text`, whatever `size` is."""
    cdef uint64_t[2] words
    memcpy(words, text, SHORT)
    words[0] = words[0] & short_masks[size][0] | short_tags[size][0]
    words[1] = words[1] & short_masks[size][1] | short_tags[size][1]
    memcpy(slot, words, SHORT)


cdef bint is_plain_text(cnp.ndarray array) except -1:
    """Whether this is a StringDType array that has no marker for missing values."""
    return cnp.PyArray_TYPE(array) == cnp.NPY_VSTRING and array.dtype == TEXT


cdef bint copy_long_strings(
    const Part* parts, Rows rows, Py_ssize_t row_bytes, char* target, void* target_dtype
) noexcept nogil:
    """Finish a bytewise copy of `rows`: give `target` its own copy of each string that lies
    outside its slot. Returns whether there was memory for that."""
    cdef char* slots[RUN]
    cdef const char* sources[RUN]
    cdef Py_ssize_t i, offset, waiting = 0
    cdef void* dtype = NULL
    cdef Scratch scratch = Scratch(NULL, 0)
    cdef bint done = True
    cdef char* slot
    for i in range(rows.count):
        offset = 0
        while offset < row_bytes:
            slot = target + i * row_bytes + offset
            if not short_sizes[<uint8_t>slot[SLOT - 1]]:
                memset(slot, 0, SLOT)
                if waiting == RUN or (waiting and dtype != parts[part_number(rows, i)].dtype):
                    done &= copy_run(sources, dtype, slots, target_dtype, waiting, &scratch)
                    waiting = 0
                dtype = parts[part_number(rows, i)].dtype
                slots[waiting], sources[waiting] = slot, row_address(parts, rows, i) + offset
                waiting += 1
            offset += SLOT
    if waiting:
        done &= copy_run(sources, dtype, slots, target_dtype, waiting, &scratch)
    free(scratch.data)
    return done


cdef struct Scratch:
    char* data
    size_t size


cdef bint copy_run(
    const char** sources, void* source_dtype, char** slots, void* target_dtype, Py_ssize_t count,
    Scratch* scratch,
) noexcept nogil:
    cdef cnp.npy_static_string[RUN] texts
    cdef size_t total = 0
    cdef Py_ssize_t i
    cdef int failed = 0
    cdef char* place
    cdef cnp.npy_string_allocator* lock = lock_strings(source_dtype)
    for i in range(count):
        texts[i].size = 0
        failed |= load_string(lock, sources[i], &texts[i])
        prefetch_bytes(texts[i].buf, texts[i].size)
        total += texts[i].size
    if total >= scratch.size:
        place = <char*>realloc(scratch.data, 2 * total + 1)
        if place:
            scratch[0] = Scratch(place, 2 * total + 1)
        failed |= not place
    place = scratch.data
    if not failed:
        for i in range(count):
            if texts[i].size:
                memcpy(place, texts[i].buf, texts[i].size)
            texts[i].buf = place
            place += texts[i].size
    unlock_strings(lock)
    lock = lock_strings(target_dtype)
    if not failed:
        for i in range(count):
            failed |= pack_string(lock, slots[i], texts[i].buf, texts[i].size)
    unlock_strings(lock)
    return not failed


@cython.final
cdef class FlatText:
    """The buffers of a TextColumn, held so that they can be read without the GIL."""

    cdef cnp.ndarray data_array, offsets_array
    cdef const char* data
    cdef const int64_t* offsets
    cdef Py_ssize_t size, count

    def __init__(self, data, offsets):
        self.data_array = cnp.PyArray_FROMANY(data, cnp.NPY_UINT8, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)
        self.offsets_array = as_int64(offsets)
        self.data, self.offsets = self.data_array.data, <int64_t*>self.offsets_array.data
        self.size, self.count = len(self.data_array), max(len(self.offsets_array) - 1, 0)

    cdef int pack_into(self, char* slots, void* dtype) except -1 nogil:
        cdef const int64_t* offsets = self.offsets
        cdef Py_ssize_t size = self.size, i
        cdef int64_t start, stop
        cdef int failed = 0
        cdef bint in_order = True
        cdef cnp.npy_string_allocator* lock = lock_strings(dtype)
        for i in range(self.count):
            start, stop = offsets[i], offsets[i + 1]
            if not 0 <= start <= stop <= size:
                in_order = False
                break
            if <size_t>(stop - start) < short_limit and start + SHORT <= size:
                pack_short(slots + i * SHORT, self.data + start, stop - start)
            else:
                failed |= pack_string(lock, slots + i * SLOT, self.data + start, stop - start)
        unlock_strings(lock)
        if not in_order:
            raise ValueError("the offsets of the text are out of order")
        if failed:
            raise MemoryError
        return 0


def to_arrays(list buffers):
    """A StringDType array for each `(data, offsets)`, with the GIL released once for all."""
    cdef list texts = [FlatText(data, offsets) for data, offsets in buffers]
    cdef list arrays = [np.empty((<FlatText>text).count, TEXT) for text in texts]
    cdef vector[void*] sources, slots, dtypes
    cdef cnp.ndarray array
    cdef size_t i
    for text, array in zip(texts, arrays):
        sources.push_back(<void*>text)
        slots.push_back(array.data)
        dtypes.push_back(cnp.PyArray_DESCR(array))
    with nogil:
        for i in range(sources.size()):
            (<FlatText>sources[i]).pack_into(<char*>slots[i], dtypes[i])
    return arrays


def pack_into(data, offsets, cnp.ndarray out):
    """Write flat UTF-8 into a StringDType array whose strings are all still empty."""
    cdef FlatText text = FlatText(data, offsets)
    if not (is_plain_text(out) and cnp.PyArray_ISCARRAY(out) and out.size == text.count):
        raise ValueError("there must be a writable, contiguous slot for each string")
    cdef void* dtype = cnp.PyArray_DESCR(out)
    with nogil:
        text.pack_into(out.data, dtype)


def to_list(data, offsets, bint as_bytes=False):
    """Each string of flat UTF-8 as a `str`, or as `bytes`."""
    cdef FlatText text = FlatText(data, offsets)
    cdef list strings = []
    cdef Py_ssize_t i
    cdef int64_t start, stop
    for i in range(text.count):
        start, stop = text.offsets[i], text.offsets[i + 1]
        if not 0 <= start <= stop <= text.size:
            raise ValueError("the offsets of the text are out of order")
        if as_bytes:
            strings.append(text.data[start:stop])
        else:
            strings.append(PyUnicode_DecodeUTF8(<char*>text.data + start, stop - start, NULL))
    return strings


def flatten_array(texts):
    """The UTF-8 bytes of a StringDType array end to end, and the offset of each string.

    Other values are converted as NumPy converts them.
    """
    if not (isinstance(texts, cnp.ndarray) and is_plain_text(texts)):
        if isinstance(texts, cnp.ndarray) and not texts.dtype.isnative:
            texts = texts.astype(texts.dtype.newbyteorder("="))  # NumPy's cast ignores the order.
        texts = np.asarray(texts, TEXT)
    cdef cnp.ndarray array = texts.reshape(-1), offsets = new_int64(len(array) + 1)
    cdef int64_t* ends = <int64_t*>offsets.data
    cdef Py_ssize_t count = array.shape[0], stride = array.strides[0], i
    cdef const char* slots = array.data
    cdef void* dtype = cnp.PyArray_DESCR(array)
    cdef cnp.npy_static_string text
    cdef cnp.npy_string_allocator* lock
    cdef int failed = 0
    with nogil:
        lock = lock_strings(dtype)
        ends[0] = 0
        for i in range(count):
            failed |= read_slot(lock, slots + i * stride, &text)
            ends[i + 1] = ends[i] + text.size
        unlock_strings(lock)
    cdef cnp.ndarray data = np.empty(ends[count] + SHORT, np.uint8)
    cdef char* flat = data.data
    with nogil:
        lock = lock_strings(dtype)
        for i in range(count):
            failed |= read_slot(lock, slots + i * stride, &text)
            if failed or <int64_t>text.size != ends[i + 1] - ends[i]:
                failed = True
                break
            if text.buf == slots + i * stride and short_limit:
                memcpy(flat + ends[i], text.buf, SHORT)
            elif text.size:
                memcpy(flat + ends[i], text.buf, text.size)
        unlock_strings(lock)
    if failed:
        raise ValueError("the text was changed while it was being read")
    return data[:ends[count]], offsets


cdef inline int read_slot(
    cnp.npy_string_allocator* lock, const char* slot, cnp.npy_static_string* text
) noexcept nogil:
    text.size, text.buf = short_sizes[<uint8_t>slot[SLOT - 1]], slot
    return 0 if text.size else load_string(lock, slot, text)


def text_array(cnp.ndarray objects):
    """An array of Python objects as a StringDType array, or `None` unless all of them are `str`."""
    if not objects.size or not isinstance(objects.flat[0], str):
        return None
    cdef cnp.ndarray flat = np.ascontiguousarray(objects, object)
    cdef cnp.ndarray array = np.empty(np.shape(objects), TEXT)
    cdef PyObject** strings = <PyObject**>flat.data
    cdef Py_ssize_t size = 0, i
    cdef const char* text
    cdef char* slot
    cdef cnp.npy_string_allocator* lock = lock_strings(cnp.PyArray_DESCR(array))
    try:
        for i in range(cnp.PyArray_SIZE(array)):
            if not strings[i] or not isinstance(<object>strings[i], str):
                return None
            text, slot = utf8_of(<object>strings[i], &size), array.data + i * SLOT
            if <size_t>size < short_limit:
                memcpy(slot, short_tags[size], SHORT)
                memcpy(slot, text, size)
            elif pack_string(lock, slot, text, size):
                raise MemoryError
    finally:
        unlock_strings(lock)
    return array


cdef const char* utf8_of(string, Py_ssize_t* size) except NULL:
    try:
        return PyUnicode_AsUTF8AndSize(string, size)
    except UnicodeError as error:
        raise DataError(f"the text is not valid Unicode: {error}") from None


def flatten_list(list items, bint of_bytes=False):
    """As `flatten_array`, for a list of `str`, or of `bytes`."""
    cdef Py_ssize_t count = len(items), size = 0, i
    cdef cnp.ndarray offsets = new_int64(count + 1)
    cdef int64_t* ends = <int64_t*>offsets.data
    cdef vector[const char*] starts
    starts.resize(count)
    ends[0] = 0
    for i in range(count):
        item = items[i]
        if of_bytes and isinstance(item, bytes):
            starts[i], size = <const char*>item, len(<bytes>item)
        elif not of_bytes and isinstance(item, str):
            starts[i] = utf8_of(item, &size)
        else:
            raise DataError(f"row {i}: {excerpt(item)} is not {'bytes' if of_bytes else 'text'}")
        ends[i + 1] = ends[i] + size
    cdef cnp.ndarray data = np.empty(ends[count], np.uint8)
    for i in range(count):
        memcpy(data.data + ends[i], starts[i], ends[i + 1] - ends[i])
    return data, offsets
