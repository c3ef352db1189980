"""Running means and deviations, and scaling by them."""

from libc.math cimport copysign, fabs, isfinite, log1p
from libc.stdint cimport int64_t, uint64_t

# A matrix is walked column by column within tiles of this many values, which fit in the cache.
cdef Py_ssize_t TILE_VALUES = 2048

ctypedef fused number_t:
    double
    int64_t

cdef struct Moments:
    double count
    double first  # value
    double mean  # less the first value
    double squares  # of the deviations


cdef inline double signed_log(double value) noexcept nogil:
    return copysign(log1p(fabs(value)), value)


cdef inline void update(Moments* moments, double value) noexcept nogil:
    if moments.count == 0:
        moments.first = value
    moments.count += 1
    cdef double step = value - moments.first - moments.mean
    moments.mean += step * (1 / moments.count)
    moments.squares += step * (value - moments.first - moments.mean)


cdef check_groups(const int64_t[::1] groups, Py_ssize_t rows, Py_ssize_t count):
    cdef Py_ssize_t row
    if groups.shape[0] != rows:
        raise ValueError("there must be one group for each row")
    for row in range(rows):
        if <uint64_t>groups[row] >= <uint64_t>count:
            raise IndexError(f"group {groups[row]} is outside {count} groups")


def add_moments(
    const number_t[:, :] values, bint log, double[:, :, ::1] moments, const int64_t[::1] groups
):
    """Update `moments[0, column]` with every row, and `moments[group, column]` with a group's rows.

    `groups` may be None, and 0 is no group. It goes value by value, so the result does not depend
    on where blocks were cut. Returns the flat index of an infinite value, or -1.
    """
    cdef Py_ssize_t rows = values.shape[0], width = values.shape[1], row, column, infinite = -1
    cdef Py_ssize_t start = 0, stop, tile_rows = max(TILE_VALUES // max(width, 1), 16)
    cdef bint is_grouped = groups is not None
    cdef double value
    cdef Moments overall
    if not moments.shape[0] or moments.shape[1] != width or moments.shape[2] != 4:
        raise ValueError("there must be four moments for each column")
    if is_grouped:
        check_groups(groups, rows, moments.shape[0])
    with nogil:
        while start < rows:
            stop = min(start + tile_rows, rows)
            for column in range(width):
                # In a local, since each value waits for the mean that the one before it left.
                overall = (<Moments*>&moments[0, column, 0])[0]
                for row in range(start, stop):
                    value = <double>values[row, column]
                    if isfinite(value):
                        value = signed_log(value) if log else value
                        update(&overall, value)
                        if is_grouped and groups[row]:
                            update(<Moments*>&moments[groups[row], column, 0], value)
                    elif value == value:
                        infinite = row * width + column
                (<Moments*>&moments[0, column, 0])[0] = overall
            start = stop
    return infinite


def scale(
    const number_t[:, :] values,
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
    cdef Py_ssize_t rows = values.shape[0], width = values.shape[1], row, column, infinite = -1
    cdef Py_ssize_t start = 0, stop, tile_rows = max(TILE_VALUES // max(width, 1), 16)
    cdef bint is_grouped = groups is not None
    cdef double value, mean, deviation
    cdef float result
    if (out.shape[0], out.shape[1]) != (rows, width):
        raise ValueError("the shapes of the values and the output differ")
    if not terms.shape[0] or terms.shape[1] != width or terms.shape[2] != 2:
        raise ValueError("there must be two terms for each column")
    if is_grouped:
        check_groups(groups, rows, terms.shape[0])
    with nogil:
        while start < rows:
            stop = min(start + tile_rows, rows)
            for column in range(width):
                mean, deviation = terms[0, column, 0], terms[0, column, 1]
                for row in range(start, stop):
                    if is_grouped:
                        mean = terms[groups[row], column, 0]
                        deviation = terms[groups[row], column, 1]
                    value = <double>values[row, column]
                    value = signed_log(value) if log else value
                    result = <float>((value - mean) / deviation)
                    if not isfinite(result):
                        if value == value:
                            infinite = row * width + column
                        result = gap
                    out[row, column] = result
            start = stop
    return infinite
