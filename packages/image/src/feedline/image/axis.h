// Which pixels of the input each row or column of the output is made from.
#pragma once

#include <cmath>

#include "pixels.h"

namespace feedline {

// These are in the order of FILTERS and PADDING_MODES in _plan.py.
enum Filter { NEAREST, BILINEAR, BICUBIC, LANCZOS };
enum PaddingMode { CONSTANT, EDGE, REFLECT, SYMMETRIC };
constexpr double RADII[] = {0.5, 1, 2, 3};

// One axis of one image in one pass. `Axis` in _plan.py has the same fields, and explains them.
struct Axis {
    int64_t box_start, box_size, resized, inner_start, inner_size, first, step, size;
    bool resizes() const { return box_size != resized; }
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

inline double filter_weight(int filter, double x) {
    x = std::abs(x);
    if (filter == BILINEAR) return std::max(1 - x, 0.0);
    if (filter == BICUBIC) {  // Keys' cubic with a = -0.5
        if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
        return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
    }
    if (x == 0 || x >= 3) return x == 0;
    return 3 * std::sin(M_PI * x) * std::sin(M_PI * x / 3) / (M_PI * M_PI * x * x);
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
        count = std::min<int64_t>(std::ceil(2 * radius), box.size());
        weights.resize(starts.size() * count);
        float* weight = weights.data();
        for (int64_t& index : starts) {
            if (storage.is_mirrored) index = axis.resized - 1 - index;
            const double centre = double(start) / reduction + (index + 0.5) * scale;
            index = int64_t(std::floor(centre - radius + 0.5));
            index = std::clamp(index, box.start, box.stop - count);
            double total = 0;
            for (int64_t k = 0; k < count; k++) {
                weight[k] = filter_weight(how.filter, (index + k + 0.5 - centre) * squeeze);
                total += weight[k];
            }
            const float share = 1 / total;
            for (int64_t k = 0; k < count; k++) weight[k] *= share;
            weight += count;
        }
    }
};

}  // namespace feedline
