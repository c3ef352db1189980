/* AVX2 and AVX-512 kernels. Only these functions are compiled for those instruction sets. */
#pragma once

#include <immintrin.h>

#define PRAGMA(words) _Pragma(#words)
#ifdef __clang__
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

KERNEL_INLINE __m128i load_lane(const void *from) { return _mm_loadu_si128((const __m128i *)from); }

BEGIN_TARGET("avx2,bmi,bmi2,popcnt")
namespace avx2 {

enum { VECTOR_BYTES = 32 };
#include "vector_types.h"

PLAIN_KERNELS
PLAIN_POSITIONS(8)

template <class Flags> KERNEL_INLINE uint64_t bits(Flags low, Flags high) {
    return (uint32_t)_mm256_movemask_epi8((__m256i)low) |
           (uint64_t)_mm256_movemask_epi8((__m256i)high) << 32;
}

static bool classify(const uint8_t *text, size_t blocks, uint8_t delimiter, Masks out) {
    uint64_t any_quote = 0;
    for (size_t block = 0; block < blocks; block++, text += 64) {
        __builtin_prefetch(text + PREFETCH_AHEAD);
        const Bytes a = (Bytes)_mm256_loadu_si256((const __m256i *)text);
        const Bytes b = (Bytes)_mm256_loadu_si256((const __m256i *)(text + 32));
        const uint64_t line_ends = bits((a == '\n') | (a == '\r'), (b == '\n') | (b == '\r'));
        out.separators[block] = bits(a == delimiter, b == delimiter) | line_ends;
        out.line_ends[block] = line_ends;
        any_quote |= out.quotes[block] = bits(a == '"', b == '"');
    }
    return any_quote;
}

template <class Item>
KERNEL_INLINE Bytes load_lanes(const Item *from, const uint32_t *places, int step) {
    return (Bytes)_mm256_set_m128i(load_lane(from + places[step]), load_lane(from + places[0]));
}

KERNEL_INLINE Offsets low_halves(Offsets a, Offsets b) {
    return (Offsets)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
}

KERNEL_INLINE Offsets high_halves(Offsets a, Offsets b) {
    return (Offsets)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
}

KERNEL_INLINE void store_matches(uint16_t *masks, Bytes bytes, uint8_t byte) {
    store(masks, _mm256_movemask_epi8((__m256i)(bytes == byte)));
}

KERNEL_INLINE Bytes keep_digits(Bytes values, const uint16_t *inside, uint16_t *digits) {
    const __m256i eight_each = (__m256i)(Words{0, 1, 2, 3} * 0x0101010101010101);
    const Bytes spread = (Bytes)_mm256_shuffle_epi8(_mm256_set1_epi32(load<int>(inside)), eight_each);
    const Bytes own_bit = (Bytes)(Words{} + 0x8040201008040201), is_digit = (Bytes)(values <= 9);
    store(digits, _mm256_movemask_epi8((__m256i)is_digit));
    return values & is_digit & (Bytes)((spread & own_bit) == own_bit);
}

KERNEL_INLINE __m256i groups_of_four(Bytes digits) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)digits, _mm256_set1_epi16(1 << 8 | 10));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
}

KERNEL_INLINE void join_digits(Bytes first, Bytes second, uint32_t *highs, uint32_t *lows) {
    const __m256i fours = _mm256_packus_epi32(groups_of_four(first), groups_of_four(second));
    const __m256i eights = _mm256_madd_epi16(fours, _mm256_set1_epi32(1 << 16 | 10000));
    const __m256i sorted = _mm256_permutevar8x32_epi32(eights, (__m256i)Offsets{0, 4, 2, 6, 1, 5, 3, 7});
    store(highs, _mm256_castsi256_si128(sorted));
    store(lows, _mm256_extracti128_si256(sorted, 1));
}

KERNEL_INLINE Doubles to_doubles(const uint32_t *from) { return _mm256_cvtepi32_pd(load_lane(from)); }

KERNEL_INLINE Words widen(const uint16_t *codes) {
    return (Words)_mm256_cvtepu16_epi64(_mm_loadl_epi64((const __m128i *)codes));
}

KERNEL_INLINE Doubles by_fraction(const double *table, Words, const uint16_t *codes) {
    return Doubles{table[codes[0] & 15], table[codes[1] & 15], table[codes[2] & 15],
                   table[codes[3] & 15]};
}

#include "bounds.h"
#include "decimals.h"
#include "tails.h"
#include "long_decimals.h"

}  // namespace avx2
END_TARGET

BEGIN_TARGET("avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vbmi2,bmi,bmi2,popcnt")
namespace avx512 {

enum { VECTOR_BYTES = 64 };
#include "vector_types.h"

PLAIN_KERNELS

/* Compressions merge into their input here: on Zen, those that zero wait for the last result. */

static size_t many_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    Bytes offsets;
    for (int i = 0; i < 64; i++) offsets[i] = i;
    uint32_t *next = out;
    Offsets base = {};
    for (size_t block = 0; block < blocks; block++, base += 64) {
        __m512i found = _mm512_mask_compress_epi8((__m512i)offsets, masks[block], (__m512i)offsets);
        uint32_t *slot = next;
        next += __builtin_popcountll(masks[block]);
        while (true) {
            store(slot, base + (Offsets)_mm512_cvtepu8_epi32(_mm512_castsi512_si128(found)));
            if (__builtin_expect((slot += 16) >= next, true)) break;
            found = _mm512_alignr_epi32(found, found, 4);
        }
    }
    return next - out;
}

KERNEL_INLINE unsigned nonzero(Words words) {
    return _mm512_test_epi64_mask((__m512i)words, (__m512i)words);
}

/* Takes eight blocks at once where none has more than two bits. */
static size_t few_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    uint32_t *next = out;
    size_t block = 0;
    Words last = Words{0, 1, 2, 3, 4, 5, 6, 7} * 64 + 63;
    for (; block + 8 <= blocks; block += 8, last += 512) {
        const Words all = load<Words>(masks + block), rest = all & (all - 1);
        if (nonzero(rest & (rest - 1))) {
            next += positions_body<2>(masks, block, block + 8, next);
            continue;
        }
        const Words first = last - (Words)_mm512_lzcnt_epi64((__m512i)(all ^ rest));
        const Words second = last - (Words)_mm512_lzcnt_epi64((__m512i)rest);
        const __m512i both = (__m512i)((first & 0xFFFFFFFF) | second << 32);
        const unsigned used = _pdep_u32(nonzero(all), 0x5555) | _pdep_u32(nonzero(rest), 0xAAAA);
        store(next, _mm512_mask_compress_epi32(both, used, both));
        next += __builtin_popcount(used);
    }
    return next - out + positions_body<2>(masks, block, blocks, next);
}

KERNEL_INLINE uint64_t equal_bytes(__m512i bytes, uint8_t byte) {
    return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte));
}

static bool classify(const uint8_t *text, size_t blocks, uint8_t delimiter, Masks out) {
    uint64_t any_quote = 0;
    for (size_t block = 0; block < blocks; block++) {
        __builtin_prefetch(text + 64 * block + PREFETCH_AHEAD);
        const __m512i bytes = _mm512_loadu_si512(text + 64 * block);
        const uint64_t line_ends = equal_bytes(bytes, '\n') | equal_bytes(bytes, '\r');
        out.separators[block] = equal_bytes(bytes, delimiter) | line_ends;
        out.line_ends[block] = line_ends;
        any_quote |= out.quotes[block] = equal_bytes(bytes, '"');
    }
    return any_quote;
}

template <class Item>
KERNEL_INLINE Bytes load_lanes(const Item *from, const uint32_t *places, int step) {
    const __m256i low = (__m256i)avx2::load_lanes(from, places, step);
    const __m256i high = (__m256i)avx2::load_lanes(from, places + 2 * step, step);
    return (Bytes)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

KERNEL_INLINE Offsets low_halves(Offsets a, Offsets b) {
    return (Offsets)_mm512_unpacklo_epi32((__m512i)a, (__m512i)b);
}

KERNEL_INLINE Offsets high_halves(Offsets a, Offsets b) {
    return (Offsets)_mm512_unpackhi_epi32((__m512i)a, (__m512i)b);
}

KERNEL_INLINE void store_matches(uint16_t *masks, Bytes bytes, uint8_t byte) {
    store(masks, equal_bytes((__m512i)bytes, byte));
}

KERNEL_INLINE Bytes keep_digits(Bytes values, const uint16_t *inside, uint16_t *digits) {
    const uint64_t found =
        _mm512_mask_cmplt_epu8_mask(load<uint64_t>(inside), (__m512i)values, _mm512_set1_epi8(10));
    store(digits, found);
    return (Bytes)_mm512_maskz_mov_epi8(found, (__m512i)values);
}

KERNEL_INLINE __m512i groups_of_four(Bytes digits) {
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)digits, _mm512_set1_epi16(1 << 8 | 10));
    return _mm512_madd_epi16(pairs, _mm512_set1_epi32(1 << 16 | 100));
}

KERNEL_INLINE void join_digits(Bytes first, Bytes second, uint32_t *highs, uint32_t *lows) {
    const __m512i fours = _mm512_packus_epi32(groups_of_four(first), groups_of_four(second));
    const __m512i eights = _mm512_madd_epi16(fours, _mm512_set1_epi32(1 << 16 | 10000));
    const Offsets order = {0, 4, 8, 12, 2, 6, 10, 14, 1, 5, 9, 13, 3, 7, 11, 15};
    const __m512i sorted = _mm512_permutexvar_epi32((__m512i)order, eights);
    store(highs, _mm512_castsi512_si256(sorted));
    store(lows, _mm512_extracti64x4_epi64(sorted, 1));
}

KERNEL_INLINE Doubles to_doubles(const uint32_t *from) {
    return _mm512_cvtepi32_pd(load<__m256i>(from));
}

KERNEL_INLINE Words widen(const uint16_t *codes) {
    return (Words)_mm512_cvtepu16_epi64(load_lane(codes));
}

KERNEL_INLINE Doubles by_fraction(const double *table, Words code, const uint16_t *) {
    return _mm512_permutex2var_pd(_mm512_loadu_pd(table), (__m512i)code, _mm512_loadu_pd(table + 8));
}

#include "bounds.h"
#include "decimals.h"
#include "tails.h"
#include "long_decimals.h"

}  // namespace avx512
END_TARGET
