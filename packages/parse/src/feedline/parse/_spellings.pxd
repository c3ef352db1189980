"""What the bytes of a cell show of it, without converting it."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from feedline.parse._decimal cimport is_digit
from feedline.parse.simd cimport __builtin_ctzll


cdef extern from *:
    const uint64_t EACH_BYTE "0x0101010101010101ULL"


cdef inline uint64_t bit_of(uint8_t byte) noexcept nogil:
    """One of 64 bits. The two cases of a letter share theirs, and no digit has it."""
    return 1ULL << ((byte & 31) | (byte >> 1 & 32))


cdef inline bint is_code(const uint8_t* text, size_t size) noexcept nogil:
    """Whether text starts with a digit, but has a letter where no number or date does: 7f3a."""
    cdef uint64_t first_bytes, lower
    memcpy(&first_bytes, text, 8)
    lower = (first_bytes | 0x20 * EACH_BYTE) & (0x7F * EACH_BYTE)
    # Each of these sums sets the top bit of the bytes that pass its test.
    cdef uint64_t from_a_on = lower + (0x80 - c"a") * EACH_BYTE
    cdef uint64_t not_e = (lower ^ (c"e" * EACH_BYTE)) + 0x7F * EACH_BYTE
    cdef uint64_t letters = from_a_on & not_e & ~first_bytes & (0x80 * EACH_BYTE)
    cdef size_t first_letter = __builtin_ctzll(letters | 1ULL << 63) // 8
    return is_digit(text[0]) & (letters != 0) & (first_letter < size)


cdef inline bint is_punctuated(const uint8_t* text, const uint8_t* end) noexcept nogil:
    if text == end or not is_digit(text[0]) or not is_digit((end - 1)[0]):
        return False
    while text < end and (
        is_digit(text[0]) or text[0] in b",.' eE+-"
        # These are the bytes of no-break spaces and the typographic apostrophe.
        or text[0] in (0xC2, 0xA0, 0xE2, 0x80, 0xAF, 0x99)
    ):
        text += 1
    return text == end


cdef inline uint32_t places_bit(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """The bit for the digits after a number's comma, or 0 if it ends in an exponent."""
    cdef const uint8_t* digits = end
    while digits > text and is_digit((digits - 1)[0]):
        digits -= 1
    return 1 << min(end - digits, 15) if digits > text and (digits - 1)[0] == c"," else 0
