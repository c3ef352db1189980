"""Gathering rows from a column or a block, or from several parts of one.

The columns are matched with copiers, which then all run together. The GIL is released once for a
block, and once more before that if the size of a result depends on which rows it holds.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libcpp.vector cimport vector

from feedline.schema._copy cimport ArrayCopier, Copier, Job, SpanCopier, array_copier
from feedline.schema._rows cimport Rows, as_int64, holds_plain_bytes, new_int64, part_number

import numpy as np

from feedline.schema._spans import SpanColumn, unify

cnp.import_array()


@cython.final
cdef class Request:
    """The rows that one call asks for, and its job for each copier."""

    cdef cnp.ndarray which, indices
    cdef list jobs


cdef class Column:
    """Builds one column of the result from the finished jobs."""

    cdef object build(self, Request request):
        raise NotImplementedError


cdef class ArrayColumn(Column):
    cdef Py_ssize_t job

    def __init__(self, Gatherer owner, ArrayCopier copier):
        self.job = owner.add(copier)

    cdef object build(self, Request request):
        return (<Job>request.jobs[self.job]).arrays[0]


cdef class DictColumn(Column):
    cdef dict fields

    def __init__(self, Gatherer owner, list parts):
        self.fields = {name: owner.plan([part[name] for part in parts]) for name in parts[0]}

    cdef object build(self, Request request):
        return {name: (<Column>field).build(request) for name, field in self.fields.items()}


cdef class SpansColumn(Column):
    """Arrays of numbers are copied span by span. Other items are gathered one by one."""

    cdef object model
    cdef Py_ssize_t job
    cdef Column shapes
    cdef list item_gatherers

    def __init__(self, Gatherer owner, list parts):
        offsets, items, shapes = zip(*[part._buffers() for part in parts])
        flat_columns = [list(column) for column in zip(*items)]
        copiers = [span_copier(column) for column in flat_columns]
        if None in copiers:
            copiers = []
            self.item_gatherers = [Gatherer(column, owner.by_part) for column in flat_columns]
        for number, ends in enumerate(offsets):
            owner.limit(number, len(ends) - 1)
        counts = [min(map(len, columns)) for columns in items]
        self.model, self.job = parts[0], owner.add(SpanCopier(list(offsets), counts, copiers))
        if shapes[0] is not None:
            self.shapes = owner.plan(list(shapes))

    cdef object build(self, Request request):
        cdef Job job = request.jobs[self.job]
        items = job.arrays
        if self.item_gatherers is not None:
            which, indices = item_places(job)
            items = [gatherer.take(which, indices) for gatherer in self.item_gatherers]
        shapes = None if self.shapes is None else self.shapes.build(request)
        return self.model._with_buffers(job.offsets, tuple(items), shapes)


cdef ArrayCopier span_copier(list parts):
    for part in parts:
        if not (
            isinstance(part, cnp.ndarray) and holds_plain_bytes(part)
            and cnp.PyArray_IS_C_CONTIGUOUS(part)
        ):
            return None
    return array_copier(parts)


cdef tuple item_places(Job job):
    """For each item of the job's rows: its part, and its index there."""
    cdef Py_ssize_t total = job.offsets_data[job.rows.count], row, item
    cdef cnp.ndarray which = new_int64(total), indices = new_int64(total)
    for row in range(job.rows.count):
        for item in range(job.offsets_data[row], job.offsets_data[row + 1]):
            (<int64_t*>which.data)[item] = part_number(job.rows, row)
            (<int64_t*>indices.data)[item] = job.starts_data[row] + item - job.offsets_data[row]
    return which, indices


cdef class OtherColumn(Column):
    """Lists, arrays that no copier takes, foreign columns, and parts that are not `alike`."""

    cdef list parts
    cdef object by_part
    cdef bint alike

    def __init__(self, Gatherer owner, list parts, bint alike):
        self.parts, self.by_part, self.alike = parts, owner.by_part, alike

    cdef object build(self, Request request):
        first, indices = self.parts[0], request.indices
        if self.alike and isinstance(first, list):
            if len(self.parts) == 1:
                return [first[index] for index in indices.tolist()]
            places = zip(request.which.tolist(), indices.tolist())
            return [self.parts[part][index] for part, index in places]
        if len(self.parts) > 1:
            return self.by_part(self.parts, request.which, indices, not self.alike)
        if isinstance(first, cnp.ndarray):
            return np.asarray(first[indices], order="C")
        return first.take(indices)


@cython.final
cdef class Gatherer:
    """Gathers from `parts`. Threads can share it.

    Where no kernel can join several parts, it calls `by_part(parts, which, indices, as_list)`.
    """

    cdef object by_part
    cdef list copiers
    cdef bint measures
    cdef Column root
    cdef vector[int64_t] lengths

    def __init__(self, list parts, by_part=None):
        self.by_part, self.copiers = by_part, []
        self.lengths.assign(len(parts), INT64_MAX)
        self.root = self.plan(parts)

    cdef Column plan(self, list parts):
        alike = parts if len(parts) == 1 else unify(parts)
        if alike is not None and isinstance(alike[0], dict):
            return DictColumn(self, alike)
        if alike is not None and isinstance(alike[0], SpanColumn):
            return SpansColumn(self, alike)
        for number, part in enumerate(parts):
            if isinstance(part, (cnp.ndarray, list)):
                self.limit(number, len(part))
        if alike is not None and isinstance(alike[0], cnp.ndarray):
            copier = array_copier(alike)
            if copier is not None:
                return ArrayColumn(self, copier)
        return OtherColumn(self, parts, alike is not None)

    cdef Py_ssize_t add(self, Copier copier) except -1:
        self.measures |= copier.measures
        self.copiers.append(copier)
        return len(self.copiers) - 1

    cdef void limit(self, size_t part, int64_t length) noexcept:
        self.lengths[part] = max(min(self.lengths[part], length), 0)

    def take(self, which, indices):
        """Row `i` of the result is row `indices[i]` of part `which[i]`."""
        cdef Request request = Request.__new__(Request)
        request.which, request.indices = as_int64(which), as_int64(indices)
        if len(request.which) != len(request.indices):
            raise ValueError("which and indices must be equally long")
        return self.run(request, None, NULL)

    def take_joined(self, Locator locator not None, indices):
        """The rows `indices` of the parts laid end to end."""
        cdef cnp.ndarray joined = as_int64(indices)
        cdef Request request = Request.__new__(Request)
        request.which, request.indices = new_int64(len(joined)), new_int64(len(joined))
        return self.run(request, locator, <int64_t*>joined.data)

    cdef object run(self, Request request, Locator locator, const int64_t* joined):
        cdef Rows rows = Rows(NULL, <int64_t*>request.indices.data, len(request.indices))
        cdef vector[void*] jobs
        cdef Copier copier
        cdef Job job
        cdef size_t i
        if request.which is not None:
            rows.which = <int64_t*>request.which.data
        request.jobs = []
        for copier in self.copiers:
            job = Job.__new__(Job)
            job.copier, job.rows = copier, rows
            if self.lengths.size() == 1:
                job.rows.which = NULL
            copier.prepare(job)
            request.jobs.append(job)
            jobs.push_back(<void*>job)
        if self.measures:
            with nogil:
                self.check(rows, locator, joined)
                for i in range(jobs.size()):
                    (<Job>jobs[i]).copier.measure(<Job>jobs[i])
        for job in request.jobs:
            job.copier.allocate(job)
        with nogil:
            if not self.measures:
                self.check(rows, locator, joined)
            for i in range(jobs.size()):
                (<Job>jobs[i]).copier.fill(<Job>jobs[i])
        return self.root.build(request)

    cdef int check(self, Rows rows, Locator locator, const int64_t* joined) except -1 nogil:
        """Raise unless all rows exist. With a locator, first find them from `joined`."""
        cdef const int64_t* lengths = self.lengths.data()
        cdef size_t parts = self.lengths.size()
        cdef int64_t part
        cdef Py_ssize_t i
        if locator is not None:
            locator.locate(joined, rows.count, <int64_t*>rows.which, <int64_t*>rows.indices)
        if not rows.which and parts and are_below(rows.indices, rows.count, lengths[0]):
            return 0
        for i in range(rows.count):
            part = part_number(rows, i)
            if <uint64_t>part >= parts:
                with gil:
                    raise IndexError(f"part {part} is outside {parts} parts")
            if <uint64_t>rows.indices[i] >= <uint64_t>lengths[part]:
                with gil:
                    raise IndexError(f"row {rows.indices[i]} is outside {lengths[part]} rows")
        return 0


cdef inline bint are_below(const int64_t* indices, Py_ssize_t count, int64_t stop) noexcept nogil:
    """Whether all lie from 0 to `stop`. Collecting sign bits needs no branch."""
    cdef uint64_t signs = 0
    cdef Py_ssize_t i
    for i in range(count):
        signs |= <uint64_t>indices[i] | <uint64_t>(stop - 1) - <uint64_t>indices[i]
    return not signs >> 63


@cython.final
cdef class Locator:
    """Finds rows in parts of the given lengths, laid end to end."""

    cdef vector[int64_t] starts
    # The part that holds row `k << shift`, for each k. It leaves few rows that need a search.
    cdef vector[int64_t] guesses
    cdef int shift

    def __init__(self, lengths):
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        total, parts = int(starts[len(lengths)]), len(lengths)
        self.shift = (total // min(32 * parts + 1, parts + 4096)).bit_length()
        samples = np.arange((total >> self.shift) + 2) << self.shift
        self.starts = starts.tolist()
        self.guesses = (np.searchsorted(starts[:parts], samples, "right") - 1).tolist()

    def find(self, rows):
        """Return the part that each of the rows lies in, and its index there."""
        cdef cnp.ndarray joined = as_int64(rows)
        cdef cnp.ndarray which = new_int64(len(joined)), indices = new_int64(len(joined))
        with nogil:
            self.locate(
                <int64_t*>joined.data, joined.shape[0], <int64_t*>which.data, <int64_t*>indices.data
            )
        return which, indices

    cdef int locate(
        self, const int64_t* joined, Py_ssize_t count, int64_t* which, int64_t* indices
    ) except -1 nogil:
        cdef const int64_t* starts = self.starts.data()
        cdef const int64_t* guesses = self.guesses.data()
        cdef int64_t total = self.starts.back(), row, low, high, middle
        cdef int shift = self.shift
        cdef Py_ssize_t i
        for i in range(count):
            row = joined[i]
            if not 0 <= row < total:
                with gil:
                    raise IndexError(f"row {row} is outside {total} rows")
            low, high = guesses[row >> shift], guesses[(row >> shift) + 1]
            while low < high:
                middle = (low + high + 1) >> 1
                if starts[middle] <= row:
                    low = middle
                else:
                    high = middle - 1
            which[i], indices[i] = low, row - starts[low]
        return 0


def gather(column, indices):
    """A copy of the rows `indices` of a column or block."""
    cdef Request request = Request.__new__(Request)
    request.indices = as_int64(indices)
    return Gatherer([column]).run(request, None, NULL)
