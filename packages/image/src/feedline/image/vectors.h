// Running one piece of code with the widest vectors that the processor has.
#pragma once

#include <cstdint>

#define FEEDLINE_INLINE inline __attribute__((always_inline))
#define FEEDLINE_UNROLL _Pragma("GCC unroll 16")

// Pick lanes of two vectors by their numbers. `Numbers` is a vector of integers of their size.
#ifdef __clang__
#define FEEDLINE_SHUFFLE(Numbers, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define FEEDLINE_SHUFFLE(Numbers, a, b, ...) __builtin_shuffle(a, b, Numbers{__VA_ARGS__})
#endif

namespace feedline {

// A set of instructions is known by the number of floats in its vectors.
constexpr int PORTABLE_LANES = 4, AVX2_LANES = 8, AVX512_LANES = 16;

template <int LANES>
struct Vectors {
    typedef float Floats __attribute__((vector_size(4 * LANES)));
    typedef int32_t Integers __attribute__((vector_size(4 * LANES)));
    typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
};

inline int most_lanes() {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512bw")) return AVX512_LANES;
    if (__builtin_cpu_supports("avx2")) return AVX2_LANES;
#endif
    return PORTABLE_LANES;
}

#if defined(__x86_64__)
template <class Kernel>
__attribute__((target("avx2"))) void with_avx2(Kernel kernel) {
    kernel();
}

template <class Kernel>
__attribute__((target("avx512bw"))) void with_avx512(Kernel kernel) {
    kernel();
}
#endif

// Call `kernel`, which must be inlined, as compiled for AVX2 if `lanes` allows that.
template <class Kernel>
void vectorized([[maybe_unused]] int lanes, Kernel kernel) {
#if defined(__x86_64__)
    if (lanes >= AVX2_LANES) return with_avx2(kernel);
#endif
    kernel();
}

FEEDLINE_INLINE void prefetch(const void* data, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64) {
        __builtin_prefetch(static_cast<const char*>(data) + at);
    }
}

}  // namespace feedline
