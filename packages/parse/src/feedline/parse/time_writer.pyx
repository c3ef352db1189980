"""Times as ISO 8601 text, the same as NumPy's."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef extern from "<stdint.h>":
    const int64_t NOT_A_TIME "INT64_MIN"

cdef extern from "shortest.h" nogil:
    const uint64_t ZEROS
    uint64_t eight_digits(uint32_t number)
    void store(char* out, uint64_t word)

cdef enum:
    LONGEST = 32
    DAYS_OF_400_YEARS = 146097

_PLACES = {"D": 0, "s": 0, "ms": 3, "us": 6, "ns": 9}
_FIRST_DAY, _LAST_DAY = np.array(["0001-01-01", "9999-12-31"], "M8[D]").view(np.int64).tolist()


def format_times(times, bint is_utc=False):
    """Return the bytes of the times end to end, and their offsets. NaT is empty.

    The result is None for an unusual unit, and for a year that does not have four digits.
    """
    unit, multiple = np.datetime_data(times.dtype)
    if unit not in _PLACES or multiple != 1:
        return None
    cdef const int64_t[::1] ticks = np.ascontiguousarray(times, f"M8[{unit}]").view(np.int64)
    cdef size_t count = ticks.shape[0], row
    cdef int places = _PLACES[unit]
    cdef bint is_date = unit == "D"
    cdef int64_t first = _FIRST_DAY, last = _LAST_DAY, day, seconds, nanoseconds = 0
    cdef int64_t known_day = NOT_A_TIME
    cdef char[16] date
    cdef size_t size = 10 if is_date else 19 + places + (places > 0) + is_utc
    data, offsets = np.empty(count * size + LONGEST, np.uint8), np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] text = data
    cdef int64_t[::1] ends = offsets
    cdef char* start = <char*>&text[0]
    cdef char* out = start
    with nogil:
        for row in range(count):
            if ticks[row] != NOT_A_TIME:
                seconds = whole_seconds(ticks[row], places, &nanoseconds)
                day = seconds if is_date else divide(seconds, 86400, &seconds)
                if day != known_day:  # Neighbours are often of one day.
                    if not first <= day <= last:
                        with gil:
                            return None
                    write_date(date, day - first)
                    known_day = day
                memcpy(out, date, sizeof(date))
                if not is_date:
                    write_clock(out + 10, seconds, nanoseconds)
                    if is_utc:
                        out[size - 1] = c"Z"
                out += size
            ends[row + 1] = out - start
    return data[:ends[count]], offsets


cdef inline int64_t divide(int64_t value, int64_t divisor, int64_t* rest) noexcept nogil:
    """Round down, where C rounds towards zero."""
    cdef bint is_below = value % divisor < 0
    rest[0] = value % divisor + divisor * is_below
    return value // divisor - is_below


cdef inline int64_t whole_seconds(int64_t ticks, int places, int64_t* nanoseconds) noexcept nogil:
    """Each unit has a branch, since dividing by a constant is many times quicker."""
    if places == 3:
        ticks = divide(ticks, 1000, nanoseconds)
        nanoseconds[0] *= 1000000
    elif places == 6:
        ticks = divide(ticks, 1000000, nanoseconds)
        nanoseconds[0] *= 1000
    elif places == 9:
        ticks = divide(ticks, 1000000000, nanoseconds)
    return ticks


cdef inline void write_date(char* out, uint32_t days) noexcept nogil:
    """`days` count from the year 1. Here a year begins in March, and so ends in its leap day."""
    days += 306
    cdef uint32_t centuries = (4 * days + 3) // DAYS_OF_400_YEARS
    days -= centuries * DAYS_OF_400_YEARS // 4
    cdef uint32_t years = (4 * days + 3) // 1461
    days -= years * 1461 // 4
    cdef uint32_t months = (5 * days + 2) // 153  # Each five months have 153 days.
    days -= (153 * months + 2) // 5
    store(out, eight_digits((100 * centuries + years + (months >= 10)) * 10000) | ZEROS)
    store(out + 5, (eight_digits(((months + 2) % 12 + 1) * 1000 + days + 1) | ZEROS) >> 24)
    out[4] = out[7] = c"-"


cdef inline void write_clock(char* out, uint32_t seconds, uint32_t nanoseconds) noexcept nogil:
    cdef uint32_t clock = seconds // 3600 * 1000000 + seconds // 60 % 60 * 1000 + seconds % 60
    store(out + 1, eight_digits(clock) | ZEROS)
    store(out + 10, eight_digits(nanoseconds // 10) | ZEROS)
    out[0], out[3], out[6], out[9] = c"T", c":", c":", c"."
    out[18] = c"0" + nanoseconds % 10
