// What the kernels share: a view of pixels, and the conversion of their values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <type_traits>
#include <vector>

#include "vectors.h"

namespace feedline {

template <int64_t VALUE>
using Constant = std::integral_constant<int64_t, VALUE>;

// Call `kernel` with the size of a pixel, as a constant where it is a usual one.
template <class Kernel>
void with_pixel_bytes(int64_t bytes, Kernel kernel) {
    if (bytes == 1) return kernel(Constant<1>());
    if (bytes == 3) return kernel(Constant<3>());
    if (bytes == 4) return kernel(Constant<4>());
    kernel(bytes);
}

// The rows or columns from `start` up to `stop`.
struct Span {
    int64_t start, stop;
    int64_t size() const { return stop - start; }
};

// A part of an image, whose first pixel is in row `top` and column `left` of the whole.
struct View {
    const uint8_t* data;
    int64_t row_bytes, top, left;
    const uint8_t* row(int64_t y) const { return data + (y - top) * row_bytes; }
};

// Where pixels are written.
struct Target {
    uint8_t* data;
    int64_t row_bytes;
    uint8_t* row(int64_t y) const { return data + y * row_bytes; }
};

// Memory that is reused from image to image, and never cleared.
template <class T>
class Buffer {
  public:
    T* reserve(int64_t count) {
        if (count > capacity_) {
            data_.reset();
            data_.reset(new T[count]);
            capacity_ = count;
        }
        return data_.get();
    }

  private:
    std::unique_ptr<T[]> data_;
    int64_t capacity_ = 0;
};

template <class T>
constexpr float WHITE = std::is_integral_v<T> ? float(std::numeric_limits<T>::max()) : 1.0f;

// Integers are rounded and clamped.
template <class T>
FEEDLINE_INLINE T from_float(float value) {
    if constexpr (std::is_integral_v<T>) {
        return T(std::min(std::max(int32_t(value + 0.5f), 0), int32_t(WHITE<T>)));
    } else {
        return value;
    }
}

}  // namespace feedline
