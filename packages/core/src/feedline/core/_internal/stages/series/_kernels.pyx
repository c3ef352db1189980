"""The loops of windows: finding where groups and times break, and listing and copying rows."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

cnp.import_array()

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    LINE = 64
    PREFETCHED_BYTES = 2048


def mark_new_text(const uint8_t[::1] data, const int64_t[::1] offsets, uint8_t[::1] is_new):
    """Set `is_new` for each row of flat text that differs from the row before."""
    cdef Py_ssize_t i
    cdef int64_t before, start, stop
    if offsets.shape[0] != is_new.shape[0] + 1:
        raise ValueError("each row needs one offset, and the last needs two")
    with nogil:
        for i in range(1, is_new.shape[0]):
            before, start, stop = offsets[i - 1], offsets[i], offsets[i + 1]
            if not 0 <= before <= start <= stop <= data.shape[0]:
                raise ValueError("the offsets of the text are out of order")
            if stop - start != start - before:
                is_new[i] = True
            elif start < stop and memcmp(&data[before], &data[start], stop - start):
                is_new[i] = True


def mark_breaks(
    const int64_t[::1] ticks, uint8_t[::1] is_break, int64_t previous, uint64_t step, uint64_t slack
):
    """Set `is_break` where a tick is more than `step` after the one before, give or take `slack`.

    Rows that are breaks already are passed over, and a `step` of 0 allows any. Return the first
    row that comes too early or -1, the shortest step, how often it occurs, and the number of all.
    """
    cdef Py_ssize_t early = -1, shortest_count = 0, count = 0, i
    cdef uint64_t shortest = <uint64_t>-1, own
    if is_break.shape[0] != ticks.shape[0]:
        raise ValueError("each row needs one tick")
    with nogil:
        for i in range(ticks.shape[0]):
            if not is_break[i]:
                own = <uint64_t>ticks[i] - <uint64_t>previous
                if ticks[i] <= previous or own < step - slack:
                    early = i
                    break
                is_break[i] = step != 0 and own > step + slack
                if own < shortest:
                    shortest, shortest_count = own, 0
                shortest_count += own == shortest
                count += 1
            previous = ticks[i]
    return early, shortest, shortest_count, count


def step_from(const int64_t[::1] firsts, const int64_t[::1] runs, int64_t[::1] steps, int64_t size):
    """Turn `steps` into `firsts[runs] + steps * size`.

    NumPy would give up the GIL three times for that, and queue for it longer than it computes.
    """
    cdef Py_ssize_t i
    if runs.shape[0] != steps.shape[0]:
        raise ValueError("each window needs one run")
    for i in range(runs.shape[0]):
        if not 0 <= runs[i] < firsts.shape[0]:
            raise IndexError(f"there is no run {runs[i]}")
        steps[i] = firsts[runs[i]] + steps[i] * size


def cover(const int64_t[::1] starts, const int64_t[::1] offsets, Py_ssize_t span):
    """Return the rows that put each window's `span` rows, from its start, at its offset.

    The offsets rise from 0, by at most `span` at a time.
    """
    cdef Py_ssize_t count = starts.shape[0], i, j, size
    if not count or offsets.shape[0] != count or offsets[0]:
        raise ValueError("each window needs one offset, and the first is 0")
    result = np.empty(offsets[count - 1] + span, np.int64)
    cdef int64_t[::1] out = result
    with nogil:
        for i in range(count):
            size = offsets[i + 1] - offsets[i] if i + 1 < count else span
            if not 0 <= size <= min(span, out.shape[0] - offsets[i]):
                raise ValueError("the offsets of the windows are out of order")
            for j in range(size):
                out[offsets[i] + j] = starts[i] + j
    return result


@cython.final
cdef class SpanCopier:
    """Copies consecutive rows out of contiguous arrays that have the same dtype and row shape."""

    cdef list arrays
    cdef object dtype, row_shape
    cdef int64_t[::1] addresses, lengths
    cdef Py_ssize_t row_bytes

    def __init__(self, list arrays):
        self.dtype, self.row_shape = arrays[0].dtype, arrays[0].shape[1:]
        self.arrays = [np.ascontiguousarray(array) for array in arrays]
        self.row_bytes = self.dtype.itemsize * np.prod(self.row_shape, dtype=np.int64)
        self.addresses = np.array([<int64_t>cnp.PyArray_DATA(a) for a in self.arrays], np.int64)
        self.lengths = np.array([len(array) for array in arrays], np.int64)

    @staticmethod
    def accepts(list arrays):
        return all(
            type(array) is np.ndarray
            and array.dtype.kind in "biufcmMSU"
            and (array.dtype, array.shape[1:]) == (arrays[0].dtype, arrays[0].shape[1:])
            for array in arrays
        )

    def take(self, const int64_t[::1] which, const int64_t[::1] offsets, int64_t shift, length):
        """Return `arrays[which[i]][offsets[i] + shift:][:length]` for each `i`.

        If `length` is `None`, it is that one row, without the dimension.
        """
        cdef Py_ssize_t count = which.shape[0], rows = length or 1, i, line
        cdef Py_ssize_t size = rows * self.row_bytes
        cdef Py_ssize_t ahead = min(1 + PREFETCHED_BYTES // max(size, LINE), 16)
        cdef Py_ssize_t lines = (min(size, <Py_ssize_t>PREFETCHED_BYTES) + LINE - 1) // LINE
        shape = (count, *self.row_shape) if length is None else (count, rows, *self.row_shape)
        cdef cnp.ndarray result = np.empty(shape, self.dtype)
        cdef char* out = <char*>cnp.PyArray_DATA(result)
        cdef const char* source
        if offsets.shape[0] != count:
            raise ValueError("each window needs one offset")
        with nogil:
            for i in range(count):
                if not 0 <= which[i] < self.lengths.shape[0]:
                    raise IndexError(f"there is no array {which[i]}")
                if not 0 <= offsets[i] + shift <= self.lengths[which[i]] - rows:
                    raise IndexError(f"the rows from {offsets[i] + shift} on are not all there")
            for i in range(count):
                # Shuffled windows lie far apart, so each would otherwise wait for the memory.
                if i + ahead < count:
                    source = self.row(which[i + ahead], offsets[i + ahead] + shift)
                    for line in range(lines):
                        prefetch(source + line * LINE)
                memcpy(out + i * size, self.row(which[i], offsets[i] + shift), size)
        return result

    cdef inline const char* row(self, int64_t array, int64_t number) noexcept nogil:
        return <const char*>self.addresses[array] + number * self.row_bytes
