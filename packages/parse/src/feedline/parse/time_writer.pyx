"""Times as ISO 8601 text, the same as NumPy's."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

import numpy as np

cdef extern from "<stdint.h>":
    const int64_t NOT_A_TIME "INT64_MIN"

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
    cdef int64_t in_a_second = 10 ** _PLACES[unit], first = _FIRST_DAY, last = _LAST_DAY, day, rest
    cdef int64_t in_a_day = 1 if unit == "D" else 86400 * in_a_second
    cdef size_t size = 10 if unit == "D" else 19 + places + (places > 0) + is_utc
    data, offsets = np.empty(count * size + LONGEST, np.uint8), np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] text = data
    cdef int64_t[::1] ends = offsets
    cdef uint8_t* out = &text[0]
    with nogil:
        for row in range(count):
            if ticks[row] != NOT_A_TIME:
                day, rest = ticks[row] // in_a_day, ticks[row] % in_a_day
                if rest < 0:  # C rounds towards zero.
                    day, rest = day - 1, rest + in_a_day
                if not first <= day <= last:
                    with gil:
                        return None
                memcpy(out, b"0000-00-00T00:00:00.", 20)
                write_date(out, day - first)
                write_clock(out + 11, rest // in_a_second)
                write_digits(out + 20, places, rest % in_a_second)
                if is_utc and in_a_day > 1:
                    out[size - 1] = c"Z"
                out += size
            ends[row + 1] = out - &text[0]
    return data[:ends[count]], offsets


cdef inline void write_date(uint8_t* out, uint32_t days) noexcept nogil:
    """`days` count from the year 1. Here a year begins in March, and so ends in its leap day."""
    days += 306
    cdef uint32_t centuries = (4 * days + 3) // DAYS_OF_400_YEARS
    days -= centuries * DAYS_OF_400_YEARS // 4
    cdef uint32_t years = (4 * days + 3) // 1461
    days -= years * 1461 // 4
    cdef uint32_t months = (5 * days + 2) // 153  # Each five months have 153 days.
    write_digits(out, 4, 100 * centuries + years + (months >= 10))
    write_digits(out + 5, 2, (months + 2) % 12 + 1)
    write_digits(out + 8, 2, days - (153 * months + 2) // 5 + 1)


cdef inline void write_clock(uint8_t* out, uint32_t seconds) noexcept nogil:
    write_digits(out, 2, seconds // 3600)
    write_digits(out + 3, 2, seconds // 60 % 60)
    write_digits(out + 6, 2, seconds % 60)


cdef inline void write_digits(uint8_t* out, int count, uint32_t value) noexcept nogil:
    while count:
        count -= 1
        out[count] = c"0" + value % 10
        value //= 10
