/* CRC-32C, with the processor's own instruction where it has one. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

typedef uint32_t (*Crc32c)(const uint8_t *data, size_t size);

/* Row k holds the CRC of each byte followed by k zeros, so eight bytes are looked up at once. */
static const struct CrcTables {
    uint32_t rows[8][256];
    CrcTables() {
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t crc = byte;
            for (int k = 0; k < 8; k++) {
                for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
                rows[k][byte] = crc;
            }
        }
    }
} crc_tables;

static uint32_t portable_crc32c(const uint8_t *data, size_t size) {
    uint32_t crc = ~0u;
    for (uint64_t word; size >= 8; data += 8, size -= 8) {
        memcpy(&word, data, 8);
        word ^= crc, crc = 0;
        for (int k = 0; k < 8; k++) crc ^= crc_tables.rows[7 - k][word >> 8 * k & 0xFF];
    }
    while (size--) crc = crc >> 8 ^ crc_tables.rows[0][(crc ^ *data++) & 0xFF];
    return ~crc;
}

#define NATIVE_CRC32C(of_word, of_byte)                             \
    static uint32_t native_crc32c(const uint8_t *data, size_t size) { \
        uint64_t crc = ~0u;                                         \
        for (uint64_t word; size >= 8; data += 8, size -= 8) {      \
            memcpy(&word, data, 8);                                 \
            crc = of_word(crc, word);                               \
        }                                                           \
        while (size--) crc = of_byte(crc, *data++);                 \
        return ~crc;                                                \
    }

#if defined(__x86_64__)
__attribute__((target("sse4.2"))) NATIVE_CRC32C(_mm_crc32_u64, _mm_crc32_u8)
static Crc32c fastest_crc32c() {
    return __builtin_cpu_supports("sse4.2") ? native_crc32c : portable_crc32c;
}
#elif defined(__aarch64__) && (defined(__linux__) || defined(__ARM_FEATURE_CRC32))
/* Assembly, since older compilers have the intrinsics only if the whole file may use them. */
static inline uint64_t crc_of_word(uint64_t crc, uint64_t word) {
    __asm__(".arch_extension crc\n crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    return crc;
}
static inline uint64_t crc_of_byte(uint64_t crc, uint32_t byte) {
    __asm__(".arch_extension crc\n crc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte));
    return crc;
}
NATIVE_CRC32C(crc_of_word, crc_of_byte)
static Crc32c fastest_crc32c() {
#if defined(__linux__)
    if (!(getauxval(AT_HWCAP) & HWCAP_CRC32)) return portable_crc32c;
#endif
    return native_crc32c;
}
#else
static Crc32c fastest_crc32c() { return portable_crc32c; }
#endif
