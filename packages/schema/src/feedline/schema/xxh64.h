// XXH64 with seed 0, of one byte string or of many short ones.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace feedline {

constexpr uint64_t PRIME1 = 0x9E3779B185EBCA87, PRIME2 = 0xC2B2AE3D27D4EB4F,
                   PRIME3 = 0x165667B19E3779F9, PRIME4 = 0x85EBCA77C2B2AE63,
                   PRIME5 = 0x27D4EB2F165667C5;
constexpr size_t STRIPE = 32;  // What is left of a string after its whole stripes is its tail.

template <class Number>
inline Number number_at(const uint8_t* data) {
    Number number;
    std::memcpy(&number, data, sizeof number);
    return number;
}

inline uint64_t rotate(uint64_t value, int bits) { return value << bits | value >> (64 - bits); }

inline uint64_t absorb(uint64_t lane, uint64_t word) {
    return rotate(lane + word * PRIME2, 31) * PRIME1;
}

__attribute__((noinline)) inline uint64_t hash_stripes(const uint8_t* data, size_t stripes) {
    uint64_t lanes[4] = {PRIME1 + PRIME2, PRIME2, 0, 0 - PRIME1};
    for (; stripes; stripes--, data += STRIPE) {
        for (int i = 0; i < 4; i++) lanes[i] = absorb(lanes[i], number_at<uint64_t>(data + 8 * i));
    }
    uint64_t state =
        rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
    for (uint64_t lane : lanes) state = (state ^ absorb(0, lane)) * PRIME1 + PRIME4;
    return state;
}

// A tail is mixed in as words of 8 bytes, then one of 4, and then single bytes.
inline uint64_t mix(uint64_t state, uint64_t word, size_t bytes) {
    if (bytes == 8) return rotate(state ^ absorb(0, word), 27) * PRIME1 + PRIME4;
    if (bytes == 4) return rotate(state ^ word * PRIME1, 23) * PRIME2 + PRIME3;
    return rotate(state ^ word * PRIME5, 11) * PRIME1;
}

inline uint64_t avalanche(uint64_t state) {
    state = (state ^ state >> 33) * PRIME2;
    state = (state ^ state >> 29) * PRIME3;
    return state ^ state >> 32;
}

inline uint64_t xxh64(const uint8_t* data, size_t size) {
    uint64_t state = size + (size < STRIPE ? PRIME5 : hash_stripes(data, size / STRIPE));
    const uint8_t* end = data + size;
    size_t left = size % STRIPE;
    for (; left >= 8; left -= 8) state = mix(state, number_at<uint64_t>(end - left), 8);
    if (left >= 4) state = mix(state, number_at<uint32_t>(end - left), 4);
    for (left %= 4; left; left--) state = mix(state, *(end - left), 1);
    return avalanche(state);
}

inline int64_t bucket_of(uint64_t hash, uint64_t buckets) {
    return (unsigned __int128)hash * buckets >> 64;
}

constexpr int AT_ONCE = 1024, FEWEST_IN_STEP = 16;  // strings

#if defined(__x86_64__)
#define FEEDLINE_AVX512 __attribute__((target("avx512dq,avx512vl,avx512bw")))
inline bool uses_avx512() {
    __builtin_cpu_init();  // This runs while the module is being loaded.
    const char* limit = std::getenv("FEEDLINE_SIMD");
    const bool is_off = limit && !(std::strcmp(limit, "portable") && std::strcmp(limit, "avx2"));
    // Processors from before VBMI2 lower their clock for AVX-512.
    return __builtin_cpu_supports("avx512vbmi2") && !is_off;
}
#else
#define FEEDLINE_AVX512
inline bool uses_avx512() { return false; }
#endif

static const bool USES_AVX512 = uses_avx512();

// Mix in a word of each string, or with `last_bytes` only so many of its bytes, one by one.
template <class Word, class Offset>
FEEDLINE_AVX512 inline void mix_all(
    uint64_t* __restrict states, const uint8_t* text, const Offset* starts, int count,
    size_t last_bytes = 0
) {
    Word words[AT_ONCE];
    for (int i = 0; i < count; i++) words[i] = number_at<Word>(text + starts[i]);
    if (!last_bytes) {
        for (int i = 0; i < count; i++) states[i] = mix(states[i], words[i], sizeof(Word));
    }
    for (int shift = 8 * (sizeof(Word) - last_bytes); shift < 8 * int(sizeof(Word)); shift += 8) {
        for (int i = 0; i < count; i++) states[i] = mix(states[i], words[i] >> shift & 255, 1);
    }
}

// A hash is mostly multiplications, of which only AVX-512 does several at once. So these strings,
// which have one size below `STRIPE`, take each step together.
template <class Offset>
FEEDLINE_AVX512 inline void hash_in_step(
    uint64_t* __restrict states, const uint8_t* text, const Offset* starts, int count, size_t size
) {
    size_t at = 0;
    std::fill_n(states, count, size + PRIME5);
    for (; at + 8 <= size; at += 8) mix_all<uint64_t>(states, text + at, starts, count);
    for (; at + 4 <= size; at += 4) mix_all<uint32_t>(states, text + at, starts, count);
    if (0 < at && at < size) {  // One read, which ends with the string, gets its last bytes.
        mix_all<uint32_t>(states, text + size - 4, starts, count, size - at);
    } else {
        for (; at < size; at++) mix_all<uint8_t>(states, text + at, starts, count);
    }
    for (int i = 0; i < count; i++) states[i] = avalanche(states[i]);
}

template <class Offset>
void write_few_buckets(
    const uint8_t* text, const Offset* starts, const Offset* ends, int count, uint64_t buckets,
    int64_t* out
) {
    const Offset size = ends[0] - starts[0];
    Offset differences = 0;
    for (int i = 0; i < count; i++) differences |= (ends[i] - starts[i]) ^ size;
    if (!differences && USES_AVX512 && count >= FEWEST_IN_STEP && size_t(size) < STRIPE) {
        uint64_t hashes[AT_ONCE];
        hash_in_step(hashes, text, starts, count, size);
        for (int i = 0; i < count; i++) out[i] = bucket_of(hashes[i], buckets);
        return;
    }
    if (!differences) {
        for (int i = 0; i < count; i++) out[i] = bucket_of(xxh64(text + starts[i], size), buckets);
        return;
    }
    // The hash branches on a string's size, so the strings are linked into lists by that.
    int16_t lasts[2 * STRIPE], earlier[AT_ONCE];
    std::fill_n(lasts, 2 * STRIPE, -1);
    for (int i = 0; i < count; i++) {
        const size_t own = ends[i] - starts[i], list = own % STRIPE + STRIPE * (own >= STRIPE);
        earlier[i] = lasts[list];
        lasts[list] = i;
    }
    for (int last : lasts) {
        for (int i = last; i >= 0; i = earlier[i]) {
            out[i] = bucket_of(xxh64(text + starts[i], ends[i] - starts[i]), buckets);
        }
    }
}

// Write the bucket of each string, which reaches from `text + starts[i]` to `text + ends[i]`.
template <class Offset>
void write_buckets(
    const uint8_t* text, const Offset* starts, const Offset* ends, size_t count, uint64_t buckets,
    int64_t* out
) {
    for (size_t first = 0; first < count; first += AT_ONCE) {
        const int few = std::min<size_t>(AT_ONCE, count - first);
        write_few_buckets(text, starts + first, ends + first, few, buckets, out + first);
    }
}

}  // namespace feedline
