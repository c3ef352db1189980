from libc.stdint cimport int64_t, uint8_t, uint64_t

from feedline.parse._cells cimport Cells
from feedline.parse.simd cimport __builtin_clzll, uint128


cdef enum Form:
    NOT_A_NUMBER
    INTEGER  # digits alone
    REAL  # with a decimal mark or an exponent
    INFINITE

# The value is digits * 10 ** exponent.
cdef struct Decimal:
    uint64_t digits
    int64_t exponent
    Form form
    bint negative
    bint truncated  # `digits` has only the first 19
    bint leading_zero
    const uint8_t* start  # after the sign
    const uint8_t* end
    uint8_t mark

# `text` must be readable for 8 bytes past `end`.
cdef void read_decimal(
    const uint8_t* text, const uint8_t* end, uint8_t mark, Decimal* number
) noexcept nogil
cdef uint8_t read_plain_decimals(
    Cells cells, uint8_t mark, double gap, bint long_too, double* values, uint8_t* shapes
) noexcept nogil
cdef double to_double(const Decimal* number) noexcept nogil
cdef float to_float(const Decimal* number, double nearest) noexcept nogil
cdef int to_magnitude(const Decimal* number, uint64_t* out) noexcept nogil
cdef bint float_keeps_digits(const Decimal* number, double nearest) noexcept nogil

cdef enum:
    WHOLE, FRACTIONAL, TOO_LARGE

cdef enum:
    LOWEST_POWER = -280  # products in this range are always normal doubles
    HIGHEST_POWER = 280

cdef uint64_t[20] TENS
# 10 ** q is a little over POWER_BITS[q] * 2 ** POWER_SHIFT[q], counting q from LOWEST_POWER.
cdef uint64_t[HIGHEST_POWER - LOWEST_POWER + 1] POWER_BITS
cdef int[HIGHEST_POWER - LOWEST_POWER + 1] POWER_SHIFT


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


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c"0") < 10


cdef inline bint is_float_tie(uint64_t double_bits) noexcept nogil:
    """Whether a double lies halfway between two floats: only then can rounding twice go wrong."""
    return (<unsigned int>double_bits & 0x1FFFFFFF) == 0x10000000


cdef inline bint spells(const uint8_t* text, const uint8_t* end, const char* word) noexcept nogil:
    """Whether the text is the lower-case `word`, in any letter case."""
    while text < end and word[0] and (text[0] | (0x20 if word[0] >= c"a" else 0)) == word[0]:
        text += 1
        word += 1
    return text == end and not word[0]


cdef inline bint is_past_doubles(const Decimal* number) noexcept nogil:
    """Whether this is an integer of a size at which doubles no longer hold every integer."""
    return number.form == INTEGER and number.digits > 1ULL << 53
