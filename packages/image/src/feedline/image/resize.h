// Making the output's pixels from the input's, as the taps of both axes say.
#pragma once

#include "axis.h"

namespace feedline {

// Where pixels are written.
struct Target {
    uint8_t* data;
    int64_t row_bytes;
    uint8_t* row(int64_t y) const { return data + y * row_bytes; }
};

// Reverse the order of the pixels in `length` bytes. Compilers make one shuffle of the inner loop.
template <int64_t BYTES>
FEEDLINE_INLINE void mirror(const uint8_t* in, uint8_t* __restrict out, int64_t length) {
    constexpr int LANES = 16;
    typedef uint8_t Lanes __attribute__((vector_size(LANES)));
    int64_t at = 0;
    for (; at + LANES <= length; at += LANES / BYTES * BYTES) {
        Lanes first, last = {};
        std::memcpy(&first, in + at, LANES);
#pragma GCC unroll 16
        for (int k = 0; k < LANES; k++) {
            // Lanes that hold only a part of a pixel are overwritten next.
            last[LANES - 1 - k] = first[(k / BYTES * BYTES + BYTES - 1 - k % BYTES) % LANES];
        }
        std::memcpy(out + length - at - LANES, &last, LANES);
    }
    for (; at < length; at += BYTES) std::memcpy(out + length - at - BYTES, in + at, BYTES);
}

inline void copy_pixels(View from, const Taps& rows, const Taps& columns, int64_t pixel_bytes,
                        Target to, bool portable) {
    const int64_t* starts = columns.starts.data();
    const int64_t width = columns.inside.size();
    // Without an instruction that shuffles bytes, `mirror` is slower than the plain loop.
    bool is_run = true, is_mirrored = uses_avx2(portable);
    for (int64_t x = 0; x < width; x++) {
        is_run &= starts[x] == starts[0] + x;
        is_mirrored &= starts[x] == starts[0] - x;
    }
    with_pixel_bytes(pixel_bytes, [=, &rows](auto bytes) {
        using Bytes = decltype(bytes);
        if constexpr (!std::is_integral_v<Bytes>) {
            if (is_mirrored) {
                const int64_t left = (starts[width - 1] - from.left) * Bytes::value;
                return vectorized(portable, [=, &rows]() __attribute__((always_inline)) {
                    for (int64_t y = 0; y < rows.inside.size(); y++) {
                        const uint8_t* in = from.row(rows.starts[y]) + left;
                        mirror<Bytes::value>(in, to.row(y), width * Bytes::value);
                    }
                });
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

// Add up to TAPS rows of the input, each times its weight, to a line or in its place.
template <int TAPS, bool ADDS, class T>
FEEDLINE_INLINE void add_rows(const T* __restrict in, int64_t stride, const float* weights,
                              int64_t length, float* __restrict line) {
    float weight[TAPS];
    std::copy_n(weights, TAPS, weight);
    for (int64_t i = 0; i < length; i++) {
        float sum = weight[0] * in[i];
        for (int k = 1; k < TAPS; k++) sum += weight[k] * in[i + k * stride];
        line[i] = ADDS ? line[i] + sum : sum;
    }
}

template <class T>
FEEDLINE_INLINE void blend_rows(const T* in, int64_t stride, const float* weights, int64_t count,
                                int64_t length, float* line) {
    const int64_t first = (count - 1) % 4 + 1;
    if (first == 1) add_rows<1, false>(in, stride, weights, length, line);
    if (first == 2) add_rows<2, false>(in, stride, weights, length, line);
    if (first == 3) add_rows<3, false>(in, stride, weights, length, line);
    if (first == 4) add_rows<4, false>(in, stride, weights, length, line);
    for (int64_t k = first; k < count; k += 4) {
        add_rows<4, true>(in + k * stride, stride, weights + k, length, line);
    }
}

// All the channels of a pixel. With fewer than four, the spare lanes are overwritten by the next.
typedef float Pixel __attribute__((vector_size(16), aligned(4), may_alias));
constexpr int LINES = 4, SPARE_LANES = 4;

// Several lines share each weight, and their sums do not wait for each other. The compiler
// unrolls the loop over the taps where `count` is a constant.
template <class Count>
FEEDLINE_INLINE void add_columns(const float* in, int64_t in_stride, const Taps& columns,
                                 Count count, int64_t channels, float* out, int64_t out_stride) {
    const float* weights = columns.weights.data();
    const int64_t left = columns.needed.start;
    const auto load = [](const float* at) { return Pixel(*reinterpret_cast<const Pixel*>(at)); };
    for (const int64_t start : columns.starts) {
        const float* at = in + (start - left) * channels;
        Pixel sums[LINES];
        for (int line = 0; line < LINES; line++) {
            sums[line] = load(at + line * in_stride) * weights[0];
        }
        for (int64_t k = 1; k < count; k++) {
            for (int line = 0; line < LINES; line++) {
                sums[line] += load(at + line * in_stride + k * channels) * weights[k];
            }
        }
        for (int line = 0; line < LINES; line++) {
            *reinterpret_cast<Pixel*>(out + line * out_stride) = sums[line];
        }
        weights += count;
        out += channels;
    }
}

FEEDLINE_INLINE void blend_columns(const float* in, int64_t in_stride, const Taps& columns,
                                   int64_t channels, float* out, int64_t out_stride) {
    const auto add = [&](auto count, int64_t step) __attribute__((always_inline)) {
        add_columns(in, in_stride, columns, count, step, out, out_stride);
    };
    if (channels == 3 && columns.count == 2) return add(Constant<2>(), 3);
    if (channels == 3 && columns.count == 3) return add(Constant<3>(), 3);
    if (channels == 3 && columns.count == 4) return add(Constant<4>(), 3);
    add(columns.count, channels);
}

// Rows are blended first, a few lines at a time, so that what is half done stays in the cache.
template <class T>
FEEDLINE_INLINE void blend_pixels(View from, const Taps& rows, const Taps& columns, int channels,
                                  std::vector<float>& scratch, Target to) {
    const int64_t in_length = columns.needed.size() * channels, height = rows.inside.size();
    const int64_t out_length = columns.inside.size() * channels;
    const int64_t in_stride = in_length + SPARE_LANES, out_stride = out_length + SPARE_LANES;
    scratch.assign(LINES * (in_stride + out_stride), 0.0f);
    float *wide = scratch.data(), *narrow = wide + LINES * in_stride;
    for (int64_t top = 0; top < height; top += LINES) {
        const int64_t lines = std::min<int64_t>(LINES, height - top);
        for (int64_t line = 0; line < lines; line++) {
            const T* in = reinterpret_cast<const T*>(from.row(rows.starts[top + line]));
            const float* weights = &rows.weights[(top + line) * rows.count];
            blend_rows(in + (columns.needed.start - from.left) * channels,
                       from.row_bytes / int64_t(sizeof(T)), weights, rows.count, in_length,
                       wide + line * in_stride);
        }
        blend_columns(wide, in_stride, columns, channels, narrow, out_stride);
        for (int64_t line = 0; line < lines; line++) {
            const float* __restrict in = narrow + line * out_stride;
            T* __restrict out = reinterpret_cast<T*>(to.row(top + line));
            for (int64_t i = 0; i < out_length; i++) out[i] = from_float<T>(in[i]);
        }
    }
}

}  // namespace feedline
