// Undoing PNG's filters, each of which stores a byte as its difference from a prediction.
#pragma once

#include <cstdlib>
#include <functional>

#include "pixels.h"

namespace feedline {

enum PngFilter { NONE, SUB, UP, AVERAGE, PAETH };

// Each line is the number of its filter, and then the bytes of a row.
struct Filtered {
    const uint8_t* lines;
    uint8_t* pixels;
    int64_t height, width, pixel_bytes;
    bool is_deep;  // whether a value has two bytes
};

// Return whichever of the three is nearest to `left + up - corner`.
constexpr auto paeth = [](int left, int up, int corner) {
    const int to_left = std::abs(up - corner), to_up = std::abs(left - corner);
    const int to_corner = std::abs(left + up - 2 * corner);
    const int nearer = to_left <= to_up ? left : up;
    return std::min(to_left, to_up) <= to_corner ? nearer : corner;
};

// With a constant size of pixels, the one to the left stays in registers.
template <class Size, class Predict>
void add_predictions(const uint8_t* line, const uint8_t* above, uint8_t* __restrict row,
                     int64_t length, Size size, Predict predict) {
    uint8_t left[8] = {}, corner[8] = {};
    for (int64_t i = 0; i < length; i += size) {
        for (int64_t k = 0; k < size; k++) {
            row[i + k] = left[k] = line[i + k] + predict(left[k], above[i + k], corner[k]);
            corner[k] = above[i + k];
        }
    }
}

inline void unfilter(Filtered image) {
    const int64_t length = image.width * image.pixel_bytes;
    const std::vector<uint8_t> zeros(length);
    for (int64_t y = 0; y < image.height; y++) {
        const uint8_t* line = image.lines + y * (length + 1) + 1;
        uint8_t* row = image.pixels + y * length;
        const uint8_t *above = y ? row - length : zeros.data(), filter = line[-1];
        const auto add = [&](auto predict) {
            with_pixel_bytes(image.pixel_bytes, [&](auto size) {
                add_predictions(line, above, row, length, size, predict);
            });
        };
        if (filter == NONE) std::memcpy(row, line, length);
        if (filter == SUB) add([](int left, int, int) { return left; });
        if (filter == UP) std::transform(line, line + length, above, row, std::plus<uint8_t>());
        if (filter == AVERAGE) add([](int left, int up, int) { return (left + up) / 2; });
        if (filter == PAETH) add(paeth);
    }
    for (int64_t i = 0; image.is_deep && i < image.height * length; i += 2) {
        const uint16_t value = image.pixels[i] << 8 | image.pixels[i + 1];
        std::memcpy(image.pixels + i, &value, 2);
    }
}

}  // namespace feedline
