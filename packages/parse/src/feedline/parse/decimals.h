/* Parses several plain decimals at once, with no branch on their signs, marks or lengths.
 *
 * Included once per instruction set, after it has defined VECTOR_BYTES, the vector types and the
 * few operations that have no operator. Each 16-byte lane holds the last 16 bytes of one cell.
 * Fifteen digits and a power of ten are exact doubles, so one division rounds correctly. */

enum { CELLS = VECTOR_BYTES / 8 };

KERNEL_INLINE Bytes each_lane(int first, int step) {
    Bytes pattern;
    for (int i = 0; i < VECTOR_BYTES; i++) pattern[i] = first + step * (i % 16);
    return pattern;
}

/* Gives the digits with the mark closed up, and the Tally of the other bytes in both lane halves. */
KERNEL_INLINE Bytes digits_of(Bytes raw, Bytes length, uint8_t mark, Words *tally) {
    const Bytes after = each_lane(15, -1), zero = {};
    const Bytes inside = (SignedBytes)after < (SignedBytes)length ? raw - '0' : zero;
    const Bytes digits = inside < 10 ? inside : zero;
    /* Other bytes start as TALLY_REFUSED; a mark or a leading minus flips that to its own code. */
    const Bytes marks = raw == mark ? ~(after + (uint8_t)SHAPE_MARK) : zero;
    const Bytes first = after + 1 == length ? raw : zero;
    const Bytes minus = first == '-' ? zero + (uint8_t)~TALLY_MINUS : zero;
    *tally = sum_lanes(inside < 10 ? zero : ~(marks | minus));
    const Bytes place = shuffle((Bytes)*tally, zero) & (SHAPE_MARK | SHAPE_FRACTION);
    const Bytes stays = (Bytes)((SignedBytes)(after + (uint8_t)SHAPE_MARK) < (SignedBytes)place);
    return shuffle(digits, each_lane(-1, 1) - stays);
}

static void digits(const uint8_t *text, const uint32_t *starts, const uint32_t *ends, size_t count,
                   uint8_t mark, uint64_t *numbers, uint64_t *tallies) {
    Words even_tally, odd_tally, second;
    for (int i = 0; i < CELLS; i++) second[i] = -(i % 2);
    for (size_t i = 0; i < count; i += CELLS) {
        const Words length = load_lengths(starts + i, ends + i);
        const Bytes even = digits_of(load_tails(text, ends + i),
                                     shuffle((Bytes)length, each_lane(0, 0)), mark, &even_tally);
        const Bytes odd = digits_of(load_tails(text, ends + i + 1),
                                    shuffle((Bytes)length, each_lane(8, 0)), mark, &odd_tally);
        const Words number = join_digits(even, odd);
        const Words tally = (odd_tally & second) | (even_tally & ~second) | length << 16;
        memcpy(numbers + i, &number, sizeof number);
        memcpy(tallies + i, &tally, sizeof tally);
    }
}

/* A loop of its own: joined to the one above, the chain of steps is too long to overlap. */
static uint8_t decimals(const uint64_t *numbers, const uint64_t *tallies, size_t count, double gap,
                        double *values, uint8_t *shapes) {
    const Words zero = {};
    const Doubles two_to_52 = Doubles{} + 0x1p52;
    Words seen = zero, number, tally;
    for (size_t i = 0; i < count; i += CELLS) {
        memcpy(&number, numbers + i, sizeof number);
        memcpy(&tally, tallies + i, sizeof tally);
        const Words length = shift_right(tally, 16);
        tally &= 0xFFFF;
        const Words fraction = tally & (int)SHAPE_FRACTION, minus = tally & (int)TALLY_MINUS;
        const Words digits = length - shift_right(minus, 5) - shift_right(tally, 7);
        const Doubles whole = (Doubles)(number | (Words)two_to_52) - two_to_52;
        const Doubles size = whole / power_of_ten(fraction);

        const Words padded = digits - fraction > 1 ? zero + (int)SHAPE_LEADING_ZERO : zero;
        const Words refused = ((TALLY_REFUSED - 1) - tally) | (digits - 1) | (15 - digits);
        Words shape = whole < power_of_ten(digits - 1) ? padded : zero;
        shape |= tally & (SHAPE_MARK | SHAPE_FRACTION);
        shape = refused < 0 ? zero + (int)SHAPE_OTHER : shape;
        shape ^= length == 0 ? zero + (SHAPE_OTHER | SHAPE_EMPTY) : zero;
        Words value = refused < 0 ? zero : (Words)size | (Words)((UnsignedWords)minus << 58);
        value |= length == 0 ? (Words)(gap - Doubles{}) : zero;

        memcpy(values + i, &value, sizeof value);
        store_low_bytes(shapes + i, shape);
        seen |= shape;
    }
    uint8_t all = 0;
    for (int i = 0; i < CELLS; i++) all |= seen[i];
    return all;
}
