"""Running means and deviations, and scaling by them."""

cimport numpy as cnp
from libc.math cimport copysign, fabs, log1p
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

cdef extern from "scaling.h" namespace "feedline" nogil:
    enum:
        LANES
    cdef struct Moments:
        pass
    void add_rows(const double** columns, int rows, Moments* table, const int64_t* groups, size_t)
    bint scale_alike "feedline::scale<0>"(const double*, int, const double* terms, float, float*)
    bint scale_each "feedline::scale<2>"(const double*, int, const double* terms, float, float*)

COLUMNS_AT_ONCE = LANES
KINDS = {np.dtype(np.int64): ord("i"), np.dtype(np.float32): ord("f"), np.dtype(float): ord("d")}
"""The dtypes that are read as they are."""

cdef enum:
    TILE = 256  # So many values of a column or a row are read at a time.
    WIDE = 16  # A matrix with so many columns is scaled row by row.
    MOST_LOGS = 16384

# A column of a matrix, or a row.
cdef struct Line:
    const char* items
    Py_ssize_t stride
    char kind  # from `KINDS`

cdef struct Log:
    uint64_t bits  # of a number
    double result


cdef size_t cache_size(bint log, size_t values) noexcept:
    """The size of a cache for logarithms, which so many values repay the clearing of."""
    cdef size_t size = log
    while 0 < size < min(values // 4, <size_t>MOST_LOGS):
        size *= 2
    return size


cdef inline Log* entry_of(uint64_t bits, vector[Log]& cache) noexcept nogil:
    return &cache[bits * 0x9E3779B97F4A7C15ULL >> 48 & (cache.size() - 1)]


cdef void take_logs(double* values, Py_ssize_t count, vector[Log]& cache) noexcept nogil:
    """Counts and rounded numbers repeat, so results are kept. A cache of zeros is valid.

    The values that it lacks are listed first, as a branch on each would be mispredicted.
    """
    cdef int[TILE] places
    cdef double[TILE] lacking
    cdef Py_ssize_t misses = 0, i
    cdef uint64_t bits
    cdef Log known
    for i in range(count):
        memcpy(&bits, &values[i], 8)
        known = entry_of(bits, cache)[0]
        places[misses], lacking[misses], values[i] = i, values[i], known.result
        misses += known.bits != bits
    for i in range(misses):
        memcpy(&bits, &lacking[i], 8)
        values[places[i]] = copysign(log1p(fabs(lacking[i])), lacking[i])
        entry_of(bits, cache)[0] = Log(bits, values[places[i]])


cdef Line first_column(cnp.ndarray matrix, Py_ssize_t rows) except *:
    cdef char kind = KINDS.get(matrix.dtype, 0)
    if matrix.ndim != 2 or len(matrix) != rows or not kind:
        raise ValueError(f"the values must be a matrix of int64 or floats with {rows} rows")
    return Line(matrix.data, matrix.strides[0], kind)


cdef inline const double* read_tile(
    Line line, Py_ssize_t start, Py_ssize_t count, vector[Log]& logs, double* spare
) noexcept nogil:
    """Return values, or their logarithms if there is a cache for those, in `spare` if need be."""
    cdef const char* items = line.items + start * line.stride
    cdef int64_t whole
    cdef float single
    cdef Py_ssize_t i
    if line.kind == b"i":
        for i in range(count):
            memcpy(&whole, items + i * line.stride, 8)
            spare[i] = whole
    elif line.kind == b"f":
        for i in range(count):
            memcpy(&single, items + i * line.stride, 4)
            spare[i] = single
    elif line.stride == 8 and <size_t>items % 8 == 0 and logs.empty():
        return <const double*>items
    else:
        for i in range(count):
            memcpy(&spare[i], items + i * line.stride, 8)
    if not logs.empty():
        take_logs(spare, count, logs)
    return spare


cdef const int64_t* checked(const int64_t[::1] groups, Py_ssize_t rows, size_t count) except? NULL:
    cdef Py_ssize_t row
    if groups is None or not rows:
        return NULL
    if groups.shape[0] != rows:
        raise ValueError("there must be one group for each row")
    for row in range(rows):
        if <uint64_t>groups[row] >= count:
            raise IndexError(f"group {groups[row]} is outside {count} groups")
    return &groups[0]


def add_moments(list matrices, bint log, double[:, :, :, ::1] moments, const int64_t[::1] groups):
    """Update `moments[0]` with every row of the matrices, and `moments[group]` with a group's rows.

    `moments[group, band, moment]` holds a number for each of `COLUMNS_AT_ONCE` columns. `groups`
    may be None, and 0 is no group. It goes row by row, so the result does not depend on where
    blocks were cut.
    """
    cdef Py_ssize_t rows = len(matrices[0]), bands = moments.shape[1], start = 0, count, band, lane
    cdef vector[Line] columns
    cdef Line column
    cdef double[4][TILE] spare
    cdef const double* tiles[4]
    cdef cnp.ndarray matrix
    for matrix in matrices:
        column = first_column(matrix, rows)
        for _ in range(matrix.shape[1]):
            columns.push_back(column)
            column.items += matrix.strides[1]
    cdef Py_ssize_t width = columns.size()
    if not moments.shape[0] or (bands, moments.shape[2], moments.shape[3]) != (
        (width + LANES - 1) // LANES, 4, LANES
    ):
        raise ValueError("there must be four moments for each column")
    cdef const int64_t* group = checked(groups, rows, moments.shape[0])
    cdef Moments* table = <Moments*>&moments[0, 0, 0, 0] if bands else NULL
    cdef vector[Log] logs = vector[Log](cache_size(log, rows * width))
    with nogil:
        while start < rows:
            count = min(<Py_ssize_t>TILE, rows - start)
            for band in range(bands):
                for lane in range(LANES):
                    if LANES * band + lane < width:
                        column = columns[LANES * band + lane]
                        tiles[lane] = read_tile(column, start, count, logs, spare[lane])
                    else:  # Nothing reads the moments of a column past the last one.
                        tiles[lane] = tiles[0]
                add_rows(&tiles[0], count, table + band, group + start if group else NULL, bands)
            start += count


cdef inline void write_tile(
    const float* results, Py_ssize_t count, float* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i
    if stride == 4:
        memcpy(out, results, 4 * count)
    else:
        for i in range(count):
            memcpy(<char*>out + i * stride, &results[i], 4)


def scale(
    cnp.ndarray values,
    bint log,
    const double[:, :, ::1] terms,
    const int64_t[::1] groups,
    float gap,
    float[:, :] out,
):
    """Write `(value - mean) / deviation`, where `terms[group, column]` holds those two.

    If `groups` is None, every row is in group 0. NaN gives `gap`. Returns whether any result is
    infinite.
    """
    cdef Py_ssize_t rows = out.shape[0], width = out.shape[1], start, count, row, place, i
    cdef Line first = first_column(values, rows), line = first
    cdef Py_ssize_t across = values.strides[1]
    cdef double[TILE] spare
    cdef double[TILE][2] own_terms
    cdef float[TILE] results
    cdef const double* tile
    cdef const double* own
    cdef bint infinite = False
    if not terms.shape[0] or terms.shape[2] != 2 or not terms.shape[1] == values.shape[1] == width:
        raise ValueError("there must be two terms and a place in the output for each column")
    cdef const int64_t* group = checked(groups, rows, terms.shape[0])
    cdef vector[Log] logs = vector[Log](cache_size(log, rows * width))
    with nogil:
        if width >= WIDE:
            for row in range(rows):
                line.items, line.stride = first.items + row * first.stride, across
                start = 0
                while start < width:
                    count = min(<Py_ssize_t>TILE, width - start)
                    tile = read_tile(line, start, count, logs, spare)
                    own = &terms[group[row] if group else 0, start, 0]
                    infinite |= scale_each(tile, count, own, gap, &results[0])
                    write_tile(results, count, &out[row, start], out.strides[1])
                    start += count
        else:
            start = 0
            while start < rows:
                count = min(<Py_ssize_t>TILE, rows - start)
                for place in range(width):
                    line.items = first.items + place * across
                    tile = read_tile(line, start, count, logs, spare)
                    if group:
                        for i in range(count):
                            memcpy(own_terms[i], &terms[group[start + i], place, 0], 16)
                        infinite |= scale_each(tile, count, &own_terms[0][0], gap, &results[0])
                    else:
                        infinite |= scale_alike(tile, count, &terms[0, place, 0], gap, &results[0])
                    write_tile(results, count, &out[start, place], out.strides[0])
                start += count
    return infinite
