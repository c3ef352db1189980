// Which pixels of the input each row or column of the output is made from.
#pragma once

#include <array>
#include <cmath>
#include <utility>

#include "pixels.h"

namespace feedline {

// These are in the order of FILTERS and PADDING_MODES in _plan.py.
enum Filter { NEAREST, BILINEAR, BICUBIC, LANCZOS, BOX, HAMMING };
enum PaddingMode { CONSTANT, EDGE, REFLECT, SYMMETRIC };
constexpr double RADII[] = {0.5, 1, 2, 3, 0.5, 1};

// One axis of one image in one pass. `Axis` in _plan.py has the same fields, and explains them.
struct Axis {
    int64_t box_start, box_size, resized, inner_start, inner_size, first, step, size;
    bool resizes() const { return box_size != resized; }
    bool keeps(int64_t length) const {
        return box_size == length && resized == length && inner_size == length && size == length &&
               box_start == 0 && inner_start == 0 && first == 0 && step == 1;
    }
};

struct Sampling {
    int filter, padding_mode;
    bool antialias;
};

// How the stored pixels lie along an axis of the upright image, which is `length` long.
struct Storage {
    int64_t length;
    bool is_mirrored;
    int reduction;
};

// Return the index that stands in for `index` in a line of `size` pixels, or -1 for the fill.
inline int64_t padded_index(int64_t index, int64_t size, int mode) {
    if (index >= 0 && index < size) return index;
    if (mode == CONSTANT) return -1;
    if (mode == EDGE || size == 1) return index < 0 ? 0 : size - 1;
    const int64_t period = mode == REFLECT ? 2 * size - 2 : 2 * size;
    index = (index % period + period) % period;
    return index < size ? index : period - index - (mode == SYMMETRIC);
}

inline double sinc(double x) { return x == 0 ? 1 : std::sin(M_PI * x) / (M_PI * x); }

inline double filter_weight(const Sampling& how, double x) {
    x = std::abs(x);
    if (x > RADII[how.filter] + 1e-6) return 0;  // Rounding must not leave a box empty.
    if (how.filter == BILINEAR) return std::max(1 - x, 0.0);
    if (how.filter == BICUBIC) {
        // Keys' cubic, as Pillow has it; or without antialiasing, as PyTorch and OpenCV do.
        const double a = how.antialias ? -0.5 : -0.75;
        return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (x - 1) * (x - 2) * (x - 2);
    }
    if (how.filter == LANCZOS) return sinc(x) * sinc(x / 3);
    if (how.filter == HAMMING) return sinc(x) * (0.54 + 0.46 * std::cos(M_PI * x));
    return 1;
}

// Output pixel i is the sum of `count` stored pixels from starts[i] on, each times its weight.
// With no weights, it is a copy of the pixel at starts[i].
struct Taps {
    std::vector<int64_t> starts;
    std::vector<float> weights;
    int64_t count;
    Span inside;  // The output pixels that are not constant padding. Only they have taps.
    Span needed;  // The stored pixels that are read.

    void prepare(const Axis& axis, const Sampling& how, const Storage& storage, bool blends) {
        // Images of one size, with no random crop, all have the same taps.
        const Request request = {
            axis.box_start, axis.box_size, axis.resized, axis.inner_start, axis.inner_size,
            axis.first, axis.step, axis.size, how.filter, how.padding_mode, how.antialias,
            storage.length, storage.is_mirrored, storage.reduction, blends,
        };
        if (std::exchange(request_, request) == request) return;
        find_resized_pixels(axis, how.padding_mode);
        if (starts.empty()) return;
        if (blends) {
            weigh(axis, how, storage);
        } else {
            pick_nearest(axis, storage);
        }
        const auto [lowest, highest] = std::minmax_element(starts.begin(), starts.end());
        needed = {*lowest, *highest + count};
    }

  private:
    using Request = std::array<int64_t, 15>;
    Request request_ = {};

    void find_resized_pixels(const Axis& axis, int mode) {
        starts.resize(axis.size);
        int64_t found = 0, stop = 0;
        for (int64_t i = 0; i < axis.size; i++) {
            const int64_t wanted = axis.first + axis.step * i - axis.inner_start;
            const int64_t index = padded_index(wanted, axis.inner_size, mode);
            if (index < 0) continue;
            starts[found++] = axis.inner_start + index;
            stop = i + 1;
        }
        starts.resize(found);
        inside = {stop - found, stop};
    }

    void pick_nearest(const Axis& axis, const Storage& storage) {
        count = 1;
        for (int64_t& index : starts) {
            if (axis.resizes()) {
                index = int64_t(double(2 * index + 1) * axis.box_size / (2 * axis.resized));
                index = std::min(index, axis.box_size - 1);
            }
            index += axis.box_start;
            if (storage.is_mirrored) index = storage.length - 1 - index;
        }
    }

    void weigh(const Axis& axis, const Sampling& how, const Storage& storage) {
        const int64_t end = axis.box_start + axis.box_size, reduction = storage.reduction;
        const int64_t start = storage.is_mirrored ? storage.length - end : axis.box_start;
        const Span box = {start / reduction, (start + axis.box_size + reduction - 1) / reduction};
        const double scale = double(axis.box_size) / axis.resized / reduction;
        // To antialias, the filter is stretched over all the pixels that one output pixel covers.
        const double stretch = how.antialias ? std::max(scale, 1.0) : 1.0;
        const double radius = stretch * RADII[how.filter], squeeze = 1 / stretch;
        const int64_t reach = std::ceil(2 * radius);
        count = std::min(reach, box.size());
        weights.assign(starts.size() * count, 0);
        float* weight = weights.data();
        for (int64_t& index : starts) {
            if (storage.is_mirrored) index = axis.resized - 1 - index;
            const double centre = double(start) / reduction + (index + 0.5) * scale;
            const int64_t first = std::floor(centre - radius + 0.5);
            index = std::clamp(first, box.start, box.stop - count);
            double total = 0;
            for (int64_t tap = first; tap < first + reach; tap++) {
                // Beyond the edge, Pillow cuts a filter off, and PyTorch repeats the last pixel.
                const int64_t pixel = std::clamp(tap, box.start, box.stop - 1);
                if (pixel != tap && how.antialias) continue;
                const double value = filter_weight(how, (tap + 0.5 - centre) * squeeze);
                weight[pixel - index] += value;
                total += value;
            }
            const float share = 1 / total;
            for (int64_t k = 0; k < count; k++) weight[k] *= share;
            weight += count;
        }
    }
};

}  // namespace feedline
