"""The loops of the transforms that give ids: keys, tags, buckets, times and one-hot rows."""

cimport numpy as cnp
from libc.math cimport isnan
from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport sort, unique, upper_bound
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

ctypedef fused wide_t:
    double
    uint64_t


def number_keys(const wide_t[:] values):
    """Return the keys of numbers end to end, and their offsets. NaN has an empty key.

    A key is an int64 if one equals the number, else a uint64 and "u", else a float64 and "f".
    """
    cdef Py_ssize_t rows = values.shape[0], used = 0, row
    cdef cnp.ndarray joined = np.empty(9 * rows, np.uint8), offsets = np.zeros(rows + 1, np.int64)
    cdef char* out = joined.data
    cdef wide_t value
    cdef uint64_t word
    cdef char tag
    with nogil:
        for row in range(rows):
            value = values[row]
            if wide_t is uint64_t:
                word, tag = value, b"u" if value >> 63 else 0
            elif -2.0**63 <= value < 2.0**63 and <int64_t>value == value:
                word, tag = <int64_t>value, 0
            elif 2.0**63 <= value < 2.0**64:
                word, tag = <uint64_t>value, b"u"
            else:
                memcpy(&word, &value, 8)
                tag = b"f"
            memcpy(out + used, &word, 8)
            out[used + 8] = tag
            used += 0 if isnan(<double>value) else 8 + (tag != 0)
            (<int64_t*>offsets.data)[row + 1] = used
    return joined[:used], offsets


def split_tags(const uint8_t[::1] data, const int64_t[::1] offsets, bytes separator):
    """Return the tags that are not empty end to end, their offsets, and each row's first tag."""
    cdef Py_ssize_t rows = offsets.shape[0] - 1, mark_size = len(separator), used = 0, tags = 0, row
    cdef bint falls = rows < 0 or offsets[0] < 0 or offsets[rows] > data.shape[0]
    for row in range(rows):
        falls |= offsets[row + 1] < offsets[row]
    if falls:
        raise ValueError("the offsets of the text are out of order")
    cdef Py_ssize_t size = offsets[rows] - offsets[0]
    cdef const char* text = <const char*>&data[0] if data.shape[0] else <const char*>b""
    cdef cnp.ndarray joined = np.empty(size, np.uint8)
    cdef cnp.ndarray tag_offsets = np.empty((size + rows) // 2 + 2, np.int64)
    cdef cnp.ndarray row_offsets = np.empty(rows + 1, np.int64)
    cdef int64_t* ends = <int64_t*>tag_offsets.data
    cdef int64_t* row_ends = <int64_t*>row_offsets.data
    cdef char* out = joined.data
    cdef const char* mark = separator
    cdef const char* at
    cdef const char* stop
    cdef char first = mark[0]
    cdef bint is_mark, is_in_tag
    with nogil:
        ends[0] = row_ends[0] = 0
        for row in range(rows):
            at, stop = text + offsets[row], text + offsets[row + 1]
            is_in_tag = False
            # Tags are short, so a search for each one's end would mispredict a branch each time.
            while at < stop:
                is_mark = at[0] == first
                out[used] = at[0]
                if mark_size > 1 and is_mark:
                    is_mark = stop - at >= mark_size and not memcmp(at, mark, mark_size)
                    at += (mark_size - 1) * is_mark
                at += 1
                used += 1 - is_mark
                ends[tags + 1] = used
                tags += is_mark & is_in_tag
                is_in_tag = not is_mark
            tags += is_in_tag
            row_ends[row + 1] = tags
    return joined[:used], tag_offsets[:tags + 1], row_offsets


def find_buckets(const double[:] values, const double[::1] edges, int64_t[:] out):
    """Write 1 plus the number of the rising `edges` that are below each value. NaN gives 0."""
    cdef Py_ssize_t row, first, left, half
    cdef double value
    if out.shape[0] != values.shape[0]:
        raise ValueError("there must be one place for each value")
    with nogil:
        for row in range(values.shape[0]):
            # The search takes the same steps for every value, so no branch is mispredicted.
            value, first, left = values[row], 0, edges.shape[0] + 1
            while left > 1:
                half = left // 2
                first += half * (edges[first + half - 1] < value)
                left -= half
            out[row] = (first + 1) * (value == value)


TIME_PARTS = "year", "quarter", "month", "day", "day_of_year", "weekday", "hour", "minute", "second"


cdef inline int64_t floor_divide(int64_t value, int64_t divisor) noexcept nogil:
    return value // divisor - (value % divisor < 0)


cdef inline void set_date(int64_t days, int64_t* parts) noexcept nogil:
    """Set the year, and the next five of `TIME_PARTS` from 1, for a count of days since 1970."""
    # The calendar repeats every 400 years. Here years begin in March, so a leap day comes last.
    cdef int64_t cycle = floor_divide(days + 719468, 146097)
    cdef uint32_t day = days + 719468 - cycle * 146097
    cdef uint32_t year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    cdef bint is_leap = year % 4 == 0 and (year % 100 != 0 or year == 0)
    day -= 365 * year + year // 4 - year // 100
    cdef uint32_t month = (5 * day + 2) // 153
    parts[0] = 400 * cycle + year + (month >= 10)
    parts[2] = (month + 2) % 12 + 1
    parts[1] = (parts[2] + 2) // 3
    parts[3] = day - (153 * month + 2) // 5 + 1
    parts[4] = day - 305 if month >= 10 else day + 60 + is_leap
    parts[5] = days + 4 - 7 * floor_divide(days + 3, 7)


def time_parts(
    const int64_t[:] seconds, const int64_t[:, ::1] changes, bytes wanted, int64_t[:, :] out
):
    """Write the parts of each Unix time whose numbers in `TIME_PARTS` are `wanted`. NaT gives 0.

    From the time `changes[0, i]` on, local time is `changes[1, i]` seconds ahead of UTC.
    """
    cdef Py_ssize_t rows = seconds.shape[0], width = len(wanted), row, place
    cdef const uint8_t* numbers = wanted
    cdef int64_t[9] parts
    cdef int64_t local, days, known_days = INT64_MIN
    cdef uint32_t second
    if (out.shape[0], out.shape[1], changes.shape[0]) != (rows, width, 2) or not changes.shape[1]:
        raise ValueError("the shapes of the times, the changes and the output differ")
    cdef int64_t* starts = <int64_t*>&changes[0, 0]
    with nogil:
        for row in range(rows):
            local = seconds[row]
            if local == INT64_MIN:
                for place in range(width):
                    out[row, place] = 0
                continue
            place = upper_bound(starts + 1, starts + changes.shape[1], local) - starts - 1
            local += changes[1, place]
            days = floor_divide(local, 86400)
            if days != known_days:  # Rows are often in the order of their times.
                set_date(days, parts)
                known_days = days
            second = local - 86400 * days
            parts[6] = second // 3600 + 1
            parts[7] = second // 60 % 60 + 1
            parts[8] = second % 60 + 1
            for place in range(width):
                out[row, place] = parts[numbers[place]]


cdef struct Part:
    bint holds_ids
    const char* items
    Py_ssize_t stride
    const int64_t* offsets  # NULL if each row has one item
    int64_t start


cdef inline int64_t* put_ids(Part* part, Py_ssize_t row, int64_t* out) noexcept nogil:
    """Write the places of a row's ids in order, each once, and return where they end."""
    cdef Py_ssize_t first = part.offsets[row] if part.offsets else row, item
    cdef Py_ssize_t stop = part.offsets[row + 1] if part.offsets else row + 1
    cdef int64_t* end = out
    cdef int64_t number
    for item in range(first, stop):
        number = (<const int64_t*>(part.items + item * part.stride))[0]
        end[0] = part.start + number - 1
        end += number > 0
    if end - out > 1:
        sort(out, end)
        return unique(out, end)
    return end


def sparse_rows(list columns, Py_ssize_t rows):
    """Return the data, indices and offsets of a CSR matrix with `columns` side by side.

    Each is `(items, offsets, start)`. A float32 item goes to the place `start`, and an int64 id
    from 1 puts a one at `start + id - 1`. With valid `offsets`, a row has a list of ids.
    """
    cdef vector[Part] parts
    cdef cnp.ndarray items, offsets
    cdef Py_ssize_t most = 0, used = 0, row, number
    cdef Part* part
    for items, offsets, start in columns:
        if items.ndim != 1 or (len(items) if offsets is None else len(offsets) - 1) != rows:
            raise ValueError("the columns must be flat, and have equally many rows")
        parts.push_back(Part(items.dtype == np.int64, items.data, items.strides[0], NULL, start))
        if offsets is not None:
            parts.back().offsets = <const int64_t*>offsets.data
        most += len(items)
    cdef cnp.ndarray data = np.ones(most, np.float32), indices = np.empty(most, np.int64)
    cdef cnp.ndarray ends = np.zeros(rows + 1, np.int64)
    cdef int64_t* places = <int64_t*>indices.data
    with nogil:
        for row in range(rows):
            for number in range(<Py_ssize_t>parts.size()):
                part = &parts[number]
                if part.holds_ids:
                    used = put_ids(part, row, places + used) - places
                else:
                    memcpy(data.data + 4 * used, part.items + row * part.stride, 4)
                    places[used] = part.start
                    used += 1
            (<int64_t*>ends.data)[row + 1] = used
    return data[:used], indices[:used], ends
