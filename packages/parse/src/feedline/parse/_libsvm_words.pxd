"""The words of a LibSVM line: where they end, and the numbers that they spell."""

from libc.math cimport NAN, isinf
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from feedline.parse._decimal cimport (
    INFINITE, NOT_A_NUMBER, Decimal, is_digit, read_decimal, spells, to_double, to_float,
)
from feedline.parse._wire cimport Span
from feedline.parse.simd cimport __builtin_ctzll


cdef enum Outcome:
    FINE, BAD_LABEL, BAD_QID, BAD_PAIR, BAD_VALUE, TOO_LARGE, UNSORTED, BELOW_BASE, PAST_WIDTH


cdef inline Span without_comment(const uint8_t* text, size_t size) noexcept nogil:
    """What a line holds before any comment, with no spaces around it."""
    cdef const uint8_t* comment = <const uint8_t*>memchr(text, c"#", size)
    cdef Span line = Span(text, text + size)
    if comment:
        line.end = comment
    # Zeros are no spaces: they fill what a crash or a download has left unwritten.
    while line.at < line.end and 0 < (line.end - 1)[0] <= c" ":
        line.end -= 1
    line.at = skip_spaces(line.at, line.end)
    return line


cdef inline const uint8_t* skip_spaces(const uint8_t* text, const uint8_t* end) noexcept nogil:
    while text < end and text[0] in b" \t":
        text += 1
    return text


cdef inline int64_t read_index(Span* text) noexcept nogil:
    """Take `INDEX:` from the front. Returns -1 if that is not there."""
    cdef const uint8_t* at = text.at
    cdef int64_t index = 0
    while at < text.end and is_digit(at[0]) and index < 1LL << 59:
        index = index * 10 + (at[0] - c"0")
        at += 1
    if at == text.at or at == text.end or at[0] != c":":
        return -1
    text.at = at + 1
    return index


cdef inline int64_t read_padded_index(Span* text) noexcept nogil:
    """As `read_index`, with no branch on the length of an index of up to seven digits."""
    cdef uint64_t word = 0
    memcpy(&word, text.at, 8)
    word ^= 0x3030303030303030ULL
    cdef uint64_t others = ((word + 0x7676767676767676ULL) | word) & 0x8080808080808080ULL
    cdef int count = __builtin_ctzll(others | 1ULL << 63) >> 3
    if not count or text.at[count] != c":":
        return read_index(text)
    text.at += count + 1
    word <<= 64 - 8 * count
    word = ((word * 2561) >> 8) & 0x00FF00FF00FF00FFULL
    word = ((word * 6553601) >> 16) & 0x0000FFFF0000FFFFULL
    return (word * 42949672960001ULL) >> 32


cdef inline bint is_qid(const uint8_t* text, const uint8_t* end) noexcept nogil:
    return end - text >= 4 and not memcmp(text, b"qid:", 4)


cdef inline uint64_t spaces_in(const uint8_t* text) noexcept nogil:
    """The lowest bit that is set marks the first space or control character of eight bytes."""
    cdef uint64_t word = 0
    memcpy(&word, text, 8)
    return (word - 0x2121212121212121ULL) & ~word & 0x8080808080808080ULL


cdef inline const uint8_t* end_of_word(const uint8_t* text) noexcept nogil:
    """A space must come, with padding after it."""
    cdef uint64_t first = spaces_in(text), second = spaces_in(text + 8)
    while not first | second:
        text += 16
        first, second = spaces_in(text), spaces_in(text + 8)
    cdef uint64_t is_in_second = first == 0  # Lengths vary, so a branch would often be mistaken.
    return text + 8 * is_in_second + (__builtin_ctzll(first | second & (0 - is_in_second)) >> 3)


cdef inline Outcome read_real(
    const uint8_t* text, const uint8_t* end, bint narrow, double* out
) noexcept nogil:
    cdef Decimal number
    read_decimal(text, end, c".", &number)
    if number.form == NOT_A_NUMBER:
        out[0] = NAN
        return FINE if spells(number.start, end, b"nan") else BAD_VALUE
    out[0] = to_double(&number)
    if narrow:
        out[0] = to_float(&number, out[0])
    return TOO_LARGE if isinf(out[0]) and number.form != INFINITE else FINE
