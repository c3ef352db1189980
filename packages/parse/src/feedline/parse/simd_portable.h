/* Kernels for any processor, in the compiler's own vector types.
 *
 * Those have no operation that packs a vector of flags into bits. So 16 words of text are
 * transposed first: vector k then holds byte k of each, and gives bit k of 16 bytes of a mask. */
#pragma once

#ifdef __clang__
#define SHUFFLE_BYTES(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE_BYTES(a, b, ...) __builtin_shuffle(a, b, Bytes{__VA_ARGS__})
#endif

namespace portable {

/* Every 64-bit processor has vectors this wide. */
enum { VECTOR_BYTES = 16 };
#include "vector_types.h"

PLAIN_KERNELS
PLAIN_POSITIONS(8)

/* Lane i is the 16 bytes at from + places[i * step]. */
template <class Item> KERNEL_INLINE Bytes load_lanes(const Item *from, const uint32_t *places, int) {
    return load<Bytes>(from + places[0]);
}

/* In each lane, the items of two halves in turn. */
KERNEL_INLINE Offsets low_halves(Offsets a, Offsets b) { return Offsets{a[0], b[0], a[1], b[1]}; }
KERNEL_INLINE Offsets high_halves(Offsets a, Offsets b) { return Offsets{a[2], b[2], a[3], b[3]}; }

#include "bounds.h"

/* Four perfect shuffles of 128 bytes move byte k of word i to byte i of vector k. */
KERNEL_INLINE void transpose_words(Bytes (&vectors)[8]) {
    for (int round = 0; round < 4; round++) {
        Bytes mixed[8];
        for (int i = 0; i < 4; i++) {
            const Bytes a = vectors[i], b = vectors[i + 4];
            mixed[2 * i] = SHUFFLE_BYTES(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            mixed[2 * i + 1] =
                SHUFFLE_BYTES(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
        for (int i = 0; i < 8; i++) vectors[i] = mixed[i];
    }
}

/* A bit for each transposed byte, in the order of the text, which is set if it passes the test. */
template <class Test> KERNEL_INLINE Words bits(const Bytes (&transposed)[8], Test test) {
    Bytes mask = {};
    for (int k = 7; k >= 0; k--) mask = mask + mask - (Bytes)test(transposed[k]); /* true is -1 */
    return (Words)mask;
}

KERNEL_INLINE Words equal_bytes(const Bytes (&transposed)[8], uint8_t byte) {
    return bits(transposed, [byte](Bytes bytes) { return bytes == byte; });
}

static bool classify(const uint8_t *text, size_t blocks, uint8_t delimiter, Masks out) {
    Words any_quote = {};
    for (size_t first = 0; first < blocks; first += 2) {
        const size_t pair[2] = {first, first + 1 < blocks ? first + 1 : first};
        Bytes bytes[8];
        for (int i = 0; i < 8; i++) bytes[i] = load<Bytes>(text + 64 * pair[i / 4] + i % 4 * 16);
        transpose_words(bytes);
        const Words line_ends = bits(bytes, [](Bytes b) { return (b == '\n') | (b == '\r'); });
        const Words separators = equal_bytes(bytes, delimiter) | line_ends;
        const Words quotes = equal_bytes(bytes, '"');
        any_quote |= quotes;
        for (int i = 0; i < 2; i++) {
            __builtin_prefetch(text + 64 * pair[i] + PREFETCH_AHEAD);
            out.separators[pair[i]] = separators[i];
            out.line_ends[pair[i]] = line_ends[i];
            out.quotes[pair[i]] = quotes[i];
        }
    }
    return any_quote[0] | any_quote[1];
}

/* Bytes k and k + 1 of each word as a number. Only the bytes that `wanted` has a bit for count. */
KERNEL_INLINE Shorts two_digits(const Bytes (&transposed)[8], Bytes wanted, int k) {
    const auto digit = [&](int at) {
        const uint8_t bit = 1 << at;
        return (Shorts)((transposed[at] - '0') & (Bytes)((wanted & bit) == bit));
    };
    return digit(k) * 10 + digit(k + 1);
}

/* Takes eight cells at once. Each is two words: the even ones are `highs`, and the odd `lows`. */
static void read_tails(const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                       size_t count, uint8_t mark, Tails *tails) {
    static const uint16_t INSIDE[17] = {0,      0x8000, 0xC000, 0xE000, 0xF000, 0xF800,
                                        0xFC00, 0xFE00, 0xFF00, 0xFF80, 0xFFC0, 0xFFE0,
                                        0xFFF0, 0xFFF8, 0xFFFC, 0xFFFE, 0xFFFF};
    const size_t rounded = (count + 7) / 8 * 8;
    for (size_t i = 0; i < rounded; i++) {
        const uint32_t length = ends[i] - starts[i];
        tails->lengths[i] = length < 255 ? length : 255;
        tails->inside[i] = INSIDE[length < 16 ? length : 16];
    }
    for (size_t i = 0; i < count; i += 8) {
        Bytes bytes[8];
        for (int cell = 0; cell < 8; cell++) bytes[cell] = load<Bytes>(text - 16 + ends[i + cell]);
        transpose_words(bytes);
        const Words digits = bits(bytes, [](Bytes b) { return b - '0' <= 9; });
        store(tails->digits + i, digits);
        store(tails->zeros + i, equal_bytes(bytes, '0'));
        store(tails->marks + i, equal_bytes(bytes, mark));
        store(tails->minuses + i, equal_bytes(bytes, '-'));

        const Bytes wanted = (Bytes)digits & load<Bytes>(tails->inside + i);
        uint16_t highs[2][8], lows[2][8]; /* four digits each */
        for (int half = 0; half < 2; half++) {
            const Shorts a = two_digits(bytes, wanted, 4 * half);
            const Shorts b = two_digits(bytes, wanted, 4 * half + 2);
            store(highs[half], (a & 0xFF) * 100 + (b & 0xFF));
            store(lows[half], (a >> 8) * 100 + (b >> 8));
        }
        for (int cell = 0; cell < 8; cell++) {
            tails->highs[i + cell] = highs[0][cell] * 10000 + highs[1][cell];
            tails->lows[i + cell] = lows[0][cell] * 10000 + lows[1][cell];
        }
    }
}

KERNEL_INLINE Doubles to_doubles(const uint32_t *from) {
    return Doubles{(double)(int32_t)from[0], (double)(int32_t)from[1]};
}

KERNEL_INLINE Words widen(const uint16_t *codes) { return Words{codes[0], codes[1]}; }

KERNEL_INLINE Doubles by_fraction(const double *table, Words, const uint16_t *codes) {
    return Doubles{table[codes[0] & 15], table[codes[1] & 15]};
}

#include "decimals.h"
#include "long_decimals.h"

}  // namespace portable
