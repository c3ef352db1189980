/* The grammar of JSON, as Python's json module reads it: with NaN and the infinities.
 *
 * A function takes the start of something and returns its end, or null if it is not well formed.
 * The text must end in a line end, which nothing here passes, and PADDING readable bytes. */
#pragma once

#include "json_bytes.h"
#include "json_strings.h"

enum { JSON_MOST_DEPTH = 256, JSON_MOST_DIGITS = 4300 /* Python's limit for an integer */ };

JSON_INLINE Text skip_digits(Text at) {
    for (;; at += 16) {
        const uint64_t others = json_mask<1>(at, [](JsonBytes bytes) { return bytes - '0' > 9; });
        if (others) return at + __builtin_ctzll(others);
    }
}

JSON_INLINE Text skip_word(Text at, const char *word) {
    return memcmp(at, word, strlen(word)) ? nullptr : at + strlen(word);
}

static Text skip_any_number(Text at, uint16_t &kind) {
    const Text first = at + (*at == '-');
    at = first + 1;
    if ((uint8_t)(*first - '0') > 9) {
        kind = JSON_REAL;
        return skip_word(first, "Infinity");
    }
    if (*at != '.' && *first != '0') at = skip_digits(at);
    if (*at != '.' && (*at | 0x20) != 'e') {
        kind = at - first < 16 ? JSON_INTEGER : JSON_INTEGER | JSON_LONG;
        return at - first > JSON_MOST_DIGITS ? nullptr : at;
    }
    kind = JSON_REAL;
    if (*at == '.') {
        const Text fraction = at + 1;
        if ((at = skip_digits(fraction)) == fraction) return nullptr;
    }
    if ((*at | 0x20) != 'e') return at;
    const Text exponent = at + 1 + (at[1] == '+' || at[1] == '-');
    return (at = skip_digits(exponent)) == exponent ? nullptr : at;
}

/* A plain decimal's end is found at once, so that the next value need not wait for its check. */
JSON_INLINE Text skip_number(Text at, uint16_t &kind) {
    const auto is_digit = [](JsonBytes bytes) { return bytes - '0' <= 9; };
    const auto is_other = [](JsonBytes bytes) { return bytes - '-' > '9' - '-'; };
    const int size = __builtin_ctzll(json_mask<2>(at, is_other) | 1ULL << 32), sign = *at == '-';
    const uint64_t inside = (1ULL << size) - 1, digits = json_mask<2>(at, is_digit) & inside;
    const uint64_t point = (inside ^ digits) & ~(uint64_t)sign, first = digits >> sign;
    const bool has_digits_at_both_ends = first & digits >> (size - 1) & 1;
    const bool has_leading_zero = (at[sign] == '0') & first >> 1;
    const bool is_real = !(point & (point - 1)) & (at[__builtin_ctzll(point | 1ULL << 32)] == '.');
    const bool is_plain = (size < 32) & ((at[size] | 0x20) != 'e') & (point ? is_real : size < 16);
    if (has_digits_at_both_ends & !has_leading_zero & is_plain) {
        kind = point ? JSON_REAL : JSON_INTEGER;
        return at + size;
    }
    return skip_any_number(at, kind);
}

static Text skip_container(Text at, uint16_t &kind, int depth);

JSON_INLINE Text skip_value(Text at, uint16_t &kind, int depth) {
    if ((uint8_t)(*at - '-') <= '9' - '-') return skip_number(at, kind);
    switch (*at) {
        case '"': kind = JSON_STRING; return skip_string(at + 1, kind);
        case '[':
        case '{': return skip_container(at, kind, depth + 1);
        case 't': kind = JSON_TRUE; return skip_word(at, "true");
        case 'f': kind = JSON_FALSE; return skip_word(at, "false");
        case 'n': kind = JSON_NULL; return skip_word(at, "null");
        case 'N': kind = JSON_REAL; return skip_word(at, "NaN");
        default: kind = JSON_REAL; return skip_word(at, "Infinity");
    }
}

/* From the end of a key to the start of its value. */
JSON_INLINE Text skip_colon(Text at) {
    at = skip_spaces(at);
    return *at == ':' ? skip_spaces(at + 1) : nullptr;
}

static Text skip_container(Text at, uint16_t &kind, int depth) {
    const bool is_object = *at == '{';
    const uint8_t closing = is_object ? '}' : ']';
    uint16_t within = 0, own;
    if (depth > JSON_MOST_DEPTH) return nullptr;
    at = skip_spaces(at + 1);
    for (bool has_more = *at != closing; has_more;) {
        if (is_object) {
            if (*at != '"' || !(at = skip_string(at + 1, within))) return nullptr;
            if (!(at = skip_colon(at))) return nullptr;
        }
        if (!(at = skip_value(at, own, depth))) return nullptr;
        within |= own;
        at = skip_spaces(at);
        if ((has_more = *at == ',')) at = skip_spaces(at + 1);
    }
    kind = (is_object ? JSON_OBJECT : JSON_ARRAY) | (within & JSON_SURROGATE);
    return *at == closing ? at + 1 : nullptr;
}
