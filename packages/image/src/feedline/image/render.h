// Taking one image through the passes of a plan, from its file or pixels into the batch.
#pragma once

#include "blend.h"
#include "colour.h"
#include "copy.h"
#include "jpeg.h"

namespace feedline {

enum Depth { UINT8, UINT16, FLOAT32 };

// `Pass` in _plan.py, for all the rows of a block.
struct Pass {
    const Axis* axes;  // for each row, down and then across
    Sampling sampling;
    const uint8_t* fill;   // the bytes of one pixel
    const float* amounts;  // for each row, or null without a jitter
    const int64_t* order;
};

// An image as it is stored. `height` and `width` are those of the upright image at full size.
struct Input {
    const uint8_t* data;
    int64_t jpeg_bytes;  // 0 if `data` holds pixels
    int64_t height, width;
    int channels, orientation, reduction;
};

// How the stored pixels lie in the upright image, for each of EXIF's orientations from 1 on.
constexpr struct {
    bool is_on_side, runs_up, runs_left;
} TURNS[] = {
    {}, {0, 0, 0}, {0, 0, 1}, {0, 1, 1}, {0, 1, 0}, {1, 0, 0}, {1, 0, 1}, {1, 1, 1}, {1, 1, 0},
};

class Renderer {
  public:
    std::vector<Pass> passes;
    int depth = UINT8, value_bytes = 1;  // Masks are only copied, so their depth is never used.
    const float *mean = nullptr, *deviation = nullptr;
    bool channels_first = false;
    int lanes = PORTABLE_LANES;

    // Return false if the file has to be left to Pillow.
    bool render(int64_t row, Input input, uint8_t* out) {
        const bool converts = mean || (channels_first && input.channels > 1);
        for (size_t number = 0, turn = 0; number < passes.size(); number++) {
            const Pass& pass = passes[number];
            const int64_t height = pass.axes[2 * row].size, width = pass.axes[2 * row + 1].size;
            const int64_t bytes = height * width * input.channels * value_bytes;
            const bool is_final = number + 1 == passes.size() && !converts;
            if (!is_final && !pass.amounts && leaves_as_it_is(pass.axes + 2 * row, input)) continue;
            uint8_t* pixels = is_final ? out : between_[turn++ % 2].reserve(bytes);
            if (!move(pass, pass.axes + 2 * row, input, pixels)) return false;
            if (pass.amounts) recolour(pass, row, pixels, height * width, input.channels);
            input = {pixels, 0, height, width, input.channels, Orientation::UPRIGHT, 1};
        }
        if (converts) convert(input, out);
        return true;
    }

  private:
    static bool leaves_as_it_is(const Axis* axes, const Input& input) {
        return !input.jpeg_bytes && input.orientation == Orientation::UPRIGHT &&
               input.reduction == 1 && axes[0].keeps(input.height) && axes[1].keeps(input.width);
    }

    // Crop, resize, pad, flip and turn.
    bool move(const Pass& pass, const Axis* axes, const Input& input, uint8_t* out) {
        const int64_t pixel_bytes = input.channels * value_bytes;
        if (leaves_as_it_is(axes, input)) {
            std::memcpy(out, input.data, input.height * input.width * pixel_bytes);
            return true;
        }
        const bool blends =
            pass.sampling.filter != NEAREST && (axes[0].resizes() || axes[1].resizes());
        const auto [is_on_side, runs_up, runs_left] = TURNS[input.orientation];
        down_.prepare(axes[0], pass.sampling, {input.height, runs_up, input.reduction}, blends);
        across_.prepare(axes[1], pass.sampling, {input.width, runs_left, input.reduction}, blends);

        const Target whole = {out, axes[1].size * pixel_bytes};
        const int64_t height = down_.inside.size(), width = across_.inside.size();
        if (height < axes[0].size || width < axes[1].size) {
            fill(whole, axes[0].size, pass.fill, pixel_bytes);
        }
        if (!height || !width) return true;

        const Taps &rows = is_on_side ? across_ : down_, &columns = is_on_side ? down_ : across_;
        const int64_t stored_width = is_on_side ? input.height : input.width;
        View from = {input.data, ((stored_width - 1) / input.reduction + 1) * pixel_bytes, 0, 0};
        if (input.jpeg_bytes && !Jpeg(input.data, input.jpeg_bytes)
                                     .read_region(rows.needed, columns.needed, input.reduction,
                                                  input.channels, region_, from)) {
            return false;
        }
        const Target inside = {whole.row(down_.inside.start) + across_.inside.start * pixel_bytes,
                               whole.row_bytes};
        Target to = inside;
        if (is_on_side) to = {on_side_.reserve(height * width * pixel_bytes), height * pixel_bytes};
        if (blends) {
            with_depth([&](auto zero) {
                using T = decltype(zero);
                blend_pixels<T>(from, rows, columns, input.channels, lines_, to, lanes);
            });
        } else {
            copy_pixels(from, rows, columns, pixel_bytes, to, lanes);
        }
        if (is_on_side) transpose(to, height, width, pixel_bytes, inside);
        return true;
    }

    static void fill(Target to, int64_t height, const uint8_t* pixel, int64_t pixel_bytes) {
        const int64_t bytes = height * to.row_bytes;
        std::memcpy(to.data, pixel, pixel_bytes);
        for (int64_t done = pixel_bytes; done < bytes; done *= 2) {
            std::memcpy(to.data + done, to.data, std::min(done, bytes - done));
        }
    }

    void recolour(const Pass& pass, int64_t row, uint8_t* pixels, int64_t count, int channels) {
        const int64_t at = row * ADJUSTMENTS;
        float* values = planes_.reserve(count * colours_of(channels));
        with_format(channels, [&](auto zero, auto constant) __attribute__((always_inline)) {
            const auto* in = reinterpret_cast<decltype(zero)*>(pixels);
            to_planes<decltype(constant)::value>(in, count, values);
        });
        vectorized(lanes, [&]() __attribute__((always_inline)) {
            jitter(values, count, colours_of(channels), pass.amounts + at, pass.order + at);
        });
        with_format(channels, [&](auto zero, auto constant) __attribute__((always_inline)) {
            auto* out = reinterpret_cast<decltype(zero)*>(pixels);
            from_planes<decltype(constant)::value>(values, count, out);
        });
    }

    void convert(const Input& image, uint8_t* out) {
        const int64_t count = image.height * image.width;
        with_format(image.channels, [&](auto zero, auto constant) __attribute__((always_inline)) {
            using T = decltype(zero);
            constexpr int CHANNELS = decltype(constant)::value;
            const T* in = reinterpret_cast<const T*>(image.data);
            if (mean) {
                float* values = reinterpret_cast<float*>(out);
                normalize<CHANNELS>(in, count, mean, deviation, channels_first, values);
            } else {
                T* values = reinterpret_cast<T*>(out);
                lay_out<CHANNELS>(in, count, true, values, [](T value, int) { return value; });
            }
        });
    }

    // Call `kernel` with a zero of the pixels' type.
    template <class Kernel>
    void with_depth(Kernel kernel) {
        if (depth == UINT8) kernel(uint8_t());
        if (depth == UINT16) kernel(uint16_t());
        if (depth == FLOAT32) kernel(float());
    }

    // Likewise, vectorized, and with the number of channels as a constant.
    template <class Kernel>
    void with_format(int channels, Kernel kernel) {
        with_depth([&](auto zero) {
            vectorized(lanes, [&]() __attribute__((always_inline)) {
                if (channels == 1) kernel(zero, Constant<1>());
                if (channels == 2) kernel(zero, Constant<2>());
                if (channels == 3) kernel(zero, Constant<3>());
                if (channels == 4) kernel(zero, Constant<4>());
            });
        });
    }

    Taps down_, across_;
    Buffer<uint8_t> region_, on_side_, between_[2];
    Buffer<float> planes_, lines_;
};

}  // namespace feedline
