/* One number as text. A float gets the fewest digits that read back as it, laid out as by Python.
 *
 * A float is scaled by a power of ten so that its neighbours lie 0.1 to 1 away. If a whole number
 * then rounds to it, that number's digits are the shortest; if not, one more digit always is. A
 * case too close to call at this precision goes to std::to_chars.
 *
 * std::to_chars alone gives the same text, but takes nearly twice as long for a float64. That would
 * make array_to_json slower than orjson. */
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

#define FORMAT_INLINE static inline __attribute__((always_inline))

enum {
    SLACK = 48, /* how far past its number a writer may scribble */
    LOWEST_POWER = -293,
    HIGHEST_POWER = 323,
};
/* The first 128 bits of each power of ten, high word first. The including module fills them in. */
static uint64_t POWERS[HIGHEST_POWER - LOWEST_POWER + 1][2];

static const uint64_t ZEROS = 0x3030303030303030, SIXTEEN_DIGITS = 1000000000000000;
static const uint64_t EIGHT_PLACES = 100000000;

/* 0.HHHHHHHHHHHHHHHHL times 10 ** places: sixteen digits of `head`, then `last`. */
struct Digits {
    uint64_t head, last;
    int places;
};

/* One digit in each byte, the first in the lowest. */
FORMAT_INLINE uint64_t eight_digits(uint32_t number) {
    uint64_t word = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t high = (word * 10486 >> 20) & 0x0000007F0000007F;
    word = (word << 16) - high * ((100 << 16) - 1);
    high = (word * 103 >> 10) & 0x000F000F000F000F;
    return (word << 8) - high * ((10 << 8) - 1);
}

FORMAT_INLINE void store(char *out, uint64_t word) { memcpy(out, &word, 8); }

template <class Real>
static __attribute__((noinline)) Digits digits_slowly(Real size) {
    char text[32];
    const char *end = std::to_chars(text, text + 32, size, std::chars_format::scientific).ptr;
    const char *at = text;
    uint64_t all = 0;
    for (int i = 0; i < 17; i++) {
        at += *at == '.';
        all = all * 10 + (*at == 'e' ? 0 : *at++ - '0');
    }
    int exponent = 0;
    std::from_chars(at + 1 + (at[1] == '+'), end, exponent);
    return {all / 10, all % 10, exponent + 1};
}

/* The digits of mantissa * 2 ** exponent, with `head` not yet filled up to sixteen. */
FORMAT_INLINE bool digits_quickly(uint64_t mantissa, int exponent, bool is_power_of_two,
                                  Digits *digits) {
    using Wide = unsigned __int128;
    const int scale = -(exponent * 315653 >> 20) - 1;   /* 315653 / 2 ** 20 is log10(2) */
    const int shift = exponent + (scale * 1741647 >> 19); /* 1741647 / 2 ** 19 is log2(10) */
    const uint64_t *power = POWERS[scale - LOWEST_POWER], lifted = mantissa << (shift + 5);
    const Wide scaled = ((Wide)lifted * power[0] + ((Wide)lifted * power[1] >> 64)) >> 4;
    const uint64_t fraction = scaled, above = power[0] >> -shift, below = above >> is_power_of_two;
    const Wide tenths = (Wide)fraction * 10 + (1ULL << 63);
    const bool up = fraction + above < fraction, whole = up | (fraction < below);
    digits->head = (uint64_t)(scaled >> 64) + up;
    digits->last = (uint64_t)(tenths >> 64) & ((uint64_t)whole - 1);
    digits->places = 16 - scale;
    /* The fraction and the distances are less than two units too small. */
    const uint64_t margin = std::min({fraction + above + 32, fraction - below + 32,
                                      ((uint64_t)tenths + 512) >> 4});
    return (margin > 64) & (whole | !is_power_of_two);
}

/* Moves `last` into `head` if that has fewer than `full` digits, with no branch. */
FORMAT_INLINE void close_up(Digits *digits, uint64_t full) {
    const uint64_t is_short = -(uint64_t)(digits->head < full);
    digits->head += (digits->head * 9 + digits->last) & is_short;
    digits->last &= ~is_short;
    digits->places += (int)is_short;
}

/* Lays out seventeen digits: two words of `eight_digits`, and the last one. */
FORMAT_INLINE char *write_digits(char *out, uint64_t first, uint64_t second, uint64_t last,
                                 int true_places, bool with_exponent) {
    const int count = std::max({8 - (__builtin_clzll(first | 1) >> 3),
                                (16 - (__builtin_clzll(second | 1) >> 3)) & -(second != 0),
                                17 & -(last != 0)});
    const int places = with_exponent ? 1 : true_places;
    const int point = std::max(places, 1), zeros = point - places;
    /* All digits go where those after the point belong. The ones before it are then put right. */
    store(out + zeros + 1, first | ZEROS);
    store(out + zeros + 9, second | ZEROS);
    out[zeros + 17] = '0' + last;
    if (point < 8) {
        const uint64_t word = first << 8 * zeros | ZEROS, before = (1ULL << 8 * point) - 1;
        store(out, (word & before) | (word & ~before) << 8);
    } else {
        memmove(out, out + 1, point);
    }
    out[point] = '.';
    if (!with_exponent) return out + std::max(zeros + count, point + 1) + 1;

    out += count + (count > 1);
    const int exponent = std::abs(true_places - 1), length = 2 + (exponent > 99);
    out[0] = 'e';
    out[1] = true_places > 0 ? '+' : '-';
    store(out + 2, (eight_digits(exponent) | ZEROS) >> (64 - 8 * length));
    return out + 2 + length;
}

FORMAT_INLINE char *write_zero(char *out) {
    memcpy(out, "0.0", 4);
    return out + 3;
}

/* `value` is finite. */
FORMAT_INLINE char *write_double(char *out, double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    *out = '-';
    out += bits >> 63;
    if (!(bits << 1)) return write_zero(out);
    const uint64_t stored = bits & ((1ULL << 52) - 1);
    const int exponent = bits >> 52 & 0x7FF;
    Digits digits;
    if (exponent && digits_quickly(stored | 1ULL << 52, exponent - 1075, !stored, &digits)) {
        close_up(&digits, SIXTEEN_DIGITS);
    } else {
        digits = digits_slowly(std::fabs(value));
    }
    const uint64_t first = eight_digits(digits.head / EIGHT_PLACES);
    const uint64_t second = eight_digits(digits.head % EIGHT_PLACES);
    const bool with_exponent = (unsigned)(digits.places + 3) > 16 + 3;
    return write_digits(out, first, second, digits.last, digits.places, with_exponent);
}

/* `value` is finite. As NumPy writes it: with an exponent if it has more than `most_places`. */
FORMAT_INLINE char *write_float(char *out, float value, int most_places) {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    *out = '-';
    out += bits >> 31;
    if (!(bits << 1)) return write_zero(out);
    const uint32_t stored = bits & ((1 << 23) - 1);
    const int exponent = bits >> 23 & 0xFF;
    Digits digits; /* A float has at most nine, so the head is kept to eight. */
    if (exponent && digits_quickly(stored | 1 << 23, exponent - 150, !stored, &digits)) {
        digits.places -= 8;
        close_up(&digits, EIGHT_PLACES / 10);
        close_up(&digits, EIGHT_PLACES / 10);
    } else {
        digits = digits_slowly(std::fabs(value));
        digits.last = digits.head / (EIGHT_PLACES / 10) % 10;
        digits.head /= EIGHT_PLACES;
    }
    const bool with_exponent = std::fabs((double)value) < 1e-4 || digits.places > most_places;
    const uint64_t first = eight_digits(digits.head);
    return write_digits(out, first, digits.last, 0, digits.places, with_exponent);
}

FORMAT_INLINE char *write_short_integer(char *out, uint32_t value) {
    const uint64_t word = eight_digits(value);
    const int zeros = __builtin_ctzll(word | 1ULL << 56) >> 3;
    store(out, (word | ZEROS) >> 8 * zeros);
    return out + 8 - zeros;
}

/* Most measured values have a few decimals. Returns null for any other, and for NaN and infinity.
 * No two decimals of up to 15 digits give the same double, so one that does is the shortest. */
FORMAT_INLINE char *write_short_decimal(char *out, double value) {
    const double size = std::fabs(value);
    if (!(size < EIGHT_PLACES && (size >= 1e-4 || size == 0))) return nullptr;
    const int64_t millionths = size * 1e6 + 0.5, whole = size;
    if (millionths / 1e6 != size) return nullptr;
    *out = '-';
    out = write_short_integer(out + std::signbit(value), whole);
    const uint64_t decimals = eight_digits(millionths - whole * 1000000) >> 8;
    store(out, (decimals | ZEROS) ^ ('0' ^ '.'));
    return out + 8 - (__builtin_clzll(decimals | 1 << 8) >> 3);
}

static inline char *write_long_integer(char *out, uint64_t value) {
    const uint64_t head = value / EIGHT_PLACES;
    out = head < EIGHT_PLACES ? write_short_integer(out, head) : write_long_integer(out, head);
    store(out, eight_digits(value % EIGHT_PLACES) | ZEROS);
    return out + 8;
}

/* With `negative`, `value` holds the bits of a signed number. */
FORMAT_INLINE char *write_integer(char *out, uint64_t value, bool negative) {
    *out = '-';
    out += negative;
    value = (value ^ -(uint64_t)negative) + negative;
    return value < EIGHT_PLACES ? write_short_integer(out, value) : write_long_integer(out, value);
}
