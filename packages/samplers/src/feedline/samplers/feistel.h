/* The rounds of the Feistel network behind Permutation, built once per instruction set.
 * Stored states depend on these exact numbers: changing one changes every shuffle. */
#ifndef FEEDLINE_FEISTEL_H
#define FEEDLINE_FEISTEL_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FEISTEL_ROUNDS = 8, FEISTEL_TILE = 256 };

/* An index is high << low_bits | low, with high < high_size. Only the low half is a power of
 * two, so the domain exceeds n by less than 2^low_bits and few results have to be redrawn. */
typedef struct {
    uint32_t keys[FEISTEL_ROUNDS];
    uint32_t high_size;
    uint32_t low_bits;
} Feistel;

#define FEISTEL_INLINE static inline __attribute__((always_inline))

FEISTEL_INLINE uint32_t feistel_mix(uint32_t half, uint32_t key) {
    uint32_t x = (half ^ key) * 0x9E3779B1u;
    return (x ^ (x >> 15)) * 0x85EBCA6Bu;
}

FEISTEL_INLINE void feistel_body(Feistel f, uint64_t *values, int count) {
    uint32_t highs[FEISTEL_TILE], lows[FEISTEL_TILE];
    const uint32_t mask = (uint32_t)(((uint64_t)1 << f.low_bits) - 1);
    /* The top bits of a mix, scaled to high_size. Small domains stay within 32-bit lanes. */
    const int narrow = f.high_size < 1u << 15;
    for (int i = 0; i < count; i++) {
        highs[i] = (uint32_t)(values[i] >> f.low_bits);
        lows[i] = (uint32_t)values[i] & mask;
    }
    for (int round = 0; round < FEISTEL_ROUNDS; round += 2) {
        for (int i = 0; i < count; i++) {
            uint32_t low = lows[i] ^ (feistel_mix(highs[i], f.keys[round]) >> (32 - f.low_bits));
            uint32_t mixed = feistel_mix(low, f.keys[round + 1]);
            uint32_t step = narrow ? (mixed >> 15) * f.high_size >> 17
                                   : (uint32_t)((uint64_t)mixed * f.high_size >> 32);
            uint32_t high = highs[i] + step, wrapped = high - f.high_size;
            lows[i] = low;
            highs[i] = wrapped < high ? wrapped : high;
        }
    }
    for (int i = 0; i < count; i++) values[i] = (uint64_t)highs[i] << f.low_bits | lows[i];
}

typedef void (*FeistelTile)(Feistel f, uint64_t *values, int count);

static void feistel_portable(Feistel f, uint64_t *values, int count) {
    feistel_body(f, values, count);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void feistel_avx2(Feistel f, uint64_t *values, int count) {
    feistel_body(f, values, count);
}

__attribute__((target("avx512f,avx512vl,avx512dq,avx512bw"))) static void feistel_avx512(
    Feistel f, uint64_t *values, int count) {
    feistel_body(f, values, count);
}
#endif

static inline FeistelTile feistel_for_this_cpu(void) {
#ifdef __x86_64__
    const char *limit = getenv("FEEDLINE_SIMD");
    if (limit && !strcmp(limit, "portable")) return feistel_portable;
    if (__builtin_cpu_supports("avx512vbmi2") && !(limit && !strcmp(limit, "avx2")))
        return feistel_avx512;
    if (__builtin_cpu_supports("avx2")) return feistel_avx2;
#endif
    return feistel_portable;
}

#endif
