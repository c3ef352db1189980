"""Cells as points in time."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string

from feedline.parse._cells cimport (
    INEXACT, MIXED_ZONES, NONE, OUT_OF_RANGE, WRONG_TYPE, Problem, strip,
)
from feedline.parse._convert cimport Converter
from feedline.parse._decimal cimport is_digit, spells

import numpy as np

DIRECTIVES = "YymdHMSf"
"""The `strptime` directives that `TimestampConverter` reads."""
UNIX_FORMATS = {"%s": 1, "%Q": 1000}
"""The formats for Unix time, each with its counts in a second."""

cdef struct Cursor:
    const uint8_t* text
    const uint8_t* end
    bint failed

cdef struct Clock:
    int64_t year, month, day, hour, minute, second, nanoseconds

cdef int[13] DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]
cdef int64_t[10] NANOSECONDS_BY_DIGITS = [10 ** (9 - digits) for digits in range(10)]
cdef int64_t FIRST_SECOND = -62135596800LL, END_SECOND = 253402300800LL  # the years 1 to 9999


cdef inline bint accept(Cursor* cursor, uint8_t byte) noexcept nogil:
    # A branch, which is predicted, lets the fields of a time be read side by side.
    if cursor.text < cursor.end and cursor.text[0] == byte:
        cursor.text += 1
        return True
    return False


cdef inline int64_t read_digits(Cursor* cursor, int fewest, int most) noexcept nogil:
    cdef int64_t value = 0
    cdef int count = 0
    # Nearly every field is two digits, which need no loop.
    if most == 2 and cursor.end - cursor.text >= 2:
        if is_digit(cursor.text[0]) and is_digit(cursor.text[1]):
            value = (cursor.text[0] - c"0") * 10 + (cursor.text[1] - c"0")
            cursor.text += 2
            return value
    while count < most and cursor.text < cursor.end and is_digit(cursor.text[0]):
        value = value * 10 + (cursor.text[0] - c"0")
        cursor.text += 1
        count += 1
    cursor.failed |= count < fewest
    return value


cdef inline int64_t digits_after(Cursor* cursor, uint8_t separator) noexcept nogil:
    cdef bint found = accept(cursor, separator)
    cursor.failed |= not found
    return read_digits(cursor, 2, 2)


cdef inline int64_t read_nanoseconds(Cursor* cursor) noexcept nogil:
    cdef const uint8_t* start = cursor.text
    cdef int64_t value = read_digits(cursor, 1, 9)
    return value * NANOSECONDS_BY_DIGITS[cursor.text - start]


cdef inline bint accept_fields(Cursor* cursor, const char* pattern, int64_t* fields) noexcept nogil:
    """Take eight bytes such as 10:45:00, which `pattern` shows with zeros for their digits."""
    cdef uint64_t word, wanted
    if cursor.end - cursor.text < 8:
        return False
    memcpy(&word, cursor.text, 8)
    memcpy(&wanted, pattern, 8)
    word ^= wanted
    # Digits are now below 10, and the two separators are 0.
    if ((word + 0x76767F76767F7676ULL) | word) & 0x8080808080808080ULL:
        return False
    word = word * 10 + (word >> 8)
    fields[0], fields[1], fields[2] = word & 0xFF, word >> 24 & 0xFF, word >> 48 & 0xFF
    cursor.text += 8
    return True


cdef inline Moment moment_of(Clock clock, Cursor cursor) noexcept nogil:
    if cursor.failed or cursor.text != cursor.end or not (
        clock.year and 1 <= clock.month <= 12
        and clock.hour < 24 and clock.minute < 60 and clock.second < 60
    ):
        return Moment(False, False, 0, 0)
    cdef uint32_t year = clock.year, years = year - 1
    cdef bint leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    cdef int64_t before = DAYS_BEFORE_MONTH[clock.month - 1] + (leap & (clock.month > 2))
    cdef int64_t length = DAYS_BEFORE_MONTH[clock.month] + (leap & (clock.month > 1)) - before
    cdef int64_t days = <int64_t>(365 * years + years // 4 - years // 100 + years // 400) - 719162
    days += before + clock.day - 1
    return Moment(
        1 <= clock.day <= length, False,
        ((days * 24 + clock.hour) * 60 + clock.minute) * 60 + clock.second, clock.nanoseconds,
    )


cdef Moment read_iso(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """A date, then perhaps a time, then perhaps Z, UTC or an offset."""
    cdef Cursor cursor = Cursor(text, end, False)
    cdef int64_t century = read_digits(&cursor, 2, 2), offset = 0, minutes = 0, sign
    cdef int64_t[3] fields
    cdef bint zoned = False, has_seconds
    if cursor.failed or not accept_fields(&cursor, b"00-00-00", fields):
        return Moment(False, False, 0, 0)
    cdef Clock clock = Clock(100 * century + fields[0], fields[1], fields[2], 0, 0, 0, 0)
    if accept(&cursor, c"T") or accept(&cursor, c" "):
        if has_seconds := accept_fields(&cursor, b"00:00:00", fields):
            clock.hour, clock.minute, clock.second = fields[0], fields[1], fields[2]
        else:
            clock.hour = read_digits(&cursor, 1, 2)
            clock.minute = digits_after(&cursor, c":")
            if has_seconds := accept(&cursor, c":"):
                clock.second = read_digits(&cursor, 2, 2)
        if has_seconds and (accept(&cursor, c".") or accept(&cursor, c",")):
            clock.nanoseconds = read_nanoseconds(&cursor)
        accept(&cursor, c" ")
        zoned = cursor.text < end
        if spells(cursor.text, end, b"z") or spells(cursor.text, end, b"utc"):
            cursor.text = end
        elif accept(&cursor, c"+") or accept(&cursor, c"-"):
            sign = -1 if (cursor.text - 1)[0] == c"-" else 1
            offset = read_digits(&cursor, 2, 2)
            if accept(&cursor, c":") or cursor.text < end:
                minutes = read_digits(&cursor, 2, 2)
            cursor.failed |= offset > 23 or minutes > 59
            offset = sign * (offset * 60 + minutes) * 60
    cdef Moment moment = moment_of(clock, cursor)
    moment.zoned, moment.seconds = zoned, moment.seconds - offset
    return moment


cdef Moment read_formatted(
    const uint8_t* text, const uint8_t* end, const char* format
) noexcept nogil:
    cdef Cursor cursor = Cursor(text, end, False)
    cdef Clock clock = Clock(1900, 1, 1, 0, 0, 0, 0)
    cdef int64_t* field
    while format[0]:
        if format[0] != c"%":
            if not accept(&cursor, format[0]):
                cursor.failed = True
            while format[0] == c" " and format[1] != c" " and accept(&cursor, c" "):
                pass
            format += 1
            continue
        if format[1] == c"Y":
            clock.year = read_digits(&cursor, 4, 4)
        elif format[1] == c"y":
            clock.year = read_digits(&cursor, 2, 2)
            clock.year += 2000 if clock.year < 69 else 1900
        elif format[1] == c"f":
            clock.nanoseconds = read_nanoseconds(&cursor)
        else:
            field = (
                &clock.month if format[1] == c"m" else &clock.day if format[1] == c"d"
                else &clock.hour if format[1] == c"H" else &clock.minute if format[1] == c"M"
                else &clock.second
            )
            field[0] = read_digits(&cursor, 1, 2)
        format += 2 if format[1] else 1
    return moment_of(clock, cursor)


cdef Moment read_unix(const uint8_t* text, const uint8_t* end, int64_t per_second) noexcept nogil:
    cdef Cursor cursor = Cursor(text, end, False)
    cdef int64_t second = 1000000000, fraction = 0
    cdef bint negative = accept(&cursor, c"-")
    if not negative:
        accept(&cursor, c"+")
    cdef int64_t count = read_digits(&cursor, 1, 18)
    if accept(&cursor, c".") and cursor.text < end:
        fraction = read_nanoseconds(&cursor)
        while accept(&cursor, c"0"):
            pass
    cdef int64_t seconds = count // per_second
    cdef int64_t nanoseconds = (count % per_second * second + fraction) // per_second
    if negative:
        seconds, nanoseconds = -seconds - (nanoseconds > 0), (second - nanoseconds) % second
    cdef bint valid = not cursor.failed and cursor.text == end and not fraction % per_second
    return Moment(valid and FIRST_SECOND <= seconds < END_SECOND, True, seconds, nanoseconds)


cdef bint could_be_date(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """Whether these are digits such as 2024, 202403 or 20240331."""
    cdef Cursor cursor = Cursor(text, end, False)
    cdef int64_t value = read_digits(&cursor, 4, 8)
    if cursor.failed or cursor.text != end:
        return False
    if end - text == 6:
        return 1900 <= value // 100 < 2100 and 1 <= value % 100 <= 12
    return end - text == 8 or (end - text == 4 and 1000 <= value < 3000)


cdef class TimestampConverter(Converter):
    """ISO 8601 or Unix seconds; or a `format` of `DIRECTIVES`, or one of `UNIX_FORMATS`.

    `zoned` says that all times are ISO 8601 with an offset, or that all are without one.
    """

    cdef string format
    cdef int64_t tick  # in nanoseconds
    cdef int64_t per_second  # for a Unix format, and else 0
    cdef bint takes_local, takes_zoned

    def __init__(self, dtype, format, gaps, default=None, zoned=None):
        super().__init__(dtype, gaps, default)
        self.takes_local, self.takes_zoned = zoned is not True, zoned is not False
        self.per_second = UNIX_FORMATS.get(format, 0)
        self.format = (format or "").encode()
        self.tick = np.timedelta64(1, np.datetime_data(dtype)[0]) // np.timedelta64(1, "ns")

    cdef inline Moment read(self, const uint8_t* text, const uint8_t* end) noexcept nogil:
        if self.per_second:
            return read_unix(text, end, self.per_second)
        if not self.format.empty():
            return read_formatted(text, end, self.format.c_str())
        cdef Moment moment = read_iso(text, end)
        if moment.valid or not (self.takes_local and self.takes_zoned) or could_be_date(text, end):
            return moment
        return read_unix(text, end, 1)

    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil:
        cdef int64_t second = 1000000000, ticks
        strip(&text, &end)
        if self.gaps.match(text, end) or spells(text, end, b"nat"):
            return self.fill_gap(out)
        cdef Moment moment = self.read(text, end)
        if not moment.valid:
            return WRONG_TYPE
        if not (self.takes_zoned if moment.zoned else self.takes_local):
            return MIXED_ZONES
        if moment.nanoseconds % self.tick or moment.seconds % max(self.tick // second, 1):
            return INEXACT
        if self.tick == 1 and not -9223372036LL <= moment.seconds < 9223372036LL:
            return OUT_OF_RANGE
        if self.tick > second:
            ticks = moment.seconds // (self.tick // second)
        else:
            ticks = moment.seconds * (second // self.tick) + moment.nanoseconds // self.tick
        memcpy(out, &ticks, 8)
        return NONE
