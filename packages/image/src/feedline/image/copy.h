// Making the output's pixels as copies of the input's, as the taps of both axes say.
#pragma once

#include <utility>

#include "axis.h"

namespace feedline {

constexpr int64_t AHEAD_BYTES = 4096;

// Reverse the order of the pixels in `length` bytes, with one shuffle for each vector.
template <int64_t BYTES, size_t... LANE>
FEEDLINE_INLINE void mirror(const uint8_t* in, uint8_t* __restrict out, int64_t length,
                            std::index_sequence<LANE...>) {
    typedef uint8_t Bytes __attribute__((vector_size(16)));
    int64_t at = 0;
    for (; at + 16 <= length; at += 16 / BYTES * BYTES) {
        Bytes part;
        std::memcpy(&part, in + length - at - 16, 16);
        // A lane that gets only a part of a pixel is overwritten next.
        part = FEEDLINE_SHUFFLE(Bytes, part, part, (32 - BYTES - LANE + LANE % BYTES * 2) % 16 ...);
        std::memcpy(out + at, &part, 16);
    }
    for (; at < length; at += BYTES) std::memcpy(out + at, in + length - at - BYTES, BYTES);
}

template <int64_t BYTES>
void mirror_rows(View from, const Taps& rows, Span columns, Target to, int lanes) {
    vectorized(lanes, [=, &rows]() __attribute__((always_inline)) {
        const int64_t length = columns.size() * BYTES, height = rows.inside.size();
        const auto row = [&](int64_t y) {
            return from.row(rows.starts[y]) + (columns.start - from.left) * BYTES;
        };
        for (int64_t y = 0; y < height; y++) {
            // The processor does not foresee reads that run backwards in rows that go forwards.
            prefetch(row(std::min(y + AHEAD_BYTES / length + 1, height - 1)), length);
            mirror<BYTES>(row(y), to.row(y), length, std::make_index_sequence<16>());
        }
    });
}

inline void copy_pixels(View from, const Taps& rows, const Taps& columns, int64_t pixel_bytes,
                        Target to, int lanes) {
    const int64_t* starts = columns.starts.data();
    const int64_t width = columns.inside.size();
    // Without an instruction that shuffles bytes, `mirror` is slower than the plain loop.
    bool is_run = true, is_mirrored = lanes > PORTABLE_LANES;
    for (int64_t x = 0; x < width; x++) {
        is_run &= starts[x] == starts[0] + x;
        is_mirrored &= starts[x] == starts[0] - x;
    }
    with_pixel_bytes(pixel_bytes, [=, &rows, &columns](auto bytes) {
        using Bytes = decltype(bytes);
        if constexpr (!std::is_integral_v<Bytes>) {
            if (is_mirrored) {
                return mirror_rows<Bytes::value>(from, rows, columns.needed, to, lanes);
            }
        }
        for (int64_t y = 0; y < rows.inside.size(); y++) {
            const uint8_t* in = from.row(rows.starts[y]);
            uint8_t* __restrict out = to.row(y);
            if (is_run) {
                std::memcpy(out, in + (starts[0] - from.left) * bytes, width * bytes);
                continue;
            }
            for (int64_t x = 0; x < width; x++) {
                std::memcpy(out + x * bytes, in + (starts[x] - from.left) * bytes, bytes);
            }
        }
    });
}

// `height` and `width` are those of the result.
inline void transpose(Target from, int64_t height, int64_t width, int64_t pixel_bytes, Target to) {
    with_pixel_bytes(pixel_bytes, [=](auto bytes) {
        for (int64_t y = 0; y < height; y++) {
            for (int64_t x = 0; x < width; x++) {
                std::memcpy(to.row(y) + x * bytes, from.row(x) + y * bytes, bytes);
            }
        }
    });
}

}  // namespace feedline
