/* NEON kernels, which every 64-bit Arm processor runs. */
#pragma once

#include <arm_neon.h>

namespace neon {

enum { VECTOR_BYTES = 16 };
#include "vector_types.h"

PLAIN_KERNELS

static size_t many_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    return positions_body<8>(masks, blocks, out);
}

/* `bytes` is 64 bytes dealt in turn to four vectors; the inserts put their bits back in order. */
KERNEL_INLINE uint64_t equal_bytes(const uint8x16x4_t &bytes, uint8_t byte) {
    const uint8x16_t wanted = vdupq_n_u8(byte);
    const uint8x16_t low = vsriq_n_u8(vceqq_u8(bytes.val[1], wanted), vceqq_u8(bytes.val[0], wanted), 1);
    const uint8x16_t high = vsriq_n_u8(vceqq_u8(bytes.val[3], wanted), vceqq_u8(bytes.val[2], wanted), 1);
    const uint8x16_t four = vsriq_n_u8(high, low, 2);
    const uint8x8_t packed = vshrn_n_u16(vreinterpretq_u16_u8(vsriq_n_u8(four, four, 4)), 4);
    return vget_lane_u64(vreinterpret_u64_u8(packed), 0);
}

static bool classify(const uint8_t *text, size_t blocks, uint8_t delimiter, Masks out) {
    uint64_t any_quote = 0;
    for (size_t block = 0; block < blocks; block++) {
        __builtin_prefetch(text + 64 * block + PREFETCH_AHEAD);
        const uint8x16x4_t bytes = vld4q_u8(text + 64 * block);
        const uint64_t line_ends = equal_bytes(bytes, '\n') | equal_bytes(bytes, '\r');
        out.separators[block] = equal_bytes(bytes, delimiter) | line_ends;
        out.line_ends[block] = line_ends;
        any_quote |= out.quotes[block] = equal_bytes(bytes, '"');
    }
    return any_quote;
}

KERNEL_INLINE Words load_lengths(const uint32_t *starts, const uint32_t *ends) {
    return (Words)vmovl_u32(vmin_u32(vsub_u32(vld1_u32(ends), vld1_u32(starts)), vdup_n_u32(17)));
}

KERNEL_INLINE Bytes load_tails(const uint8_t *text, const uint32_t *ends) {
    return (Bytes)vld1q_u8(text + ends[0] - 16);
}

KERNEL_INLINE Bytes shuffle(Bytes bytes, Bytes places) {
    return (Bytes)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)places);
}

KERNEL_INLINE Words sum_lanes(Bytes bytes) {
    return (Words)vdupq_n_u64(vaddlvq_u8((uint8x16_t)bytes));
}

KERNEL_INLINE Words join_digits(Bytes even, Bytes odd) {
    const uint8x16x2_t ones = vuzpq_u8((uint8x16_t)even, (uint8x16_t)odd);
    const uint16x8_t twos = (uint16x8_t)vmlaq_u8(ones.val[1], ones.val[0], vdupq_n_u8(10));
    const uint32x4_t fours = (uint32x4_t)((twos & 0xFF) * 100 + (twos >> 8));
    const uint64x2_t eights = (uint64x2_t)((fours & 0xFFFF) * 10000 + (fours >> 16));
    return (Words)vmlal_n_u32(eights >> 32, vmovn_u64(eights), 100000000);
}

KERNEL_INLINE Doubles power_of_ten(Words exponents) {
    return Doubles{POWERS_OF_TEN[exponents[0] & 15], POWERS_OF_TEN[exponents[1] & 15]};
}

KERNEL_INLINE void store_low_bytes(uint8_t *out, Words words) {
    out[0] = words[0];
    out[1] = words[1];
}

#include "decimals.h"

}  // namespace neon
