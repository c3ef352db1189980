"""Running means and deviations, and scaling by them."""

cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport copysign, fabs, fabsf, log1p
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

cdef extern from * nogil:
    """
    typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));
    typedef long long PairOfMasks __attribute__((vector_size(16)));
    static inline Pair where_equal(Pair a, Pair b, Pair value) {
        return (Pair)((PairOfMasks)(a == b) & (PairOfMasks)value);
    }
    static inline Pair pair_of(double a, double b) { return (Pair){a, b}; }
    static const Pair ZEROS = {0, 0}, ONES = {1, 1};
    """
    ctypedef double Pair  # Two numbers, on which arithmetic works side by side.
    Pair where_equal(Pair a, Pair b, Pair value)  # `value` where the others are equal, else 0
    Pair pair_of(double a, double b)
    const Pair ZEROS, ONES

cdef enum:
    TILE = 128  # So many values of a column or a row are read at a time.
    WIDE = 16  # A matrix with so many columns is scaled row by row.
    CACHE_BITS = 12

# A column of a matrix, or a row.
cdef struct Line:
    const char* items
    Py_ssize_t stride
    bint holds_integers

cdef struct Moments:
    Pair count
    Pair first  # value
    Pair mean  # less the first value
    Pair squares  # of the deviations

cdef struct Log:
    uint64_t bits  # of a number
    double result


cdef size_t cache_size(bint log, size_t values) noexcept:
    """The size of a cache for logarithms. A request's few values would not repay its clearing."""
    if not log:
        return 0
    return 1 if values < TILE else 1 << CACHE_BITS


cdef inline double signed_log(double value, vector[Log]& cache) noexcept nogil:
    """Counts and rounded numbers repeat, so results are kept. A cache of zeros is valid."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    cdef Log* known = &cache[bits * 0x9E3779B97F4A7C15ULL >> (64 - CACHE_BITS) & (cache.size() - 1)]
    if known.bits != bits:
        known[0] = Log(bits, copysign(log1p(fabs(value)), value))
    return known.result


cdef Line first_column(cnp.ndarray matrix, Py_ssize_t rows) except *:
    cdef bint holds_integers = matrix.dtype == np.int64
    if matrix.ndim != 2 or len(matrix) != rows or not (holds_integers or matrix.dtype == float):
        raise ValueError(f"the values must be a matrix of int64 or float64 with {rows} rows")
    return Line(matrix.data, matrix.strides[0], holds_integers)


cdef inline const double* read_tile(
    Line line, Py_ssize_t start, Py_ssize_t count, vector[Log]& logs, double* spare
) noexcept nogil:
    """Return values, or their logarithms if there is a cache for those, in `spare` if need be."""
    cdef const char* items = line.items + start * line.stride
    cdef int64_t whole
    cdef Py_ssize_t i
    if line.holds_integers:
        for i in range(count):
            memcpy(&whole, items + i * line.stride, 8)
            spare[i] = whole
    elif line.stride == 8 and <size_t>items % 8 == 0 and logs.empty():
        return <const double*>items
    else:
        for i in range(count):
            memcpy(&spare[i], items + i * line.stride, 8)
    if not logs.empty():
        for i in range(count):
            spare[i] = signed_log(spare[i], logs)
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


cdef inline void update(Moments* moments, Pair value) noexcept nogil:
    """One step of Welford's method. A NaN has the weight 0, which needs no branch."""
    cdef Pair weight = where_equal(value, value, ONES)
    value = where_equal(value, value, value)
    moments.first += where_equal(moments.count, ZEROS, value)
    cdef Pair step = value - moments.first - moments.mean
    moments.mean += step * (weight / (moments.count + ONES))
    moments.squares += weight * step * (value - moments.first - moments.mean)
    moments.count += weight


def add_moments(list matrices, bint log, double[:, :, :, ::1] moments, const int64_t[::1] groups):
    """Update `moments[0]` with every row of the matrices, and `moments[group]` with a group's rows.

    `moments[group, pair, moment]` holds a number for each of two columns. `groups` may be None, and
    0 is no group. It goes row by row, so the result does not depend on where blocks were cut. As
    each row then waits for the mean that the one before it left, it takes four columns at once.
    """
    cdef Py_ssize_t rows = len(matrices[0]), pairs = moments.shape[1], start = 0, count, pair, i
    cdef Py_ssize_t width, place, first
    cdef vector[Line] columns
    cdef Line column
    cdef double[4][TILE] spare
    cdef const double* tiles[4]
    cdef Moments left, right
    cdef cnp.ndarray matrix
    for matrix in matrices:
        column = first_column(matrix, rows)
        for _ in range(matrix.shape[1]):
            columns.push_back(column)
            column.items += matrix.strides[1]
    width = columns.size()
    if not moments.shape[0] or (pairs, moments.shape[2], moments.shape[3]) != (
        (width + 1) // 2, 4, 2
    ):
        raise ValueError("there must be four moments for each column")
    cdef const int64_t* group = checked(groups, rows, moments.shape[0])
    cdef Moments* table = <Moments*>&moments[0, 0, 0, 0] if pairs else NULL
    cdef vector[Log] logs = vector[Log](cache_size(log, rows * width))
    with nogil:
        while start < rows:
            count = min(<Py_ssize_t>TILE, rows - start)
            for first in range(0, pairs, 2):
                for place in range(4):
                    if 2 * first + place < width:
                        column = columns[2 * first + place]
                        tiles[place] = read_tile(column, start, count, logs, spare[place])
                    else:  # Nothing reads the moments of a column past the last one.
                        tiles[place] = tiles[0]
                left, right = table[first], table[min(first + 1, pairs - 1)]
                for i in range(count):
                    update(&left, pair_of(tiles[0][i], tiles[1][i]))
                    update(&right, pair_of(tiles[2][i], tiles[3][i]))
                table[min(first + 1, pairs - 1)] = right
                table[first] = left
                for i in range(count if group else 0):
                    if group[start + i]:
                        for pair in range(first, min(first + 2, pairs)):
                            place = 2 * (pair - first)
                            update(
                                &table[group[start + i] * pairs + pair],
                                pair_of(tiles[place][i], tiles[place + 1][i]),
                            )
            start += count


cdef inline bint write_tile(
    float* results, Py_ssize_t count, float gap, float* out, Py_ssize_t stride
) noexcept nogil:
    """Write the results with `gap` for NaN, and return whether any is infinite."""
    cdef int infinite = False
    cdef Py_ssize_t i
    for i in range(count):
        infinite |= fabsf(results[i]) > FLT_MAX
        results[i] = results[i] if results[i] == results[i] else gap
    for i in range(count):
        memcpy(<char*>out + i * stride, &results[i], 4)
    return infinite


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
    cdef const double* tile
    cdef float[TILE] results
    cdef double mean, deviation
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
                    for i in range(count):
                        results[i] = <float>((tile[i] - own[2 * i]) / own[2 * i + 1])
                    infinite |= write_tile(results, count, gap, &out[row, start], out.strides[1])
                    start += count
        else:
            start = 0
            while start < rows:
                count = min(<Py_ssize_t>TILE, rows - start)
                for place in range(width):
                    line.items = first.items + place * across
                    tile = read_tile(line, start, count, logs, spare)
                    mean, deviation = terms[0, place, 0], terms[0, place, 1]
                    for i in range(count):
                        if group:
                            own = &terms[group[start + i], place, 0]
                            mean, deviation = own[0], own[1]
                        results[i] = <float>((tile[i] - mean) / deviation)
                    infinite |= write_tile(results, count, gap, &out[start, place], out.strides[0])
                start += count
    return infinite
