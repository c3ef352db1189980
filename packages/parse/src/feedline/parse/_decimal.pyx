"""Decimal text to binary numbers: any length and any exponent, correctly rounded."""

from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, NAN, fabs, isinf, pow
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from feedline.parse.simd cimport (
    SHAPE_FRACTION, SHAPE_MARK, SHAPE_OTHER, LongDecimals, Tails, __builtin_clzll, __builtin_ctzll,
    kernels, uint128,
)

cdef extern from * nogil:
    """
    #include <locale.h>
    #include <stdlib.h>
    #ifdef __APPLE__
    #include <xlocale.h>
    #endif
    // Only the newest libc++ has from_chars for floats.
    static const locale_t PLAIN_LOCALE = newlocale(LC_ALL_MASK, "C", nullptr);
    static void round_text(const char* text, float* out) {
        *out = strtof_l(text, nullptr, PLAIN_LOCALE);
    }
    static void round_text(const char* text, double* out) {
        *out = strtod_l(text, nullptr, PLAIN_LOCALE);
    }
    """
    void round_text(const char* text, float* out)
    void round_text(const char* text, double* out)

ctypedef fused Real:
    float
    double

cdef enum:
    LOWEST_POWER = -280  # products in this range are always normal doubles
    HIGHEST_POWER = 280

cdef uint64_t[20] TENS
# 10 ** q is a little over POWER_BITS[q] * 2 ** POWER_SHIFT[q], counting q from LOWEST_POWER.
cdef uint64_t[HIGHEST_POWER - LOWEST_POWER + 1] POWER_BITS
cdef int[HIGHEST_POWER - LOWEST_POWER + 1] POWER_SHIFT


def _fill_tables():
    power = int(1)
    for q in range(HIGHEST_POWER + 1):
        if q < 20:
            TENS[q] = power
        bits = power.bit_length()
        POWER_BITS[q - LOWEST_POWER] = (power << 64) >> bits
        POWER_SHIFT[q - LOWEST_POWER] = bits - 64
        if q:
            POWER_BITS[-q - LOWEST_POWER] = (int(1) << (bits + 63)) // power
            POWER_SHIFT[-q - LOWEST_POWER] = -bits - 63
        power *= 10


_fill_tables()


cdef inline uint64_t value_of(uint64_t eight_digits) noexcept nogil:
    cdef uint64_t twos = ((eight_digits * 2561) >> 8) & 0x00FF00FF00FF00FFULL
    cdef uint64_t fours = ((twos * 6553601) >> 16) & 0x0000FFFF0000FFFFULL
    return (fours * 42949672960001ULL) >> 32


cdef inline const uint8_t* add_digits(
    const uint8_t* text, const uint8_t* end, uint64_t* total
) noexcept nogil:
    """Append a run of digits to `total`, eight at a time, and return where it ends."""
    cdef uint64_t word, others
    while True:
        memcpy(&word, text, 8)
        word ^= 0x3030303030303030ULL
        others = ((word + 0x7676767676767676ULL) | word) & 0x8080808080808080ULL
        if others or end - text < 8:
            break
        total[0] = total[0] * 100000000 + value_of(word)
        text += 8
    cdef int64_t count = min(<int64_t>(__builtin_ctzll(others | 1ULL << 63) >> 3), end - text)
    total[0] = total[0] * TENS[count] + value_of(word << 8 << (56 - 8 * count))
    return text + count


cdef void read_decimal(
    const uint8_t* text, const uint8_t* end, uint8_t mark, Decimal* number
) noexcept nogil:
    cdef uint64_t digits = 0
    number.negative = (text < end) & (text[0] == c"-")
    text += (text < end) & (number.negative | (text[0] == c"+"))
    number.start, number.end, number.mark = text, end, mark
    number.exponent, number.truncated, number.form = 0, False, INTEGER
    text = add_digits(text, end, &digits)
    cdef int64_t count = text - number.start
    number.leading_zero = (count > 1) & (number.start[0] == c"0")
    cdef const uint8_t* fraction = text + 1
    if text < end and text[0] == mark:
        text = add_digits(fraction, end, &digits)
        number.form, number.exponent = REAL, fraction - text
        count -= number.exponent
    number.digits = digits
    if not count:
        if spells(number.start, end, b"inf") or spells(number.start, end, b"infinity"):
            number.form = INFINITE
        else:
            number.form = NOT_A_NUMBER
        return
    if count > 19:
        keep_first_digits(number, text)
    if text < end:
        number.form = REAL if add_exponent(number, text) else NOT_A_NUMBER


cdef void keep_first_digits(Decimal* number, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* text = number.start
    number.digits = 0
    while text < end:
        if text[0] == number.mark:
            pass
        elif number.digits < TENS[18]:
            number.digits = number.digits * 10 + (text[0] - c"0")
        else:
            number.exponent += 1
            number.truncated |= text[0] != c"0"
        text += 1


cdef bint add_exponent(Decimal* number, const uint8_t* text) noexcept nogil:
    cdef int64_t size = 0
    cdef bint negative = text[1] == c"-"
    if (text[0] | 0x20) != c"e":
        return False
    text += 1 + (negative | (text[1] == c"+"))
    if text >= number.end:
        return False
    while text < number.end and is_digit(text[0]):
        size = min(size * 10 + (text[0] - c"0"), 1LL << 40)
        text += 1
    number.exponent += -size if negative else size
    return text == number.end


cdef inline uint64_t round_quickly(uint64_t digits, int exponent) noexcept nogil:
    """The bits of the double nearest to digits * 10 ** exponent, or 0 if it is too close to call.

    The product with a truncated power is less than two units below the truth, which decides the
    rounding unless it lies at or just under a halfway point.
    """
    cdef int power = exponent - LOWEST_POWER, zeros = __builtin_clzll(digits | 1)
    cdef uint64_t top = <uint64_t>((<uint128>(digits << zeros) * POWER_BITS[power]) >> 64)
    cdef int extra = 10 + (top >> 63)
    if not digits or ((top + 1 - (1ULL << (extra - 1))) & ((1ULL << extra) - 1)) <= 1:
        return 0
    cdef uint64_t scale = POWER_SHIFT[power] + 64 - zeros + extra + 1074
    return (((top >> (extra - 1)) + 1) >> 1) + (scale << 52)


cdef double to_double(const Decimal* number) noexcept nogil:
    """The nearest double; infinite if the number is too large."""
    cdef double size = INFINITY if number.form == INFINITE else 0
    cdef uint64_t bits = 0
    if not number.truncated and LOWEST_POWER <= number.exponent <= HIGHEST_POWER:
        bits = round_quickly(number.digits, number.exponent)
    if not bits:
        if number.digits:
            size = round_slowly(number, size)
        memcpy(&bits, &size, 8)
    bits |= <uint64_t>number.negative << 63
    memcpy(&size, &bits, 8)
    return size


cdef uint8_t read_plain_decimals(
    const Cells& cells, uint8_t mark, double gap, bint long_too, double* values, uint8_t* shapes
) noexcept nogil:
    """The Shape of each cell, and its value unless `values` is NULL. Returns all shapes ORed."""
    cdef Tails tails
    cdef LongDecimals others
    cdef size_t count = cells.count, i
    kernels.read_tails(cells.text, cells.starts, cells.ends, count, mark, &tails)
    cdef uint8_t seen = kernels.decimals(&tails, count, gap, values, shapes)
    if not (long_too and seen & SHAPE_OTHER) or not kernels.long_decimals(
        cells.text, cells.starts, cells.ends, count, mark, shapes, values != NULL, &tails, &others
    ):
        return seen
    if values:
        round_long_decimals(&others, count, values)
    seen = 0
    for i in range(count):
        shapes[i] = SHAPE_MARK | SHAPE_FRACTION if others.is_read[i] else shapes[i]
        seen |= shapes[i]
    return seen


cdef inline void round_long_decimals(
    LongDecimals* numbers, size_t count, double* values
) noexcept nogil:
    """Those that need the general parser after all no longer count as read."""
    cdef uint64_t bits
    cdef size_t i
    for i in range(count):
        bits = round_quickly(numbers.digits[i], numbers.exponents[i])
        # Callers may round it to a float, whose limits only the general parser minds.
        numbers.is_read[i] = 1023 - 126 <= bits >> 52 < 1023 + 127
        if numbers.is_read[i]:
            bits |= <uint64_t>numbers.is_negative[i] << 63
            memcpy(&values[i], &bits, 8)


cdef float to_float(const Decimal* number, double nearest) noexcept nogil:
    """The nearest float, given the nearest double."""
    cdef uint64_t bits
    cdef float size = 0
    memcpy(&bits, &nearest, 8)
    if nearest == 0 or not (is_float_tie(bits) or fabs(nearest) < FLT_MIN):
        return <float>nearest
    size = round_slowly(number, size)
    return -size if number.negative else size


cdef Real round_slowly(const Decimal* number, Real size) noexcept nogil:
    cdef size_t length = number.end - number.start, i
    cdef char* text = <char*>malloc(length + 1)
    if not text:
        return NAN
    for i in range(length):
        text[i] = c"." if number.start[i] == number.mark else number.start[i]
    text[length] = 0
    round_text(text, &size)
    free(text)
    return size


cdef int to_magnitude(const Decimal* number, uint64_t* out) noexcept nogil:
    """WHOLE with the exact size of the number in `out`, or FRACTIONAL, or TOO_LARGE."""
    cdef uint128 size = number.digits
    cdef int64_t exponent = number.exponent
    if number.form == INFINITE or (number.digits and exponent > 19):
        return TOO_LARGE
    if not number.digits:
        size = 0
    elif number.truncated and not (number.form == INTEGER and exponent == 1):
        return TOO_LARGE if exponent > 0 else FRACTIONAL
    elif exponent >= 0:
        size = size * TENS[exponent] + ((number.end - 1)[0] - c"0" if number.truncated else 0)
    elif exponent < -19 or number.digits % TENS[-exponent]:
        return FRACTIONAL
    else:
        size = number.digits // TENS[-exponent]
    out[0] = <uint64_t>size
    return TOO_LARGE if size >> 64 else WHOLE


cdef bint float_keeps_digits(const Decimal* number, double nearest) noexcept nogil:
    """Whether the nearest float, rounded to the last digit written, is the number again."""
    cdef uint64_t digits = number.digits
    cdef int64_t exponent = number.exponent
    cdef double narrow = to_float(number, nearest)
    if number.form == INFINITE or not digits:
        return True
    while exponent < 0 and not digits % 10:
        digits, exponent = digits // 10, exponent + 1
    if isinf(narrow) or number.truncated:
        return False
    if digits >> 53 and exponent == 0:
        return fabs(narrow) < 1e19 and <uint64_t>fabs(narrow) == digits
    return fabs(narrow - nearest) < 0.5 * pow(10, exponent)
