/* Parses several plain decimals at once, with no branch on their signs, marks or lengths.
 *
 * Included once per instruction set, after it has defined the vector types and the few operations
 * that have no operator. Each step is a loop of its own, in the narrowest lanes that hold its data.
 * Joined, they are half as fast: the chain of steps is too long for the processor to overlap. */

enum { CODE_MINUS = 0x8000 };

/* Each cell's Shape; and in `codes` the same with CODE_MINUS. Returns all shapes ORed. */
static uint8_t find_shapes(const Tails *tails, size_t count, uint8_t *shapes, uint16_t *codes) {
    typedef uint8_t Narrowed __attribute__((vector_size(VECTOR_BYTES / 2)));
    enum { LANES = VECTOR_BYTES / 2 };
    const Shorts none = {};
    Shorts seen = none, cell;
    for (int i = 0; i < LANES; i++) cell[i] = i;
    for (size_t i = 0; i < count; i += LANES, cell += (uint16_t)LANES) {
        const Shorts inside = load<Shorts>(tails->inside + i), first = inside & -inside;
        const Shorts digits = load<Shorts>(tails->digits + i) & inside;
        const Shorts mark = load<Shorts>(tails->marks + i) & inside;
        const Shorts minus = load<Shorts>(tails->minuses + i) & first;
        const Shorts leading_zero = load<Shorts>(tails->zeros + i) & (first + minus) & digits >> 1;
        const Shorts strays = (inside ^ (digits | mark | minus)) | (mark & (mark - 1));

        Shorts shape = mark ? none + (uint16_t)SHAPE_MARK : none;
        shape |= ((mark & 0x00FF) ? none + 8 : none) | ((mark & 0x0F0F) ? none + 4 : none);
        shape |= ((mark & 0x3333) ? none + 2 : none) | ((mark & 0x5555) ? none + 1 : none);
        shape |= leading_zero ? none + (uint16_t)SHAPE_LEADING_ZERO : none;
        shape |= minus ? none + (uint16_t)CODE_MINUS : none;
        const Shorts other = none + (uint16_t)SHAPE_OTHER;
        shape = strays ? other : shape;
        shape = digits + 1 < 2 ? other : shape; /* no digit, or sixteen */
        shape = load<Shorts>(tails->lengths + i) > 16 ? other : shape;
        shape = inside ? shape : none + (uint16_t)SHAPE_EMPTY;

        store(codes + i, shape);
        store(shapes + i, __builtin_convertvector(shape, Narrowed));
        seen |= cell < (uint16_t)count ? shape : none;
    }
    uint16_t all = 0;
    for (int i = 0; i < LANES; i++) all |= seen[i];
    return all;
}

static uint8_t decimals(const Tails *tails, size_t count, double gap, double *values,
                        uint8_t *shapes) {
    uint16_t codes[BATCH_CELLS + PADDING];
    const uint8_t seen = find_shapes(tails, count, shapes, codes);
    if (!values) return seen;
    const Doubles zero = {}, shift = zero + 0x1p52;
    for (size_t i = 0; i < count; i += VECTOR_BYTES / 8) {
        const Words code = widen(codes + i);
        const Doubles high = to_doubles(tails->highs + i) * 1e8, low = to_doubles(tails->lows + i);
        const Doubles scale = by_fraction(POWERS_OF_TEN, code, codes + i);
        /* The mark was read as a zero, which made the whole part ten times too large. That part is
         * a quotient rounded to the nearest integer: the fraction and all errors add under 0.5. */
        const Doubles quotient = (high + low) * by_fraction(TENTHS, code, codes + i);
        const Doubles whole = (code & (int)SHAPE_MARK) ? quotient + shift - shift : zero;
        /* Every term is an exact double, so the one division rounds correctly. */
        const Doubles size = (high - whole * (9 * scale) + low) / scale;
        const Doubles value = (Doubles)((Words)size | (code << 48 & 1ULL << 63));
        store(values + i, (code & (int)SHAPE_EMPTY) ? gap - zero : value);
    }
    return seen;
}
