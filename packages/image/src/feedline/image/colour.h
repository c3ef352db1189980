// Changing the values of pixels: colour jitter, normalising, and the layout of channels.
#pragma once

#include <cmath>

#include "pixels.h"

namespace feedline {

// In the order of ColorJitter's arguments.
enum Adjustment { BRIGHTNESS, CONTRAST, SATURATION, HUE, ADJUSTMENTS };

constexpr int colours_of(int channels) { return channels < 3 ? 1 : 3; }

// A NaN becomes 0.
FEEDLINE_INLINE float clamped(float value) { return std::min(1.0f, std::max(0.0f, value)); }

FEEDLINE_INLINE float luma(float r, float g, float b) {
    return 0.299f * r + 0.587f * g + 0.114f * b;
}

// The colours of an image, each as `count` values from 0 to 1. In grey, all three are the same.
struct Planes {
    float *red, *green, *blue;
    int64_t count;
    int colours;

    // Move each value away from `base` by a factor.
    FEEDLINE_INLINE void scale(float factor, float base) const {
        float* __restrict values = red;
        const float offset = base * (1 - factor);
        for (int64_t i = 0; i < count * colours; i++) {
            values[i] = clamped(values[i] * factor + offset);
        }
    }

    FEEDLINE_INLINE float mean_luma() const {
        double sums[8] = {};  // Separate sums make a vector, and add up alike everywhere.
        int64_t i = 0;
        for (; i + 8 <= count; i += 8) {
            for (int k = 0; k < 8; k++) sums[k] += luma(red[i + k], green[i + k], blue[i + k]);
        }
        for (; i < count; i++) sums[0] += luma(red[i], green[i], blue[i]);
        for (int k = 1; k < 8; k++) sums[0] += sums[k];
        return sums[0] / count;
    }

    FEEDLINE_INLINE void saturate(float factor) const {
        float *__restrict r = red, *__restrict g = green, *__restrict b = blue;
        for (int64_t i = 0; i < count; i++) {
            const float offset = luma(r[i], g[i], b[i]) * (1 - factor);
            r[i] = clamped(r[i] * factor + offset);
            g[i] = clamped(g[i] * factor + offset);
            b[i] = clamped(b[i] * factor + offset);
        }
    }

    // Hues are counted in sixths of the circle, with red at 0, green at 2 and blue at 4.
    FEEDLINE_INLINE void turn_hue(float turns) const {
        float *__restrict r = red, *__restrict g = green, *__restrict b = blue;
        for (int64_t i = 0; i < count; i++) {
            const float x = r[i], y = g[i], z = b[i], high = std::max(x, std::max(y, z));
            const float chroma = high - std::min(x, std::min(y, z));
            const float base = x == high ? 0.0f : y == high ? 2.0f : 4.0f;
            const float lean = x == high ? y - z : y == high ? z - x : x - y;
            const float hue = base + lean / std::max(chroma, 1e-20f) + 6 * turns;
            r[i] = high - chroma * distance_from(0, hue);
            g[i] = high - chroma * distance_from(2, hue);
            b[i] = high - chroma * distance_from(4, hue);
        }
    }

    // It is 0 within a sixth of the circle from a primary colour, and 1 from two sixths on.
    static FEEDLINE_INLINE float distance_from(float primary, float hue) {
        const float apart = std::abs(hue - primary);
        return clamped(std::min(apart, std::abs(apart - 6)) - 1);
    }
};

// Copy the colours of the pixels into planes. Alpha stays as it is.
template <int CHANNELS, class T>
FEEDLINE_INLINE void to_planes(const T* __restrict pixels, int64_t count,
                               float* __restrict values) {
    for (int64_t i = 0; i < count; i++) {
        for (int c = 0; c < colours_of(CHANNELS); c++) {
            values[c * count + i] = pixels[i * CHANNELS + c] * (1 / WHITE<T>);
        }
    }
}

template <int CHANNELS, class T>
FEEDLINE_INLINE void from_planes(const float* __restrict values, int64_t count,
                                 T* __restrict pixels) {
    for (int64_t i = 0; i < count; i++) {
        for (int c = 0; c < colours_of(CHANNELS); c++) {
            pixels[i * CHANNELS + c] = from_float<T>(values[c * count + i] * WHITE<T>);
        }
    }
}

// `amounts` are by adjustment, and `order` lists the adjustments.
FEEDLINE_INLINE void jitter(float* values, int64_t count, int colours, const float* amounts,
                            const int64_t* order) {
    const int64_t apart = colours == 3 ? count : 0;
    const Planes planes = {values, values + apart, values + 2 * apart, count, colours};
    for (int turn = 0; turn < ADJUSTMENTS; turn++) {
        const int64_t which = order[turn];
        const float amount = amounts[which];
        if (amount == (which == HUE ? 0 : 1)) continue;
        if (which == BRIGHTNESS) planes.scale(amount, 0);
        if (which == CONTRAST) planes.scale(amount, planes.mean_luma());
        if (which == SATURATION && colours == 3) planes.saturate(amount);
        if (which == HUE && colours == 3) planes.turn_hue(amount);
    }
}

// Write `convert(value, channel)` for each value, with the channels first or last.
template <int CHANNELS, class T, class Out, class Convert>
FEEDLINE_INLINE void lay_out(const T* __restrict in, int64_t count, bool channels_first,
                             Out* __restrict out, Convert convert) {
    if (channels_first) {
        for (int64_t i = 0; i < count; i++) {
            for (int c = 0; c < CHANNELS; c++) {
                out[c * count + i] = convert(in[i * CHANNELS + c], c);
            }
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            for (int c = 0; c < CHANNELS; c++) {
                out[i * CHANNELS + c] = convert(in[i * CHANNELS + c], c);
            }
        }
    }
}

template <int CHANNELS, class T>
FEEDLINE_INLINE void normalize(const T* in, int64_t count, const float* mean, const float* std,
                               bool channels_first, float* out) {
    float scale[CHANNELS], shift[CHANNELS];
    for (int c = 0; c < CHANNELS; c++) {
        scale[c] = 1 / (WHITE<T> * std[c]);
        shift[c] = -mean[c] / std[c];
    }
    lay_out<CHANNELS>(in, count, channels_first, out,
                      [&](T value, int c) { return value * scale[c] + shift[c]; });
}

}  // namespace feedline
