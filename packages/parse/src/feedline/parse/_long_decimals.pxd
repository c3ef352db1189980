"""Many decimals at once that are too long for one pass of the kernels, or have an exponent."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from feedline.parse._cells cimport Cells
from feedline.parse._decimal cimport TENS, is_digit, round_quickly
from feedline.parse.simd cimport (
    BATCH_CELLS, PADDING, SHAPE_FRACTION, SHAPE_MARK, SHAPE_OTHER, Tails, __builtin_ctzll, kernels,
)


cdef inline uint32_t exponent_size(const uint8_t* end, uint32_t size) noexcept nogil:
    """4 if the cell ends in a digit and an exponent as C and Python write it, e-07; or else 0."""
    return 4 * (
        (size > 4) & is_digit((end - 5)[0]) & (((end - 4)[0] | 0x20) == c"e")
        & (((end - 3)[0] == c"-") | ((end - 3)[0] == c"+"))
        & is_digit((end - 2)[0]) & is_digit((end - 1)[0])
    )


cdef inline int exponent_at(const uint8_t* text) noexcept nogil:
    cdef int size = 10 * (text[2] - c"0") + text[3] - c"0"
    return -size if text[1] == c"-" else size


cdef inline void read_long_decimals(
    Cells cells, uint8_t mark, Tails* tails, bint has_exponents, double* values, uint8_t* shapes
) noexcept nogil:
    """Take a second look at the cells with 17 digits, as doubles have in full, or an exponent.

    The kernels read the 32 bytes before any exponent, in two halves.
    """
    cdef Tails heads
    cdef uint32_t[BATCH_CELLS + PADDING] tail_ends, head_ends, all_marks
    cdef uint8_t[BATCH_CELLS + PADDING] is_read, is_negative
    cdef const uint32_t* ends = cells.ends
    cdef uint32_t inside, first, digits, marks, minus, zeros
    cdef uint64_t bits
    cdef uint64_t[BATCH_CELLS] numbers
    cdef int exponent
    cdef size_t i
    if has_exponents:
        for i in range(cells.count + 8):
            tail_ends[i] = ends[i] - exponent_size(cells.text + ends[i], ends[i] - cells.starts[i])
        ends = &tail_ends[0]
        kernels.read_tails(cells.text, cells.starts, ends, cells.count, mark, tails)
    for i in range(cells.count + 8):
        head_ends[i] = ends[i] - min(ends[i] - cells.starts[i], <uint32_t>16)
    kernels.read_tails(cells.text, cells.starts, head_ends, cells.count, mark, &heads)

    for i in range(cells.count):  # This loop has no branch, so that it uses vectors.
        inside = heads.inside[i] | <uint32_t>tails.inside[i] << 16
        first = inside & (0 - inside)
        digits = (heads.digits[i] | <uint32_t>tails.digits[i] << 16) & inside
        marks = (heads.marks[i] | <uint32_t>tails.marks[i] << 16) & inside
        minus = (heads.minuses[i] | <uint32_t>tails.minuses[i] << 16) & first
        zeros = heads.zeros[i] | <uint32_t>tails.zeros[i] << 16
        all_marks[i], is_negative[i] = marks, minus != 0
        is_read[i] = (
            (shapes[i] == SHAPE_OTHER) & (tails.lengths[i] <= 32) & (digits != 0)
            & ((digits | marks | minus) == inside) & ((marks & (marks - 1)) == 0)
            & ((marks != 0) | (ends[i] != cells.ends[i]))  # It is no integer,
            & ((zeros & (first + minus) & digits >> 1) == 0)  # and has no leading zero.
        )
    if values:
        # In one loop, these two chains of steps would be too long for the processor to overlap.
        for i in range(cells.count):
            numbers[i] = joined(&heads, tails, i, all_marks[i]) * is_read[i]
        for i in range(cells.count):
            exponent = exponent_at(cells.text + ends[i]) if ends[i] != cells.ends[i] else 0
            bits = round_quickly(numbers[i], exponent - digits_after(all_marks[i]))
            # Callers may round it to a float, whose limits only the general parser minds.
            is_read[i] = 1023 - 126 <= bits >> 52 < 1023 + 127
            if is_read[i]:
                bits |= <uint64_t>is_negative[i] << 63
                memcpy(&values[i], &bits, 8)
    for i in range(cells.count):
        shapes[i] = SHAPE_MARK | SHAPE_FRACTION if is_read[i] else shapes[i]


cdef inline int digits_after(uint32_t marks) noexcept nogil:
    return 31 - __builtin_ctzll(marks | 1ULL << 31)


cdef inline uint64_t joined(
    const Tails* heads, const Tails* tails, size_t i, uint32_t marks
) noexcept nogil:
    """The digits of both halves as one number, or 0 if they are too many."""
    cdef uint64_t head = heads.lows[i], tail = tails.highs[i] * 100000000ULL + tails.lows[i]
    # The mark was read as a zero, which made the digits before it in its half ten times too large.
    cdef uint64_t in_head = 0 - <uint64_t>(digits_after(marks) >> 4)
    cdef uint64_t half = (head & in_head) | (tail & ~in_head)
    cdef int place = digits_after(marks) & 15
    cdef uint64_t excess = half // TENS[place + 1] * 9 * TENS[place] if marks else 0
    head, tail = head - (excess & in_head), tail - (excess & ~in_head)
    if heads.highs[i] or head >= 1844:
        return 0
    return head * TENS[16 - (marks > 0xFFFF)] + tail
