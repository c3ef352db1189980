from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from feedline.parse._cells cimport Cells, Problem


cdef class Words:
    cdef vector[string] words
    cdef vector[int32_t] slots

    cdef int32_t find(self, const uint8_t* text, const uint8_t* end) noexcept nogil


cdef class Gaps:
    cdef Words words
    cdef bint usual_words
    cdef vector[double] numbers

    cdef bint match(self, const uint8_t* text, const uint8_t* end) noexcept nogil
    cdef bint match_value(self, double value) noexcept nogil


# The bytes of a text column so far. They come from `rows_done` of `rows` rows, which have
# `input_bytes` in all.
cdef struct TextBytes:
    char* data
    size_t size, capacity
    size_t rows_done, rows, input_bytes

# Where a converter writes: one value per cell, side by side, and a Problem per bad cell.
# For text, the value is where the cell ends in `text`.
cdef struct Target:
    char* values
    uint8_t* problems
    TextBytes* text


cdef class Converter:
    cdef readonly object dtype
    cdef readonly bint reads_text, writes_text
    cdef size_t itemsize
    cdef Gaps gaps
    cdef bint has_default
    cdef uint64_t default_bits

    cdef bint convert(self, const Cells& cells, const Target& target) noexcept nogil
    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil
    cdef Problem fill_gap(self, char* out) noexcept nogil


cdef inline vector[uint64_t] short_words(words) except *:
    """Each lower-case word as `short_word` gives it. One of more than seven bytes overflows."""
    cdef vector[uint64_t] packed
    for word in words:
        padded = word.encode().ljust(7, b"\0") + bytes([len(word)])
        packed.push_back(int.from_bytes(padded, "little"))
    return packed


cdef inline bint is_among(uint64_t word, const vector[uint64_t]& words) noexcept nogil:
    cdef bint found = False
    cdef size_t i
    for i in range(words.size()):
        found |= word == words[i]
    return found


cdef inline uint64_t short_word(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """A cell in lower case, and its size, as one number; or 0 if it has more than seven bytes."""
    cdef uint64_t size = end - text, packed
    if size > 7:
        return 0
    memcpy(&packed, text, 8)
    packed &= (1ULL << 8 * size) - 1
    # The sums set the top bit of each byte from A on, and of each past Z.
    cdef uint64_t ascii = packed & 0x7F7F7F7F7F7F7FULL
    cdef uint64_t upper = (ascii + 0x3F3F3F3F3F3F3FULL) & ~(ascii + 0x25252525252525ULL) & ~packed
    return packed | (upper & 0x80808080808080ULL) >> 2 | size << 56
