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

KERNEL_INLINE __m128i load_tail(const uint8_t *text, uint32_t end) {
    return _mm_loadu_si128((const __m128i *)(text + end - 16));
}

BEGIN_TARGET("avx2,bmi,bmi2,popcnt")
namespace avx2 {

enum { VECTOR_BYTES = 32 };
#include "vector_types.h"

PLAIN_KERNELS

static size_t many_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    return positions_body<8>(masks, blocks, out);
}

KERNEL_INLINE uint64_t bits(SignedBytes low, SignedBytes high) {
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

KERNEL_INLINE Words load_lengths(const uint32_t *starts, const uint32_t *ends) {
    const __m128i lengths = _mm_sub_epi32(_mm_loadu_si128((const __m128i *)ends),
                                          _mm_loadu_si128((const __m128i *)starts));
    return (Words)_mm256_cvtepu32_epi64(_mm_min_epu32(lengths, _mm_set1_epi32(17)));
}

KERNEL_INLINE Bytes load_tails(const uint8_t *text, const uint32_t *ends) {
    return (Bytes)_mm256_set_m128i(load_tail(text, ends[2]), load_tail(text, ends[0]));
}

KERNEL_INLINE Bytes shuffle(Bytes bytes, Bytes places) {
    return (Bytes)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)places);
}

KERNEL_INLINE Words sum_lanes(Bytes bytes) {
    const __m256i halves = _mm256_sad_epu8((__m256i)bytes, _mm256_setzero_si256());
    return (Words)halves + (Words)_mm256_shuffle_epi32(halves, 0x4E);
}

KERNEL_INLINE __m256i groups_of_four(Bytes digits) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)digits, _mm256_set1_epi16(1 << 8 | 10));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
}

KERNEL_INLINE Words join_digits(Bytes even, Bytes odd) {
    const __m256i fours = _mm256_packus_epi32(groups_of_four(even), groups_of_four(odd));
    const __m256i eights = _mm256_madd_epi16(fours, _mm256_set1_epi32(1 << 16 | 10000));
    return (Words)_mm256_mul_epu32(eights, _mm256_set1_epi64x(100000000)) +
           shift_right((Words)eights, 32);
}

KERNEL_INLINE Doubles power_of_ten(Words exponents) {
    /* The high halves of the doubles 1e0 to 1e7, whose low halves are zero. */
    const __m256i halves = _mm256_setr_epi32(0x3FF00000, 0x40240000, 0x40590000, 0x408F4000,
                                             0x40C38800, 0x40F86A00, 0x412E8480, 0x416312D0);
    const __m256i small = _mm256_permutevar8x32_epi32(halves, (__m256i)exponents);
    const __m256d eighth = (__m256d)_mm256_slli_epi64((__m256i)exponents, 60);
    return (Doubles)_mm256_slli_epi64(small, 32) *
           (Doubles)_mm256_blendv_pd(_mm256_set1_pd(1), _mm256_set1_pd(1e8), eighth);
}

KERNEL_INLINE void store_low_bytes(uint8_t *out, Words words) {
    const __m256i low_halves = _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0);
    const __m128i four = _mm256_castsi256_si128(_mm256_permutevar8x32_epi32((__m256i)words, low_halves));
    const int packed = _mm_cvtsi128_si32(_mm_shuffle_epi8(four, _mm_set1_epi32(0x0C080400)));
    memcpy(out, &packed, 4);
}

#include "decimals.h"

}  // namespace avx2
END_TARGET

BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi2,bmi,bmi2,popcnt")
namespace avx512 {

enum { VECTOR_BYTES = 64 };
#include "vector_types.h"

PLAIN_KERNELS

static size_t many_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    Bytes offsets;
    for (int i = 0; i < 64; i++) offsets[i] = i;
    uint32_t *next = out;
    for (size_t block = 0; block < blocks; block++) {
        __m512i found = _mm512_maskz_compress_epi8(masks[block], (__m512i)offsets);
        uint32_t *slot = next;
        next += __builtin_popcountll(masks[block]);
        do {
            const __m512i sixteen = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(found));
            _mm512_storeu_si512(slot, _mm512_add_epi32(sixteen, _mm512_set1_epi32(64 * block)));
            found = _mm512_alignr_epi32(found, found, 4);
        } while ((slot += 16) < next);
    }
    return next - out;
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

KERNEL_INLINE Words load_lengths(const uint32_t *starts, const uint32_t *ends) {
    const __m256i lengths = _mm256_sub_epi32(_mm256_loadu_si256((const __m256i *)ends),
                                             _mm256_loadu_si256((const __m256i *)starts));
    return (Words)_mm512_cvtepu32_epi64(_mm256_min_epu32(lengths, _mm256_set1_epi32(17)));
}

KERNEL_INLINE Bytes load_tails(const uint8_t *text, const uint32_t *ends) {
    const __m256i low = _mm256_set_m128i(load_tail(text, ends[2]), load_tail(text, ends[0]));
    const __m256i high = _mm256_set_m128i(load_tail(text, ends[6]), load_tail(text, ends[4]));
    return (Bytes)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

KERNEL_INLINE Bytes shuffle(Bytes bytes, Bytes places) {
    return (Bytes)_mm512_shuffle_epi8((__m512i)bytes, (__m512i)places);
}

KERNEL_INLINE Words sum_lanes(Bytes bytes) {
    const __m512i halves = _mm512_sad_epu8((__m512i)bytes, _mm512_setzero_si512());
    return (Words)halves + (Words)_mm512_shuffle_epi32(halves, _MM_PERM_BADC);
}

KERNEL_INLINE __m512i groups_of_four(Bytes digits) {
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)digits, _mm512_set1_epi16(1 << 8 | 10));
    return _mm512_madd_epi16(pairs, _mm512_set1_epi32(1 << 16 | 100));
}

KERNEL_INLINE Words join_digits(Bytes even, Bytes odd) {
    const __m512i fours = _mm512_packus_epi32(groups_of_four(even), groups_of_four(odd));
    const __m512i eights = _mm512_madd_epi16(fours, _mm512_set1_epi32(1 << 16 | 10000));
    return (Words)_mm512_mul_epu32(eights, _mm512_set1_epi64(100000000)) +
           shift_right((Words)eights, 32);
}

KERNEL_INLINE Doubles power_of_ten(Words exponents) {
    return _mm512_permutex2var_pd(_mm512_loadu_pd(POWERS_OF_TEN), (__m512i)exponents,
                                  _mm512_loadu_pd(POWERS_OF_TEN + 8));
}

KERNEL_INLINE void store_low_bytes(uint8_t *out, Words words) {
    _mm_storel_epi64((__m128i *)out, _mm512_cvtepi64_epi8((__m512i)words));
}

#include "decimals.h"

}  // namespace avx512
END_TARGET
