"""Finding where the rows of CSV text start."""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from feedline.parse.simd cimport PADDING, kernels

import numpy as np

MAX_ROW_BYTES = ROW_LIMIT

cdef enum:
    TILE_BLOCKS = 128
    TILE_BYTES = TILE_BLOCKS * 64


cdef Syntax syntax_of(dialect) except *:
    return Syntax(
        ord(dialect.delimiter), dialect.quoting, dialect.keep_blank_lines, dialect.keep_empty_rows
    )


cdef inline uint64_t prefix_xor(uint64_t bits) noexcept nogil:
    bits ^= bits << 1
    bits ^= bits << 2
    bits ^= bits << 4
    bits ^= bits << 8
    bits ^= bits << 16
    return bits ^ (bits << 32)


cdef void resolve_quotes(
    Masks masks, uint64_t* strays, size_t blocks, QuoteState* state
) noexcept nogil:
    """Clear the separators that lie within quotes.

    `masks.quotes` becomes the second quote of each doubled pair, and `strays` the bytes that
    follow a closing quote without ending the field.
    """
    cdef QuoteState carry = state[0]
    cdef uint64_t quotes, separators, inside, closing, after_closing, literal
    cdef size_t block
    for block in range(blocks):
        quotes, separators = masks.quotes[block], masks.separators[block]
        while True:
            inside = prefix_xor(quotes) ^ carry.inside
            closing = quotes & ~inside
            after_closing = (closing << 1) | carry.after_closing
            # A quote opens only at a field's start, so the one in `5" nail` is a plain byte.
            literal = quotes & inside & ~((separators << 1) | carry.at_field_start | after_closing)
            if not literal:
                break
            quotes ^= literal & (0 - literal)
        masks.separators[block] = separators & ~inside
        masks.line_ends[block] &= ~inside
        masks.quotes[block] = quotes & after_closing
        strays[block] = after_closing & ~(quotes | separators)
        carry = QuoteState(0 - (inside >> 63), separators >> 63, closing >> 63)
    state[0] = carry


cdef bint is_blank(const uint8_t* text, const uint8_t* end, uint8_t delimiter) noexcept nogil:
    while text < end and (text[0] == delimiter or text[0] == c" " or text[0] == c"\t"):
        text += 1
    return text == end


cdef inline bint is_row(const uint8_t* text, const uint8_t* end, Syntax syntax) noexcept nogil:
    if text == end or text[0] <= c" " or text[0] == syntax.delimiter:
        if syntax.keep_blank_lines or not is_blank(text, end, syntax.delimiter):
            return True
        while syntax.keep_empty_rows and text < end:
            if text[0] == syntax.delimiter:
                return True
            text += 1
        return False
    return True


cdef size_t find_line_ends(
    const uint8_t* text, size_t size, Syntax syntax, QuoteState* state, uint32_t* out
) noexcept nogil:
    """The unquoted line ends in at most one tile of text that has no padding after it."""
    cdef uint64_t[TILE_BLOCKS] separators, line_ends, quotes, strays
    cdef uint8_t[64] last
    cdef Masks masks = Masks(&separators[0], &line_ends[0], &quotes[0])
    cdef size_t blocks = size // 64
    cdef bint quoted = kernels.classify(text, blocks, syntax.delimiter, masks)
    if size % 64:
        memset(last, c"0", 64)
        memcpy(last, text + 64 * blocks, size % 64)
        quoted |= kernels.classify(
            last, 1, syntax.delimiter,
            Masks(&separators[blocks], &line_ends[blocks], &quotes[blocks]),
        )
        blocks += 1
    if syntax.quoting and (quoted or state.inside):
        resolve_quotes(masks, strays, blocks, state)
    else:
        state[0] = QuoteState(0, separators[blocks - 1] >> 63, 0)
    return kernels.few_positions(line_ends, blocks, out)


def find_rows(
    const uint8_t[::1] text, dialect, int64_t start, int64_t stop, bint final=True,
    int64_t limit=ROW_LIMIT,
):
    """Find the rows that start in `text[start:stop]`.

    The scan ends at the first line from `stop` on, or before a row that is incomplete: too long,
    in an open quote, or cut off by the end of text that is not `final`.

    Args:
        text: Bytes of CSV.
        dialect: How the text is written.
        start: The offset of the start of a line.
        stop: The offset from which on no row is looked for.
        final: Whether the file ends where `text` does.
        limit: The most bytes that a row may have.

    Returns:
        The offset of each row, and the offset at which the scan ended.
    """
    cdef Syntax syntax = syntax_of(dialect)
    cdef int64_t size = text.shape[0], line = start, tile = start, end
    cdef const uint8_t* data = &text[0] if size else NULL
    cdef QuoteState state = QuoteState(0, 1, 0)
    cdef uint32_t[TILE_BYTES + PADDING] line_ends
    cdef vector[int64_t] starts
    cdef size_t i
    if start < 0:
        raise ValueError("start must not be negative")
    with nogil:
        while tile < size and line < stop and tile - line <= limit:
            for i in range(
                find_line_ends(data + tile, min(size - tile, TILE_BYTES), syntax, &state, line_ends)
            ):
                end = tile + line_ends[i]
                if end < line:  # the LF of a CRLF
                    continue
                if line >= stop or end - line > limit:
                    break
                if is_row(data + line, data + end, syntax):
                    starts.push_back(line)
                line = end + 1
                if data[end] == c"\r" and line < size and data[line] == c"\n":
                    line += 1
            tile += TILE_BYTES
        if final and line < min(stop, size) and size - line <= limit and not state.inside:
            if is_row(data + line, data + size, syntax):
                starts.push_back(line)
            line = size
    result = np.empty(starts.size(), np.int64)
    cdef int64_t[::1] out = result
    if starts.size():
        memcpy(&out[0], starts.data(), 8 * starts.size())
    return result, line


def count_lines(const uint8_t[::1] text):
    """Return the number of line ends: LF, CRLF or CR.

    Args:
        text: The bytes to look at.
    """
    cdef Py_ssize_t last = text.shape[0] - 1, start = 0, total, i
    cdef uint8_t count
    if last < 0:
        return 0
    cdef const uint8_t* data = &text[0]
    with nogil:
        total = data[last] == c"\n" or data[last] == c"\r"
        while start < last:
            count = 0  # one byte wide, so that the loop uses whole vectors
            for i in range(start, min(start + 240, last)):
                count += (data[i] == c"\n") | ((data[i] == c"\r") & (data[i + 1] != c"\n"))
            total += count
            start += 240
    return total
