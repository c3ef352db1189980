// The innermost loops of fitting and scaling. They give the same bits with and without AVX2.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#define FEEDLINE_INLINE inline __attribute__((always_inline))

namespace feedline {

// Each row waits for the mean that the one before it left, so four columns are taken at once.
constexpr int LANES = 4;

struct Moments {
    double count[LANES];
    double first[LANES];    // value
    double mean[LANES];     // less the first value
    double squares[LANES];  // of the deviations
};

typedef double Two __attribute__((vector_size(16)));
typedef double Four __attribute__((vector_size(32)));

// The moments of as many neighbouring columns as one vector holds.
template <class Vector>
struct Running {
    Vector count, first, mean, squares;

    FEEDLINE_INLINE void load(const Moments& from, int lane) {
        std::memcpy(&count, from.count + lane, sizeof count);
        std::memcpy(&first, from.first + lane, sizeof first);
        std::memcpy(&mean, from.mean + lane, sizeof mean);
        std::memcpy(&squares, from.squares + lane, sizeof squares);
    }

    FEEDLINE_INLINE void store(Moments& to, int lane) const {
        std::memcpy(to.count + lane, &count, sizeof count);
        std::memcpy(to.first + lane, &first, sizeof first);
        std::memcpy(to.mean + lane, &mean, sizeof mean);
        std::memcpy(to.squares + lane, &squares, sizeof squares);
    }

    // One step of Welford's method. A NaN has the weight 0, which needs no branch.
    FEEDLINE_INLINE void add(const double* const* columns, int row) {
        const Vector zeros = {}, ones = zeros + 1;
        Vector value = {columns[0][row], columns[1][row]};
        if constexpr (sizeof value == sizeof(Four)) {
            value = Vector{columns[0][row], columns[1][row], columns[2][row], columns[3][row]};
        }
        using Mask = decltype(value == value);
        const Mask is_number = value == value;
        const Vector weight = (Vector)(is_number & (Mask)ones);
        value = (Vector)(is_number & (Mask)value);
        first += (Vector)((count == zeros) & (Mask)value);
        const Vector step = value - first - mean;
        mean += step * (weight / (count + ones));
        squares += weight * step * (value - first - mean);
        count += weight;
    }
};

template <class Vector>
FEEDLINE_INLINE void add_rows_with(
    const double* const* columns, int rows, Moments* table, const int64_t* groups, size_t stride
) {
    constexpr int WIDTH = sizeof(Vector) / sizeof(double), PARTS = LANES / WIDTH;
    Running<Vector> all[PARTS], own;
    for (int part = 0; part < PARTS; part++) all[part].load(*table, part * WIDTH);
    for (int row = 0; row < rows; row++) {
        for (int part = 0; part < PARTS; part++) all[part].add(columns + part * WIDTH, row);
    }
    for (int part = 0; part < PARTS; part++) all[part].store(*table, part * WIDTH);
    for (int row = 0; groups && row < rows; row++) {
        for (int lane = 0; groups[row] && lane < LANES; lane += WIDTH) {
            own.load(table[groups[row] * stride], lane);
            own.add(columns + lane, row);
            own.store(table[groups[row] * stride], lane);
        }
    }
}

// Value `i` is scaled by the mean `terms[i * STEP]` and the deviation after it.
template <int STEP>
FEEDLINE_INLINE bool scale_with(
    const double* values, int count, const double* terms, float gap, float* __restrict out
) {
    int infinite = 0;
    for (int i = 0; i < count; i++) {
        const float result = float((values[i] - terms[i * STEP]) / terms[i * STEP + 1]);
        infinite |= std::fabs(result) > FLT_MAX;
        out[i] = result == result ? result : gap;
    }
    return infinite;
}

#if defined(__x86_64__)
#define FEEDLINE_AVX2 __attribute__((target("avx2")))
inline bool uses_avx2() {
    __builtin_cpu_init();  // This runs while the module is being loaded.
    const char* limit = std::getenv("FEEDLINE_SIMD");
    return __builtin_cpu_supports("avx2") && !(limit && !std::strcmp(limit, "portable"));
}
#else
#define FEEDLINE_AVX2
inline bool uses_avx2() { return false; }
#endif

static const bool USES_AVX2 = uses_avx2();

template <class... Arguments>
FEEDLINE_AVX2 void add_rows_with_avx2(Arguments... arguments) {
    add_rows_with<Four>(arguments...);
}

template <int STEP, class... Arguments>
FEEDLINE_AVX2 bool scale_with_avx2(Arguments... arguments) {
    return scale_with<STEP>(arguments...);
}

// Add rows of `LANES` columns to `table[0]`, and those of a group to `table[group * stride]`.
template <class... Arguments>
void add_rows(Arguments... arguments) {
    USES_AVX2 ? add_rows_with_avx2(arguments...) : add_rows_with<Two>(arguments...);
}

// Write the scaled values with `gap` for NaN, and return whether any is infinite.
template <int STEP, class... Arguments>
bool scale(Arguments... arguments) {
    return USES_AVX2 ? scale_with_avx2<STEP>(arguments...) : scale_with<STEP>(arguments...);
}

}  // namespace feedline
