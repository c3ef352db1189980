/* What the parts of the JSON parser share: the kinds of value, and tests on many bytes at once. */
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__SSE2__) /* Every x86-64 processor has it, and every ARM64 one has NEON. */
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define JSON_INLINE static inline __attribute__((always_inline))

/* One bit each, so that the kinds of many values can be told at once. */
enum JsonKind : uint16_t {
    JSON_ABSENT = 1,
    JSON_NULL = 2,
    JSON_FALSE = 4,
    JSON_TRUE = 8,
    JSON_INTEGER = 16,
    JSON_REAL = 32,
    JSON_STRING = 64,
    JSON_ARRAY = 128,
    JSON_OBJECT = 256,
    JSON_LONG = 512,       /* an integer of 16 digits or more, which a double may not hold */
    JSON_SURROGATE = 1024, /* somewhere in the value is half of a surrogate pair */
};

typedef const uint8_t *Text;

JSON_INLINE uint64_t json_word(Text at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

JSON_INLINE Text skip_spaces(Text at) {
    while (*at <= ' ' && (*at == ' ' || *at == '\t' || *at == '\r')) at++;
    return at;
}

typedef uint8_t JsonBytes __attribute__((vector_size(16)));

/* A bit for each of the next 16 * VECTORS bytes, which is set if it passes a test on vectors. */
template <int VECTORS, class Test> JSON_INLINE uint64_t json_mask(Text at, Test test) {
    uint64_t mask = 0;
    for (int i = 0; i < VECTORS; i++) {
        JsonBytes bytes;
        memcpy(&bytes, at + 16 * i, 16);
        const JsonBytes flags = (JsonBytes)test(bytes);
#if defined(__SSE2__)
        const uint64_t bits = _mm_movemask_epi8((__m128i)flags);
#elif defined(__aarch64__)
        const JsonBytes weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
        const uint8x16_t own = (uint8x16_t)(flags & weights);
        const uint64_t bits = vaddv_u8(vget_low_u8(own)) | vaddv_u8(vget_high_u8(own)) << 8;
#else
        uint64_t bits = 0;
        for (int byte = 0; byte < 16; byte++) bits |= (flags[byte] & 1) << byte;
#endif
        mask |= bits << 16 * i;
    }
    return mask;
}
