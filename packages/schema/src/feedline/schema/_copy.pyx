"""Copying chosen rows of one column, which may lie in several parts, into new arrays.

A copier is prepared once and never changes, so threads can share it. What belongs to one call is
in a `Job`. The caller has checked that the job's rows exist.
"""

from cpython.ref cimport Py_INCREF, Py_XDECREF, Py_XINCREF, PyObject
from libc.string cimport memcpy

from feedline.schema._rows cimport (
    as_int64, holds_plain_bytes, new_int64, packed_row_width, part_number, prefetch,
    prefetch_bytes, row_address, rows_ahead,
)
from feedline.schema._strings cimport copy_long_strings, is_plain_text

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, cnp.PyArray_Descr* dtype, int fortran)

cdef enum:
    SMALL_SPAN = 32  # bytes that one or two instructions move


cdef class Job:
    """One call of a copier: the rows to copy, and the arrays that take them."""


cdef class Copier:
    """The steps of a copy, in order. One that `measures` must read rows before it can allocate."""

    cdef int prepare(self, Job job) except -1:
        return 0

    cdef int measure(self, Job job) except -1 nogil:
        return 0

    cdef int allocate(self, Job job) except -1:
        return 0

    cdef int fill(self, Job job) except -1 nogil:
        return 0


cdef ArrayCopier array_copier(list arrays):
    """The copier for arrays of one dtype and row shape, or `None` if no kernel can copy them."""
    cdef cnp.ndarray first = arrays[0], array
    cdef ArrayCopier copier
    if holds_plain_bytes(first):
        copier = ArrayCopier.__new__(ArrayCopier)
    elif cnp.PyArray_TYPE(first) == cnp.NPY_OBJECT:
        copier = ObjectCopier.__new__(ObjectCopier)
    elif is_plain_text(first):
        copier = StringCopier.__new__(StringCopier)
    else:
        return None
    copier.arrays, copier.width = arrays, packed_row_width(first)
    for array in arrays:
        if copier.width < 0 or packed_row_width(array) != copier.width:
            return None
        copier.parts.push_back(
            Part(array.data, array.strides[0], array.shape[0], cnp.PyArray_DESCR(array))
        )
    return copier


cdef class ArrayCopier(Copier):
    """Copies rows of `width` bytes."""

    cdef cnp.ndarray new_array(self, Py_ssize_t count):
        cdef cnp.ndarray model = self.arrays[0]
        cdef cnp.npy_intp[64] shape
        memcpy(shape, model.shape, model.ndim * sizeof(cnp.npy_intp))
        shape[0] = count
        Py_INCREF(<object>cnp.PyArray_DESCR(model))
        return PyArray_Empty(model.ndim, shape, cnp.PyArray_DESCR(model), 0)

    cdef int allocate(self, Job job) except -1:
        cdef cnp.ndarray result = self.new_array(job.rows.count)
        job.arrays = [result]
        job.targets.push_back(result.data)
        job.target_dtype = cnp.PyArray_DESCR(result)
        return 0

    cdef int fill(self, Job job) except -1 nogil:
        cdef const Part* parts = self.parts.data()
        # A constant width turns memcpy into one move.
        if self.width == 8:
            copy_rows(parts, job.rows, job.targets[0], 8)
        elif self.width == 4:
            copy_rows(parts, job.rows, job.targets[0], 4)
        elif self.width == 16:
            copy_rows(parts, job.rows, job.targets[0], 16)
        elif self.width == 2:
            copy_rows(parts, job.rows, job.targets[0], 2)
        elif self.width == 1:
            copy_rows(parts, job.rows, job.targets[0], 1)
        elif self.width:
            copy_rows(parts, job.rows, job.targets[0], self.width)
        return 0


cdef inline void copy_rows(
    const Part* parts, Rows rows, char* target, Py_ssize_t width
) noexcept nogil:
    cdef const char* data = parts.data
    cdef Py_ssize_t stride = parts.stride, ahead = rows_ahead(width), i
    if rows.which:
        for i in range(rows.count):
            if i + ahead < rows.count:
                prefetch_bytes(row_address(parts, rows, i + ahead), width)
            memcpy(target + i * width, row_address(parts, rows, i), width)
    else:
        for i in range(rows.count):
            if i + ahead < rows.count:
                prefetch_bytes(data + rows.indices[i + ahead] * stride, width)
            memcpy(target + i * width, data + rows.indices[i] * stride, width)


cdef class StringCopier(ArrayCopier):
    cdef int fill(self, Job job) except -1 nogil:
        ArrayCopier.fill(self, job)
        if not copy_long_strings(
            self.parts.data(), job.rows, self.width, job.targets[0], job.target_dtype
        ):
            raise MemoryError
        return 0


cdef class ObjectCopier(ArrayCopier):
    """Counting references needs the GIL, so this copies while it allocates."""

    def __cinit__(self):
        self.measures = True  # so that the rows are checked before `allocate`

    cdef int allocate(self, Job job) except -1:
        ArrayCopier.allocate(self, job)
        cdef PyObject** slots = <PyObject**>job.targets[0]
        cdef Py_ssize_t count = job.rows.count * self.width // sizeof(PyObject*), i
        cdef Py_ssize_t ahead = rows_ahead(sizeof(PyObject))
        for i in range(count):
            Py_XDECREF(slots[i])
        ArrayCopier.fill(self, job)
        for i in range(count):
            if i + ahead < count:
                prefetch(slots[i + ahead])
            Py_XINCREF(slots[i])
        return 0

    cdef int fill(self, Job job) except -1 nogil:
        return 0


cdef class SpanCopier(Copier):
    """Copies rows that are spans of items. Each part has its `offsets` and `item_counts`.

    Each of `items` copies contiguous arrays of plain bytes. With no `items`, the job still gets
    the new offsets, and where each row starts in its part.
    """

    def __init__(self, list offsets, item_counts, list items):
        self.offsets = array_copier([as_int64(part) for part in offsets])
        self.item_counts, self.items, self.measures = item_counts, items, True
        for copier in items:
            self.item_pointers.push_back(<void*>copier)

    cdef int prepare(self, Job job) except -1:
        job.offsets, job.starts = new_int64(job.rows.count + 1), new_int64(job.rows.count)
        job.offsets_data, job.starts_data = <int64_t*>job.offsets.data, <int64_t*>job.starts.data
        return 0

    cdef int measure(self, Job job) except -1 nogil:
        cdef const Part* parts = self.offsets.parts.data()
        cdef const int64_t* item_counts = self.item_counts.data()
        cdef const int64_t* span
        cdef int64_t* starts = job.starts_data
        cdef int64_t* ends = job.offsets_data
        cdef Rows rows = job.rows
        cdef int64_t start, stop, total = 0
        cdef Py_ssize_t ahead = rows_ahead(16), i
        ends[0] = 0
        for i in range(rows.count):
            if i + ahead < rows.count:
                prefetch_bytes(row_address(parts, rows, i + ahead), 16)
            span = <const int64_t*>row_address(parts, rows, i)
            start, stop = span[0], span[1]
            if not 0 <= start <= stop <= item_counts[part_number(rows, i)]:
                with gil:
                    raise ValueError(f"the offsets of row {rows.indices[i]} are out of order")
            total += stop - start
            starts[i], ends[i + 1] = start, total
        return 0

    cdef int allocate(self, Job job) except -1:
        cdef ArrayCopier copier
        cdef cnp.ndarray result
        job.arrays = []
        for copier in self.items:
            result = copier.new_array(job.offsets_data[job.rows.count])
            job.arrays.append(result)
            job.targets.push_back(result.data)
        return 0

    cdef int fill(self, Job job) except -1 nogil:
        cdef Rows firsts = Rows(job.rows.which, job.starts_data, job.rows.count)
        cdef size_t i
        for i in range(self.item_pointers.size()):
            copy_spans(
                (<ArrayCopier>self.item_pointers[i]).parts.data(), firsts, job.offsets_data,
                job.targets[i], (<ArrayCopier>self.item_pointers[i]).width,
            )
        return 0


cdef void copy_spans(
    const Part* parts, Rows firsts, const int64_t* ends, char* target, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t total = ends[firsts.count] * width, i, size, place, start
    cdef Py_ssize_t ahead = rows_ahead(total // max(firsts.count, 1))
    cdef const Part* part
    for i in range(firsts.count):
        if i + ahead < firsts.count:
            prefetch_bytes(
                row_address(parts, firsts, i + ahead),
                (ends[i + ahead + 1] - ends[i + ahead]) * width,
            )
        part = parts + part_number(firsts, i)
        start, place = firsts.indices[i] * width, ends[i] * width
        size = ends[i + 1] * width - place
        # Copying too much is quicker than copying a varying size. Later rows overwrite the excess.
        if (
            size <= SMALL_SPAN and place + SMALL_SPAN <= total
            and start + SMALL_SPAN <= part.length * width
        ):
            if size <= SMALL_SPAN // 4:
                memcpy(target + place, part.data + start, SMALL_SPAN // 4)
            else:
                memcpy(target + place, part.data + start, SMALL_SPAN)
        else:
            memcpy(target + place, part.data + start, size)
