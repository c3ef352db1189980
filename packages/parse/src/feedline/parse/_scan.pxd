from libc.stdint cimport uint8_t, uint64_t

from feedline.parse.simd cimport Masks


cdef enum:
    ROW_LIMIT = 67108864

cdef struct Syntax:
    uint8_t delimiter
    bint quoting
    bint keep_blank_lines
    bint keep_empty_rows

# What one block of 64 bytes passes to the next.
cdef struct QuoteState:
    uint64_t inside  # all ones within a quoted field
    uint64_t at_field_start
    uint64_t after_closing

cdef Syntax syntax_of(dialect) except *
cdef void resolve_quotes(
    Masks masks, uint64_t* strays, size_t blocks, QuoteState* state
) noexcept nogil
cdef bint is_blank(const uint8_t* text, const uint8_t* end, uint8_t delimiter) noexcept nogil
