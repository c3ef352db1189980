"""The loop that runs converters over rows and writes into the final arrays."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from feedline.parse._cells cimport Tile, columns_per_batch
from feedline.parse._convert cimport Converter, Target, TextBytes
from feedline.parse.simd cimport BATCH_CELLS, __builtin_prefetch

import numpy as np

cnp.import_array()

cdef enum:
    # Small batches ask for the next rows in small bursts, which the processor need not wait for.
    MATRIX_CELLS = BATCH_CELLS // 2


cdef class Job:
    """All the fields that one converter reads. Field `i` goes to column `columns[i]` of the
    output `outputs[i]`, which has `widths[i]` columns."""

    cdef Converter converter
    cdef vector[int32_t] fields, outputs, columns, widths
    cdef bint is_whole_matrix, is_text

    def __init__(self, Converter converter not None, places):
        self.converter, self.is_text = converter, converter.writes_text
        self.fields, self.outputs, self.columns, self.widths = zip(*places)
        field, output, _, width = places[0]
        self.is_whole_matrix = width > 1 and not self.is_text and places == [
            (field + column, output, column, width) for column in range(width)
        ]


cdef class TextOwner:
    """Frees the bytes of a text column once no array uses them."""

    cdef TextBytes text

    cdef cnp.ndarray to_array(self):
        cdef cnp.npy_intp size = self.text.size
        cdef char* data
        if not size:
            return np.empty(0, np.uint8)
        if self.text.capacity > 2 * self.text.size:
            data = <char*>PyMem_RawRealloc(self.text.data, size)
            if data:
                self.text.data, self.text.capacity = data, size
        cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(
            1, &size, cnp.NPY_UINT8, self.text.data
        )
        cnp.set_array_base(array, self)
        return array

    def __dealloc__(self):
        PyMem_RawFree(self.text.data)


cdef class Filler:
    """Converts one set of rows. `problems` and `fields` name each bad row's first bad cell.

    The array of a text output takes its offsets, so it is one longer than the others.
    """

    cdef Tile tile
    cdef list jobs, arrays
    cdef vector[PyObject*] job_pointers
    cdef vector[char*] bases
    cdef dict text_owners
    cdef vector[TextBytes*] texts
    cdef uint8_t[::1] row_problems
    cdef int32_t[::1] row_fields
    cdef readonly object problems, fields
    cdef bint found
    cdef size_t cells_per_row
    cdef uint8_t[BATCH_CELLS] cell_problems

    def __init__(self, Tile tile not None, list jobs, list arrays):
        cdef Job job
        cdef cnp.ndarray array
        cdef size_t count = tile.rows.sizes.size(), input_bytes = 0, size, i
        cdef TextOwner owner
        self.tile, self.jobs, self.arrays, self.text_owners = tile, jobs, arrays, {}
        for i in range(count):
            input_bytes += tile.rows.sizes[i]
        for array in arrays:
            self.bases.push_back(array.data)
            self.texts.push_back(NULL)
        for job in jobs:
            self.job_pointers.push_back(<PyObject*>job)
            self.cells_per_row += job.fields.size()
            tile.check_utf8 |= job.converter.reads_text
            for i in range(job.fields.size()):
                array = arrays[job.outputs[i]]
                size = (count + job.is_text) * job.widths[i] * job.converter.itemsize
                if not (
                    cnp.PyArray_ISCARRAY(array) and <size_t>job.fields[i] < tile.width
                    and 0 <= job.columns[i] < job.widths[i]
                    and <size_t>cnp.PyArray_NBYTES(array) == size
                    and (job.widths[i] == 1 or not job.is_text)
                ):
                    raise ValueError("an output array does not fit its job")
                if job.is_text:
                    owner = self.text_owners[job.outputs[i]] = TextOwner()
                    owner.text = TextBytes(NULL, 0, 0, 0, count, input_bytes)
                    self.texts[job.outputs[i]] = &owner.text
                    (<int64_t*>array.data)[0] = 0
                    self.bases[job.outputs[i]] = array.data + sizeof(int64_t)
        self.row_problems = self.problems = np.zeros(count, np.uint8)
        self.row_fields = self.fields = np.empty(count, np.int32)
        self.fields.fill(-1)

    def run(self, bint past_problems):
        """Returns whether a row was bad. Unless `past_problems`, it stops soon after the first."""
        cdef size_t i
        with nogil:
            while (past_problems or not self.found) and self.tile.advance():
                self.found |= self.tile.copy_problems(&self.row_problems[0])
                for i in range(self.job_pointers.size()):
                    if (<Job>self.job_pointers[i]).is_whole_matrix:
                        self.fill_matrix(<Job>self.job_pointers[i])
                    else:
                        self.fill_columns(<Job>self.job_pointers[i])
        return self.found

    def take_text(self):
        """The bytes of each text output, by its number. Rows that `run` left out are empty."""
        cdef TextOwner owner
        texts = {}
        for number, owner in self.text_owners.items():
            self.arrays[number][1 + owner.text.rows_done:] = owner.text.size
            texts[number] = owner.to_array()
        # The bytes now belong to the arrays, so nothing may write to them again.
        self.text_owners = {}
        self.job_pointers.clear()
        return texts

    cdef inline bint convert(self, Job job, char* values, TextBytes* text) noexcept nogil:
        cdef Target target
        target.values, target.problems, target.text = values, &self.cell_problems[0], text
        # Spreading the requests over the work keeps memory and the processor busy at once.
        self.tile.prefetch(self.tile.cells.count // self.cells_per_row + 1)
        return job.converter.convert(self.tile.cells, target)

    cdef void fill_matrix(self, Job job) noexcept nogil:
        cdef size_t width = job.fields.size(), itemsize = job.converter.itemsize
        cdef size_t step = max(MATRIX_CELLS // width, <size_t>1), row = 0, stop, column, columns, i
        cdef char* base = self.bases[job.outputs[0]] + self.tile.first * width * itemsize
        while row < self.tile.count:
            stop, column = min(row + step, self.tile.count), 0
            prefetch_output(base + stop * width * itemsize, (stop - row) * width * itemsize)
            while column < width:
                columns = min(width - column, <size_t>BATCH_CELLS)
                self.tile.by_row(&job.fields[column], columns, row, stop)
                if self.convert(job, base + (row * width + column) * itemsize, NULL):
                    for i in range(self.tile.cells.count):
                        self.note(i, row + i // columns, job.fields[column + i % columns])
                column += columns
            row = stop

    cdef void fill_columns(self, Job job) noexcept nogil:
        cdef uint64_t[BATCH_CELLS] scratch
        cdef size_t rows = self.tile.count, itemsize = job.converter.itemsize
        cdef size_t step = 1 if job.is_text else columns_per_batch(rows), first = 0, columns, i
        cdef char* values
        while first < job.fields.size():
            columns = min(step, job.fields.size() - first)
            self.tile.by_column(&job.fields[first], columns)
            for i in range(first, first + columns):
                if job.widths[i] == 1:
                    prefetch_output(self.place(job, i), rows * itemsize)
            values = self.place(job, first) if job.is_text else <char*>scratch
            if self.convert(job, values, self.texts[job.outputs[first]]):
                for i in range(self.tile.cells.count):
                    self.note(i, i % rows, job.fields[first + i // rows])
            if not job.is_text:
                for i in range(columns):
                    spread(
                        values + i * rows * itemsize, rows, itemsize, self.place(job, first + i),
                        job.widths[first + i],
                    )
            first += columns

    cdef inline char* place(self, Job job, size_t i) noexcept nogil:
        cdef size_t item = self.tile.first * job.widths[i] + job.columns[i]
        return self.bases[job.outputs[i]] + item * job.converter.itemsize

    cdef inline void note(self, size_t cell, size_t row, int32_t field) noexcept nogil:
        row += self.tile.first
        cdef bint is_first = not self.row_problems[row] or field < self.row_fields[row]
        if self.cell_problems[cell] and is_first:
            self.row_problems[row], self.row_fields[row] = self.cell_problems[cell], field
            self.found = True


cdef inline void prefetch_output(const char* start, size_t size) noexcept nogil:
    """A store that waits for memory holds up all later ones, so its memory is asked for first."""
    cdef size_t offset
    for offset in range(0, size, 64):
        __builtin_prefetch(start + offset, 1, 3)


cdef inline void spread(
    const char* values, size_t count, size_t itemsize, char* out, size_t width
) noexcept nogil:
    cdef size_t i
    if width == 1:
        memcpy(out, values, count * itemsize)
    elif itemsize == 4:
        for i in range(count):
            memcpy(out + 4 * i * width, values + 4 * i, 4)
    elif itemsize == 8:
        for i in range(count):
            memcpy(out + 8 * i * width, values + 8 * i, 8)
    else:
        for i in range(count):
            memcpy(out + itemsize * i * width, values + itemsize * i, itemsize)
