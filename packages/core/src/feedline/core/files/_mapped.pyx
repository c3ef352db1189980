"""Local files in memory: mappings that survive a cut, and small files that are read together."""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.errno cimport EMFILE, errno
from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, O_RDONLY, open as open_descriptor
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, mmap
from posix.stat cimport S_ISREG, stat, struct_stat
from posix.unistd cimport close, read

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


cdef struct Reading:
    const char* path
    char* contents
    Py_ssize_t size  # 0 if the file is left to the caller


def read_files(paths):
    """Return the bytes of each local file, or `None` where `open` must find out what is wrong.

    It gives up the GIL twice in all. Threads that do so for each system call spend longer on
    handing it over than on reading small files.

    Args:
        paths: Where the files are.
    """
    cdef list names = [os.fsencode(path) for path in paths]
    cdef Py_ssize_t i, count = len(names)
    cdef bytearray memory = bytearray(count * sizeof(Reading))
    cdef Reading* files = <Reading*><char*>memory
    cdef struct_stat status
    cdef int descriptor
    for i in range(count):
        files[i].path = b""
        if b"\0" not in names[i]:
            files[i].path = names[i]
    with nogil:
        for i in range(count):
            if stat(files[i].path, &status) == 0 and S_ISREG(status.st_mode):
                files[i].size = status.st_size
    cdef list contents = [PyBytes_FromStringAndSize(NULL, files[i].size) for i in range(count)]
    for i in range(count):
        files[i].contents = PyBytes_AS_STRING(contents[i])
    with nogil:
        for i in range(count):
            if not files[i].size:
                continue
            descriptor = open_descriptor(files[i].path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
            # Every bytes object has a spare byte, which shows here whether the file has grown.
            if read(descriptor, files[i].contents, files[i].size + 1) != files[i].size:
                files[i].size = 0
            if descriptor >= 0:
                close(descriptor)
    return [contents[i] if files[i].size else None for i in range(count)]
