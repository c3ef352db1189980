/* The vector kernels, one set per instruction set, and the choice between them at run time. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels.h"

#define KERNEL_INLINE static inline __attribute__((always_inline))

static const double POWERS_OF_TEN[16] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
static const double TENTHS[16] = {1e-1, 1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,  1e-8,
                                  1e-9, 1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15, 1e-16};

/* The loops below are plain C++. Each instruction set compiles its own copy. */

KERNEL_INLINE bool is_utf8_body(const uint8_t *text, size_t size) {
    uint8_t high = 0, bad = 0;
    for (size_t i = 0; i < size; i++) high |= text[i];
    if (high < 0x80) return true;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)size; i++) {
        const uint8_t byte = text[i], lead = text[i - 1];
        const uint8_t due = (lead >= 0xC0) | (text[i - 2] >= 0xE0) | (text[i - 3] >= 0xF0);
        bad |= due ^ (uint8_t)((byte & 0xC0) == 0x80);
        bad |= ((byte & 0xFE) == 0xC0) | (byte > 0xF4);
        /* Overlong forms, surrogates, and code points past U+10FFFF. */
        bad |= ((lead == 0xE0) & (byte < 0xA0)) | ((lead == 0xED) & (byte > 0x9F));
        bad |= ((lead == 0xF0) & (byte < 0x90)) | ((lead == 0xF4) & (byte > 0x8F));
    }
    return !bad;
}

KERNEL_INLINE bool to_floats_body(const double *values, size_t count, float *out) {
    uint32_t ties = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, values + i, 8);
        ties |= ((uint32_t)bits & 0x1FFFFFFF) == 0x10000000;
        out[i] = values[i];
    }
    return ties;
}

/* Writes GROUP positions at a time, used or not: a loop over single bits mispredicts its exit. */
template <int GROUP>
KERNEL_INLINE size_t positions_body(const uint64_t *masks, size_t first, size_t stop,
                                    uint32_t *out) {
    uint32_t *next = out;
    for (size_t block = first; block < stop; block++) {
        uint64_t mask = masks[block];
        uint32_t *slot = next;
        next += __builtin_popcountll(mask);
        do {
            for (int i = 0; i < GROUP; i++, mask &= mask - 1) {
                uint32_t position = 64 * block + __builtin_ctzll(mask | 1ULL << 63);
                __asm__("" : "+r"(position)); /* packing these into a vector is slower */
                slot[i] = position;
            }
            slot += GROUP;
        } while (mask);
    }
    return next - out;
}

#define PLAIN_KERNELS                                                                    \
    static bool is_utf8(const uint8_t *text, size_t size) {                              \
        return is_utf8_body(text, size);                                                 \
    }                                                                                    \
    static bool to_floats(const double *values, size_t count, float *out) {              \
        return to_floats_body(values, count, out);                                       \
    }

#define PLAIN_POSITIONS(GROUP)                                                           \
    static size_t many_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {  \
        return positions_body<GROUP>(masks, 0, blocks, out);                             \
    }                                                                                    \
    static size_t few_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {   \
        return positions_body<2>(masks, 0, blocks, out);                                 \
    }

#include "simd_portable.h"
#if defined(__x86_64__)
#include "simd_x86.h"
#elif defined(__aarch64__)
#include "simd_neon.h"
#endif

#define KERNELS_OF(set)                                                                  \
    Kernels{#set, set::classify, set::many_positions, set::few_positions, set::is_utf8,  \
            set::by_row, set::by_column, set::read_tails, set::decimals,                 \
            set::long_decimals, set::to_floats}

/* Fills `out` with the sets that this processor runs, fastest first, and returns their number. */
static int supported_kernels(Kernels *out) {
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
        if (__builtin_cpu_supports("avx512vbmi2")) out[count++] = KERNELS_OF(avx512);
        out[count++] = KERNELS_OF(avx2);
    }
#elif defined(__aarch64__)
    out[count++] = KERNELS_OF(neon);
#endif
    out[count++] = KERNELS_OF(portable);
    return count;
}
