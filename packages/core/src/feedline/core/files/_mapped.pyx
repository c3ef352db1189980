"""Read-only file mappings that hold no descriptor and survive the file being cut."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.errno cimport EMFILE, errno
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, mmap

import os

cdef extern from "mapped.h":
    enum: MOST_MAPPINGS
    ctypedef struct Mapping:
        char* start
        size_t size
        int damaged
    Mapping mappings[MOST_MAPPINGS]
    void guard_mappings()
    void unmap(char* start, size_t size)

cdef int next_slot = 0, in_use = 0


def guard():
    """Make sure that a fault in a mapping is handled here. Call it before reading one."""
    guard_mappings()


def mapping_count():
    return in_use


cdef class Mapped:
    """The first `size` bytes of an open file, as a buffer."""

    cdef Mapping* slot

    def __cinit__(self, int descriptor, size_t size):
        global next_slot, in_use
        if not size:
            return
        if in_use == MOST_MAPPINGS:
            raise OSError(EMFILE, f"{MOST_MAPPINGS} files are mapped already")
        cdef void* start = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0)
        if start == MAP_FAILED:
            raise OSError(errno, os.strerror(errno))
        while mappings[next_slot].start:
            next_slot = (next_slot + 1) % MOST_MAPPINGS
        self.slot = &mappings[next_slot]
        self.slot.size, self.slot.damaged = size, False
        self.slot.start = <char*>start
        in_use += 1

    def __dealloc__(self):
        global in_use
        cdef char* start
        if self.slot:
            start, self.slot.start = self.slot.start, NULL
            unmap(start, self.slot.size)
            in_use -= 1

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        if self.slot:
            PyBuffer_FillInfo(buffer, self, self.slot.start, self.slot.size, True, flags)
        else:
            PyBuffer_FillInfo(buffer, self, <char*>b"", 0, True, flags)

    @property
    def damaged(self):
        """Whether a read went past what the file still holds, and got zeros."""
        return self.slot != NULL and self.slot.damaged != 0
