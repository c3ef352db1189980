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
    static const Pair ZEROS = {0, 0}, ONES = {1, 1};
    """
    ctypedef double Pair  # Two numbers, on which arithmetic works side by side.
    Pair where_equal(Pair a, Pair b, Pair value)  # `value` where the others are equal, else 0
    const Pair ZEROS, ONES

cdef enum:
    TILE = 128  # So many rows are read at a time, column by column.
    CACHE_BITS = 12

cdef struct Column:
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

cdef double NAN = np.nan


cdef inline double signed_log(double value, Log* cache) noexcept nogil:
    """Counts and rounded numbers repeat, so results are kept. A cache of zeros is valid."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    cdef Log* known = &cache[bits * 0x9E3779B97F4A7C15ULL >> (64 - CACHE_BITS)]
    if known.bits != bits:
        known[0] = Log(bits, copysign(log1p(fabs(value)), value))
    return known.result


cdef int add_columns(vector[Column]& columns, cnp.ndarray matrix, Py_ssize_t rows) except -1:
    cdef bint holds_integers = matrix.dtype == np.int64
    cdef Py_ssize_t place
    if matrix.ndim != 2 or len(matrix) != rows or not (holds_integers or matrix.dtype == float):
        raise ValueError(f"the values must be a matrix of int64 or float64 with {rows} rows")
    for place in range(matrix.shape[1]):
        columns.push_back(
            Column(matrix.data + place * matrix.strides[1], matrix.strides[0], holds_integers)
        )
    return 0


cdef inline void read_tile(
    Column column, Py_ssize_t start, Py_ssize_t count, Log* logs, double* out, Py_ssize_t step
) noexcept nogil:
    cdef const char* item
    cdef Py_ssize_t i
    for i in range(count):
        item = column.items + (start + i) * column.stride
        out[i * step] = (<int64_t*>item)[0] if column.holds_integers else (<double*>item)[0]
    if logs:
        for i in range(count):
            out[i * step] = signed_log(out[i * step], logs)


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
    cdef vector[Column] columns
    cdef Pair[2][TILE] tile
    cdef Moments left, right
    for matrix in matrices:
        add_columns(columns, matrix, rows)
    width = columns.size()
    if not moments.shape[0] or (pairs, moments.shape[2], moments.shape[3]) != (
        (width + 1) // 2, 4, 2
    ):
        raise ValueError("there must be four moments for each column")
    cdef const int64_t* group = checked(groups, rows, moments.shape[0])
    cdef Moments* table = <Moments*>&moments[0, 0, 0, 0] if pairs else NULL
    # Columns past the last one have only gaps.
    columns.resize(width + 3, Column(<const char*>&NAN, 0, False))
    cdef vector[Log] cache = vector[Log](log << CACHE_BITS)
    cdef Log* logs = cache.data() if log else NULL
    with nogil:
        while start < rows:
            count = min(<Py_ssize_t>TILE, rows - start)
            for first in range(0, pairs, 2):
                for place in range(4):
                    read_tile(
                        columns[2 * first + place], start, count, logs,
                        <double*>tile[place // 2] + place % 2, 2,
                    )
                left, right = table[first], table[min(first + 1, pairs - 1)]
                for i in range(count):
                    update(&left, tile[0][i])
                    update(&right, tile[1][i])
                table[min(first + 1, pairs - 1)] = right
                table[first] = left
                for i in range(count if group else 0):
                    if group[start + i]:
                        for pair in range(first, min(first + 2, pairs)):
                            update(&table[group[start + i] * pairs + pair], tile[pair - first][i])
            start += count


def scale(
    cnp.ndarray values,
    bint log,
    const double[:, :, ::1] terms,
    const int64_t[::1] groups,
    float gap,
    float[:, :] out,
):
    """Write `(value - mean) / deviation`, where `terms[group, column]` holds those two.

    If `groups` is None, every row is in group 0. NaN gives `gap`. Returns the flat index of a value
    whose result is infinite, or -1.
    """
    cdef Py_ssize_t rows = out.shape[0], width = out.shape[1], start = 0, count, place, i
    cdef vector[Column] columns
    cdef double[TILE] tile
    cdef float[TILE] results
    cdef double mean, deviation
    cdef const double* own
    cdef int infinite
    add_columns(columns, values, rows)
    if not terms.shape[0] or terms.shape[2] != 2 or not terms.shape[1] == values.shape[1] == width:
        raise ValueError("there must be two terms and a place in the output for each column")
    cdef const int64_t* group = checked(groups, rows, terms.shape[0])
    cdef vector[Log] cache = vector[Log](log << CACHE_BITS)
    cdef Log* logs = cache.data() if log else NULL
    with nogil:
        while start < rows:
            count = min(<Py_ssize_t>TILE, rows - start)
            for place in range(width):
                read_tile(columns[place], start, count, logs, tile, 1)
                mean, deviation, infinite = terms[0, place, 0], terms[0, place, 1], False
                for i in range(count):
                    if group:
                        own = &terms[group[start + i], place, 0]
                        mean, deviation = own[0], own[1]
                    results[i] = <float>((tile[i] - mean) / deviation)
                for i in range(count):
                    infinite |= fabsf(results[i]) > FLT_MAX
                    results[i] = results[i] if results[i] == results[i] else gap
                for i in range(count):
                    out[start + i, place] = results[i]
                for i in range(count if infinite else 0):
                    if fabsf(results[i]) > FLT_MAX:
                        with gil:
                            return (start + i) * width + place
            start += count
    return -1
