/* NEON kernels, which every 64-bit Arm processor runs. */
#pragma once

#include <arm_neon.h>

namespace neon {

enum { VECTOR_BYTES = 16 };
#include "vector_types.h"

PLAIN_KERNELS
PLAIN_POSITIONS(8)

using portable::by_column, portable::by_fraction, portable::by_row;
using portable::load_lanes, portable::widen;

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

KERNEL_INLINE uint16_t bits(Bytes flags) {
    const uint8x16_t each = (uint8x16_t)(flags & (Bytes)(Words{} + 0x8040201008040201));
    const uint8x16_t twos = vpaddq_u8(each, each), fours = vpaddq_u8(twos, twos);
    return ((Shorts)vpaddq_u8(fours, fours))[0];
}

KERNEL_INLINE void store_matches(uint16_t *masks, Bytes bytes, uint8_t byte) {
    *masks = bits((Bytes)(bytes == byte));
}

KERNEL_INLINE Bytes keep_digits(Bytes values, const uint16_t *inside, uint16_t *digits) {
    const uint8x16_t spread = vcombine_u8(vdup_n_u8(*inside), vdup_n_u8(*inside >> 8));
    const Bytes is_digit = (Bytes)(values <= 9);
    *digits = bits(is_digit);
    return values & is_digit & (Bytes)vtstq_u8(spread, (uint8x16_t)(Words{} + 0x8040201008040201));
}

KERNEL_INLINE void join_digits(Bytes first, Bytes second, uint32_t *highs, uint32_t *lows) {
    const uint8x16x2_t ones = vuzpq_u8((uint8x16_t)first, (uint8x16_t)second);
    const uint16x8_t twos = (uint16x8_t)vmlaq_u8(ones.val[1], ones.val[0], vdupq_n_u8(10));
    const uint32x4_t fours = (uint32x4_t)((twos & 0xFF) * 100 + (twos >> 8));
    const uint32x4_t eights = (fours & 0xFFFF) * 10000 + (fours >> 16);
    const uint32x2x2_t sorted = vuzp_u32(vget_low_u32(eights), vget_high_u32(eights));
    vst1_u32(highs, sorted.val[0]);
    vst1_u32(lows, sorted.val[1]);
}

KERNEL_INLINE Doubles to_doubles(const uint32_t *from) {
    return (Doubles)vcvtq_f64_u64(vmovl_u32(vld1_u32(from)));
}

#include "decimals.h"
#include "tails.h"
#include "long_decimals.h"

}  // namespace neon
