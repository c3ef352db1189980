from libc.stdint cimport int64_t, uint8_t, uint64_t

from feedline.parse._cells cimport Cells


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
    const Cells& cells, uint8_t mark, double gap, bint long_too, double* values, uint8_t* shapes
) noexcept nogil
cdef double to_double(const Decimal* number) noexcept nogil
cdef float to_float(const Decimal* number, double nearest) noexcept nogil
cdef int to_magnitude(const Decimal* number, uint64_t* out) noexcept nogil
cdef bint float_keeps_digits(const Decimal* number, double nearest) noexcept nogil

cdef enum:
    WHOLE, FRACTIONAL, TOO_LARGE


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
