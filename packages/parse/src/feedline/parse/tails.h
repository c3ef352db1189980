/* Sorts the last 16 bytes of several cells at once into the masks and numbers of `Tails`.
 *
 * Included once for each instruction set that can pack a vector of flags into bits. */

enum { TAILS = VECTOR_BYTES / 16 };

static void measure(const uint32_t *starts, const uint32_t *ends, size_t count, Tails *tails) {
    typedef uint16_t Narrowed __attribute__((vector_size(VECTOR_BYTES / 2)));
    for (size_t i = 0; i < count; i += VECTOR_BYTES / 4) {
        const Offsets length = load<Offsets>(ends + i) - load<Offsets>(starts + i);
        const Offsets inside = 0xFFFF0000 >> (length < 16 ? length : 16);
        store(tails->inside + i, __builtin_convertvector(inside, Narrowed));
        store(tails->lengths + i, __builtin_convertvector(length < 255 ? length : 255, Narrowed));
    }
}

/* Each 16-byte lane takes one cell. Gives its digits, with a zero for every other byte. */
KERNEL_INLINE Bytes sort_bytes(const uint8_t *text, const uint32_t *ends, size_t i, uint8_t mark,
                               Tails *tails) {
    const Bytes raw = load_lanes(text - 16, ends + i, 1);
    store_matches(tails->zeros + i, raw, '0');
    store_matches(tails->marks + i, raw, mark);
    store_matches(tails->minuses + i, raw, '-');
    return keep_digits(raw - '0', tails->inside + i, tails->digits + i);
}

static void read_tails(const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                       size_t count, uint8_t mark, Tails *tails) {
    measure(starts, ends, count, tails);
    for (size_t i = 0; i < count; i += 2 * TAILS) {
        const Bytes first = sort_bytes(text, ends, i, mark, tails);
        const Bytes second = sort_bytes(text, ends, i + TAILS, mark, tails);
        join_digits(first, second, tails->highs + i, tails->lows + i);
    }
}
