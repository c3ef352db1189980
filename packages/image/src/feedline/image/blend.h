// Resizing with a filter, in which each output pixel is a weighted sum of input pixels.
//
// Rows are blended first, along their length. Several of the resulting lines are then transposed,
// so that a vector holds one column of them all, and columns can be blended a vector at a time.
#pragma once

#include <utility>

#include "axis.h"

namespace feedline {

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
        // GCC would merge two rounds into one loop, which it then fails to vectorize.
        asm volatile("" ::: "memory");
    }
}

// The number of LINES is that of the floats in a vector.
template <int LINES>
class Blender {
  public:
    template <class T>
    FEEDLINE_INLINE static void resize(View from, const Taps& rows, const Taps& columns,
                                       int channels, Buffer<float>& scratch, Target to) {
        const int64_t length = columns.needed.size() * channels, height = rows.inside.size();
        const uintptr_t memory = uintptr_t(scratch.reserve((length + 2 * LINES) * LINES));
        Floats* wide = reinterpret_cast<Floats*>((memory / sizeof(Floats) + 1) * sizeof(Floats));
        from.data += (columns.needed.start - from.left) * channels * sizeof(T);
        for (int line = 0; line < LINES; line++) {
            prefetch_line<T>(from, rows, line, {0, std::min(length, 4 * STRIP)});
        }
        Strips strips = {};
        for (int64_t top = 0; top < height; top += LINES) {
            const Span lines = {top, std::min(top + LINES, height)};
            for (int64_t left = 0; left < length; left += STRIP) {
                const Span strip = {left, std::min(left + STRIP, length)};
                read_lines<T>(from, rows, lines, strip, strips, wide);
            }
            write_lines<T>(wide, columns, channels, lines.size(), {to.row(top), to.row_bytes});
        }
    }

  private:
    using Floats = typename Vectors<LINES>::Floats;
    using Integers = typename Vectors<LINES>::Integers;
    using Words = typename Vectors<LINES>::Words;

    // Lines are made in strips of this many values, which stay in the first cache.
    static constexpr int64_t STRIP = 4096 / LINES;
    using Strips = Floats[LINES][STRIP / LINES];

    template <class T>
    FEEDLINE_INLINE static void read_lines(View from, const Taps& rows, Span lines, Span strip,
                                           Strips& strips, Floats* wide) {
        for (int64_t y = lines.start; y < lines.stop; y++) {
            prefetch_line<T>(from, rows, y + LINES, strip);
            blend_rows(reinterpret_cast<const T*>(from.row(rows.starts[y])) + strip.start,
                       from.row_bytes / int64_t(sizeof(T)), &rows.weights[y * rows.count],
                       rows.count, strip.size(), reinterpret_cast<float*>(strips[y % LINES]));
        }
        for (int64_t at = 0; at < strip.size(); at += LINES) {
            Floats tile[LINES];
            FEEDLINE_UNROLL
            for (int line = 0; line < LINES; line++) tile[line] = strips[line][at / LINES];
            transpose(tile);
            FEEDLINE_UNROLL
            for (int k = 0; k < LINES; k++) wide[strip.start + at + k] = tile[k];
        }
    }

    // The processor does not foresee reads in strips. Only the last few rows of a line are new.
    template <class T>
    FEEDLINE_INLINE static void prefetch_line(View from, const Taps& rows, int64_t y, Span strip) {
        if (y >= rows.inside.size()) return;
        const int64_t first = rows.starts[y], seen = y ? rows.starts[y - 1] + rows.count : 0;
        for (int64_t row = std::max(first, seen); row < first + rows.count; row++) {
            prefetch(from.row(row) + strip.start * sizeof(T), strip.size() * sizeof(T));
        }
    }

    template <class T>
    FEEDLINE_INLINE static void write_lines(const Floats* wide, const Taps& columns, int channels,
                                            int64_t lines, Target to) {
        constexpr int64_t TILE = sizeof(Floats) / sizeof(T);  // values of a line
        Floats narrow[4 * TILE];
        for (int64_t left = 0; left < columns.inside.size(); left += TILE) {
            const int64_t width = std::min(TILE, columns.inside.size() - left);
            const auto add = [&](auto count, auto step) __attribute__((always_inline)) {
                add_columns(wide, columns, {left, left + width}, count, step, narrow);
            };
            // The compiler unrolls the loops whose lengths are constants.
            if (channels != 3) add(columns.count, channels);
            else if (columns.count == 2) add(Constant<2>(), Constant<3>());
            else if (columns.count == 3) add(Constant<3>(), Constant<3>());
            else if (columns.count == 4) add(Constant<4>(), Constant<3>());
            else add(columns.count, Constant<3>());
            const int64_t values = width * channels;
            std::fill(narrow + values, narrow + (values + TILE - 1) / TILE * TILE, Floats{});
            for (int64_t at = 0; at < values; at += TILE) {
                write_tile<T>(narrow + at, lines, std::min(TILE, values - at) * sizeof(T),
                              {to.data + (left * channels + at) * sizeof(T), to.row_bytes});
            }
        }
    }

    template <class Count, class Channels>
    FEEDLINE_INLINE static void add_columns(const Floats* wide, const Taps& columns, Span wanted,
                                            Count count, Channels channels,
                                            Floats* __restrict out) {
        const int64_t *starts = columns.starts.data(), left = columns.needed.start;
        const float* weights = &columns.weights[wanted.start * count];
        for (int64_t x = wanted.start; x < wanted.stop; x++, weights += count) {
            const Floats* in = wide + (starts[x] - left) * channels;
            for (int64_t c = 0; c < channels; c++) {
                Floats sum = in[c] * weights[0];
                for (int64_t k = 1; k < count; k++) sum += in[k * channels + c] * weights[k];
                *out++ = sum;
            }
        }
    }

    // Integers are rounded as by `from_float`, and packed into words before they are transposed.
    template <class T>
    FEEDLINE_INLINE static void write_tile(const Floats* values, int64_t lines, size_t bytes,
                                           Target to) {
        Floats tile[LINES];
        FEEDLINE_UNROLL
        for (int word = 0; word < LINES; word++) {
            if constexpr (std::is_integral_v<T>) {
                const Integers black = {}, white = black + int32_t(WHITE<T>);
                Words packed = {};
                for (size_t bit = 0; bit < 32; bit += 8 * sizeof(T)) {
                    Integers value = __builtin_convertvector(*values++ + 0.5f, Integers);
                    value = value < black ? black : value;
                    packed |= Words(value > white ? white : value) << bit;
                }
                tile[word] = Floats(packed);
            } else {
                tile[word] = *values++;
            }
        }
        transpose(tile);
        for (int64_t line = 0; line < lines; line++) {
            __builtin_prefetch(to.row(line + LINES), 1);
            if (bytes == sizeof(Floats)) std::memcpy(to.row(line), &tile[line], sizeof(Floats));
            else std::memcpy(to.row(line), &tile[line], bytes);
        }
    }

    // Interleaving the first half of the vectors with the second, often enough, transposes them.
    FEEDLINE_INLINE static void transpose(Floats (&tile)[LINES]) {
        constexpr auto lanes = std::make_index_sequence<LINES>();
        FEEDLINE_UNROLL
        for (int round = 1; round < LINES; round *= 2) {
            Floats next[LINES];
            FEEDLINE_UNROLL
            for (int k = 0; k < LINES / 2; k++) {
                interleave<0>(tile[k], tile[k + LINES / 2], next[2 * k], lanes);
                interleave<LINES / 2>(tile[k], tile[k + LINES / 2], next[2 * k + 1], lanes);
            }
            FEEDLINE_UNROLL
            for (int k = 0; k < LINES; k++) tile[k] = next[k];
        }
    }

    template <int FIRST, size_t... LANE>
    FEEDLINE_INLINE static void interleave(const Floats& even, const Floats& odd, Floats& out,
                                           std::index_sequence<LANE...>) {
        out = FEEDLINE_SHUFFLE(Integers, even, odd, (FIRST + LANE / 2 + LANE % 2 * LINES)...);
    }
};

template <class T>
void blend_pixels(View from, const Taps& rows, const Taps& columns, int channels,
                  Buffer<float>& scratch, Target to, [[maybe_unused]] int lanes) {
    const auto with = [&](auto blender) {
        return [&]() __attribute__((always_inline)) {
            decltype(blender)::template resize<T>(from, rows, columns, channels, scratch, to);
        };
    };
#if defined(__x86_64__)
    if (lanes == AVX512_LANES) return with_avx512(with(Blender<AVX512_LANES>()));
    if (lanes == AVX2_LANES) return with_avx2(with(Blender<AVX2_LANES>()));
#endif
    with(Blender<PORTABLE_LANES>())();
}

}  // namespace feedline
