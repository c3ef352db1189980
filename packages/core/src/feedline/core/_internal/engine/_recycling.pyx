"""A NumPy allocator that keeps freed buffers for the next chunk.

The C library hands large buffers back to the system, so each chunk would fault its pages in
again, which can take longer than filling them. A buffer comes here only when no array uses it.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport PyObject
from libc.string cimport memset, strcpy

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* context, size_t size) noexcept nogil
        void* (*calloc)(void* context, size_t count, size_t size) noexcept nogil
        void* (*realloc)(void* context, void* data, size_t size) noexcept nogil
        void (*free)(void* context, void* data, size_t size) noexcept nogil
    ctypedef struct PyDataMem_Handler:
        char[127] name
        unsigned char version
        PyDataMemAllocator allocator
    object PyDataMem_SetHandler(object handler)
    PyObject* PyDataMem_DefaultHandler

cdef enum:
    SMALLEST = 1 << 11
    LARGEST = 1 << 23
    MOST_KEPT = 1 << 25
    CLASSES = 24 * 8  # Eight sizes lie between one power of two and the next.

cdef struct Header:
    size_t size  # with the header; 0 if the buffer is not to be kept
    Header* next

# NumPy allocates and frees with the GIL held, which guards these.
cdef (Header*)[CLASSES] kept
cdef size_t kept_bytes = 0
cdef PyDataMemAllocator usual = (
    <PyDataMem_Handler*>PyCapsule_GetPointer(<object>PyDataMem_DefaultHandler, "mem_handler")
).allocator


cdef inline size_t size_class(size_t* size) noexcept nogil:
    """Rounds `size` up to that of its class."""
    cdef size_t shift = 0
    while (size[0] - 1) >> shift > 15:
        shift += 1
    size[0] = ((size[0] - 1 >> shift) + 1) << shift
    return 8 * shift + (size[0] >> shift)


cdef inline void* after(Header* header, size_t size) noexcept nogil:
    if not header:
        return NULL
    header.size = size
    return header + 1


cdef void* allocate(void* context, size_t size) noexcept nogil:
    global kept_bytes
    if not SMALLEST <= size <= LARGEST:
        return after(<Header*>usual.malloc(usual.ctx, size + sizeof(Header)), 0)
    size += sizeof(Header)
    cdef size_t number = size_class(&size)
    cdef Header* header = kept[number]
    if not header:
        return after(<Header*>usual.malloc(usual.ctx, size), size)
    kept[number], kept_bytes = header.next, kept_bytes - size
    return header + 1


cdef void* allocate_zeros(void* context, size_t count, size_t itemsize) noexcept nogil:
    cdef size_t size = count * itemsize
    if size > LARGEST:
        return after(<Header*>usual.calloc(usual.ctx, size + sizeof(Header), 1), 0)
    cdef void* data = allocate(context, size)
    return memset(data, 0, size) if data else NULL


cdef void* resize(void* context, void* data, size_t size) noexcept nogil:
    cdef Header* header = <Header*>data - 1 if data else NULL
    return after(<Header*>usual.realloc(usual.ctx, header, size + sizeof(Header)), 0)


cdef void release(void* context, void* data, size_t size) noexcept nogil:
    global kept_bytes
    if not data:
        return
    cdef Header* header = <Header*>data - 1
    if not header.size:
        usual.free(usual.ctx, header, size + sizeof(Header))
        return
    if kept_bytes + header.size > MOST_KEPT:
        free_kept()  # Most are of sizes that nothing asks for any more.
    cdef size_t number = size_class(&header.size)
    header.next, kept[number] = kept[number], header
    kept_bytes += header.size


cdef void free_kept() noexcept nogil:
    global kept_bytes
    cdef Header* header
    cdef size_t number
    for number in range(CLASSES):
        while kept[number]:
            header = kept[number]
            kept[number] = header.next
            usual.free(usual.ctx, header, header.size)
    kept_bytes = 0


cdef PyDataMem_Handler handler
strcpy(handler.name, "feedline")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, allocate, allocate_zeros, resize, release)
cdef object capsule = PyCapsule_New(&handler, "mem_handler", NULL)


def recycling(work):
    """The result of `work()`, whose arrays use recycled buffers."""
    before = PyDataMem_SetHandler(capsule)
    try:
        return work()
    finally:
        PyDataMem_SetHandler(before)
