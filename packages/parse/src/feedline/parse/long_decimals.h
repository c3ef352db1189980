/* Takes apart decimals that have an exponent or are too long for `decimals`, as full doubles are.
 *
 * Included once per instruction set. The loops have no branch, so that they use vectors. */

/* Notes each exponent of the form e-07, as C and Python write it, and where the rest ends. */
static void split_exponents(const uint8_t *text, const uint32_t *ends, size_t count,
                            const Tails *tails, uint32_t *__restrict digit_ends,
                            int32_t *__restrict exponents) {
    uint32_t last_bytes[BATCH_CELLS];
    for (size_t i = 0; i < count; i++) memcpy(last_bytes + i, text + ends[i] - 4, 4);
    for (size_t i = 0; i < count; i++) {
        const uint32_t word = last_bytes[i], start = (word | 0x20) & 0xFFFF;
        const uint32_t is_minus = start == ('e' | '-' << 8), is_plus = start == ('e' | '+' << 8);
        const uint32_t found = ends_as_exponent(tails, i) & (is_minus | is_plus);
        const int32_t size = (10 * (word >> 16 & 15) + (word >> 24 & 15)) & -found;
        exponents[i] = is_minus ? -size : size;
        digit_ends[i] = ends[i] - 4 * found;
    }
    for (size_t i = count; i < count + 8; i++) digit_ends[i] = ends[i];
}

/* `first` if the condition is 1, and `second` if it is 0. */
KERNEL_INLINE uint32_t choose(uint32_t condition, uint32_t first, uint32_t second) {
    return second ^ ((first ^ second) & -condition);
}

/* Joins the last 24 bytes of each cell into one number, without its mark. */
static void join_long_digits(const Tails *heads, const Tails *tails, const uint32_t *marks,
                             size_t count, LongDecimals *__restrict out) {
    for (size_t i = 0; i < count; i++) {
        const uint32_t mark = marks[i], in_low = mark >> 24 != 0;
        const uint32_t in_middle = (mark & 0xFF0000) != 0, in_high = (mark & 0xFF00) != 0;
        const uint32_t one = (mark & 0x55555555) != 0, two = (mark & 0x33333333) != 0;
        const uint32_t four = (mark & 0x0F0F0F0F) != 0, eight = (mark & 0x00FF00FF) != 0;
        out->exponents[i] -= one + 2 * two + 4 * four + 8 * eight + 16 * ((mark & 0xFFFF) != 0);

        /* The mark was read as a zero, which made the digits before it in its eight ten times
         * too large. */
        uint32_t low = tails->lows[i], middle = tails->highs[i], high = heads->lows[i];
        const int32_t scale = choose(one, 10, 1) * choose(two, 100, 1) * choose(four, 10000, 1);
        const int32_t marked = (low & -in_low) | (middle & -in_middle) | (high & -in_high);
        const uint32_t excess = (int32_t)(marked / (10.0 * scale)) * 9 * scale;
        low -= excess & -in_low, middle -= excess & -in_middle, high -= excess & -in_high;

        const uint32_t fits = out->is_read[i] & (heads->highs[i] == 0) & (high < 1844);
        const uint64_t first = (uint64_t)high * choose(in_middle, 10000000, 100000000) + middle;
        out->digits[i] = (first * choose(in_low, 10000000, 100000000) + low) & -(uint64_t)fits;
    }
}

static bool long_decimals(const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                          size_t count, uint8_t mark, const uint8_t *shapes, bool wants_digits,
                          Tails *tails, LongDecimals *__restrict out) {
    uint16_t long_cells = 0, with_exponent = 0;
    for (size_t i = 0; i < count; i++) {
        long_cells += (tails->lengths[i] > 16) & (tails->digits[i] >= 0xFF00);
        with_exponent += ends_as_exponent(tails, i);
    }
    if ((size_t)long_cells + with_exponent <= count / 16) return false;

    /* The 32 bytes before any exponent are read in two halves. */
    Tails heads;
    uint32_t tail_ends[BATCH_CELLS + PADDING], head_ends[BATCH_CELLS + PADDING], marks[BATCH_CELLS];
    split_exponents(text, ends, count, tails, tail_ends, out->exponents);
    if (with_exponent) read_tails(text, starts, tail_ends, count, mark, tails);
    for (size_t i = 0; i < count + 8; i++) {
        head_ends[i] = choose(tail_ends[i] - starts[i] < 16, starts[i], tail_ends[i] - 16);
    }
    read_tails(text, starts, head_ends, count, mark, &heads);

    for (size_t i = 0; i < count; i++) {
        const uint32_t inside = heads.inside[i] | (uint32_t)tails->inside[i] << 16;
        const uint32_t first = inside & -inside;
        const uint32_t digits = (heads.digits[i] | (uint32_t)tails->digits[i] << 16) & inside;
        const uint32_t point = (heads.marks[i] | (uint32_t)tails->marks[i] << 16) & inside;
        const uint32_t minus = (heads.minuses[i] | (uint32_t)tails->minuses[i] << 16) & first;
        const uint32_t zeros = heads.zeros[i] | (uint32_t)tails->zeros[i] << 16;
        const uint32_t strays = (inside ^ (digits | point | minus)) | (point & (point - 1));
        const uint32_t leading_zero = zeros & (first + minus) & digits >> 1;
        const bool is_integer = (point == 0) & (tail_ends[i] == ends[i]);
        marks[i] = point, out->is_negative[i] = minus != 0;
        out->is_read[i] = (shapes[i] == SHAPE_OTHER) & (tails->lengths[i] <= 32) & (digits != 0) &
                          !(strays | leading_zero) & !is_integer;
    }
    if (wants_digits) join_long_digits(&heads, tails, marks, count, out);
    return true;
}
