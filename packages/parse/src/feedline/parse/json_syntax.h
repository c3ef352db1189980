/* The grammar of JSON, as Python's json module reads it: with NaN and the infinities.
 *
 * A function takes the start of something and returns its end, or null if it is not well formed.
 * The text must end in a line end, which nothing here passes, and PADDING readable bytes. */
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__SSE2__) /* Every x86-64 processor has it, and every ARM64 one has NEON. */
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define JSON_INLINE static inline __attribute__((always_inline))

/* One bit each, so that the kinds of many values can be told at once. */
enum JsonKind : uint16_t {
    JSON_ABSENT = 1,
    JSON_NULL = 2,
    JSON_FALSE = 4,
    JSON_TRUE = 8,
    JSON_INTEGER = 16,
    JSON_REAL = 32,
    JSON_STRING = 64,
    JSON_ARRAY = 128,
    JSON_OBJECT = 256,
    JSON_LONG = 512,       /* an integer of 16 digits or more, which a double may not hold */
    JSON_SURROGATE = 1024, /* somewhere in the value is half of a surrogate pair */
};

enum { JSON_MOST_DEPTH = 256, JSON_MOST_DIGITS = 4300 /* Python's limit for an integer */ };

typedef const uint8_t *Text;

JSON_INLINE uint64_t json_word(Text at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

JSON_INLINE Text skip_spaces(Text at) {
    while (*at <= ' ' && (*at == ' ' || *at == '\t' || *at == '\r')) at++;
    return at;
}

typedef uint8_t JsonBytes __attribute__((vector_size(16)));

/* A bit for each of the next 16 * VECTORS bytes, which is set if it passes a test on vectors. */
template <int VECTORS, class Test> JSON_INLINE uint64_t json_mask(Text at, Test test) {
    uint64_t mask = 0;
    for (int i = 0; i < VECTORS; i++) {
        JsonBytes bytes;
        memcpy(&bytes, at + 16 * i, 16);
        const JsonBytes flags = (JsonBytes)test(bytes);
#if defined(__SSE2__)
        const uint64_t bits = _mm_movemask_epi8((__m128i)flags);
#elif defined(__aarch64__)
        const JsonBytes weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
        const uint8x16_t own = (uint8x16_t)(flags & weights);
        const uint64_t bits = vaddv_u8(vget_low_u8(own)) | vaddv_u8(vget_high_u8(own)) << 8;
#else
        uint64_t bits = 0;
        for (int byte = 0; byte < 16; byte++) bits |= (flags[byte] & 1) << byte;
#endif
        mask |= bits << 16 * i;
    }
    return mask;
}

JSON_INLINE Text skip_digits(Text at) {
    for (;; at += 16) {
        const uint64_t others = json_mask<1>(at, [](JsonBytes bytes) { return bytes - '0' > 9; });
        if (others) return at + __builtin_ctzll(others);
    }
}

JSON_INLINE uint64_t special_bytes(Text at) {
    return json_mask<2>(at, [](JsonBytes bytes) {
        return (bytes == '"') | (bytes == '\\') | (bytes < ' ');
    });
}

/* The next quote, backslash or control character. With COPIES, the bytes before it go to `out`. */
template <bool COPIES> JSON_INLINE Text find_special(Text at, uint8_t *&out) {
    for (;; at += 32) {
        const uint64_t found = special_bytes(at);
        if (COPIES) memcpy(out, at, 32);
        if (found) {
            if (COPIES) out += __builtin_ctzll(found);
            return at + __builtin_ctzll(found);
        }
        if (COPIES) out += 32;
    }
}

struct JsonTables {
    int8_t hex[256];
    uint8_t escaped[256]; /* what a backslash and one letter stand for, or 0 */

    constexpr JsonTables() : hex(), escaped() {
        for (int byte = 0; byte < 256; byte++) hex[byte] = -1;
        for (int digit = 0; digit < 16; digit++) {
            hex[(int)"0123456789abcdef"[digit]] = hex[(int)"0123456789ABCDEF"[digit]] = digit;
        }
        for (int i = 0; i < 8; i++) escaped[(int)"\"\\/bfnrt"[i]] = "\"\\/\b\f\n\r\t"[i];
    }
};
static constexpr JsonTables JSON_TABLES;

/* Negative unless four hexadecimal digits follow. */
JSON_INLINE int32_t read_hex(Text at) {
    const int8_t *hex = JSON_TABLES.hex;
    return hex[at[0]] * 4096 | hex[at[1]] * 256 | hex[at[2]] * 16 | hex[at[3]];
}

JSON_INLINE bool is_surrogate(int32_t code) { return code >> 11 == 0xD800 >> 11; }

JSON_INLINE void put_utf8(uint32_t code, uint8_t *&out) {
    const int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = following ? (0xFF80 >> following | code >> 6 * following) : code;
    for (int i = following - 1; i >= 0; i--) *out++ = 0x80 | (code >> 6 * i & 0x3F);
}

/* From after the opening quote. With COPIES the text goes to `out`, which needs PADDING too. */
template <bool COPIES> JSON_INLINE Text walk_string(Text at, uint16_t &kind, uint8_t *&out) {
    while (true) {
        at = find_special<COPIES>(at, out);
        if (*at != '\\') return *at == '"' ? at + 1 : nullptr;
        if (const uint8_t byte = JSON_TABLES.escaped[at[1]]) {
            if (COPIES) *out++ = byte;
            at += 2;
            continue;
        }
        int32_t code = read_hex(at + 2);
        if (at[1] != 'u' || code < 0) return nullptr;
        at += 6;
        if (is_surrogate(code)) {
            const int32_t low = at[0] == '\\' && at[1] == 'u' ? read_hex(at + 2) : 0;
            if (code < 0xDC00 && low >= 0xDC00 && low < 0xE000) {
                code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
                at += 6;
            } else {
                kind |= JSON_SURROGATE;
            }
        }
        if (COPIES) put_utf8(code, out);
    }
}

/* Takes 64 bytes at a time, and stops for no escape but the rarer ones. */
static Text skip_long_string(Text at, uint16_t &kind) {
    const uint64_t odd_places = 0xAAAAAAAAAAAAAAAA;
    while (true) {
        const uint64_t quotes = json_mask<4>(at, [](JsonBytes bytes) { return bytes == '"'; });
        const uint64_t slashes = json_mask<4>(at, [](JsonBytes bytes) { return bytes == '\\'; });
        const uint64_t controls = json_mask<4>(at, [](JsonBytes bytes) { return bytes < ' '; });
        const uint64_t feeds = json_mask<4>(at, [](JsonBytes bytes) { return bytes == 'n'; });
        /* The borrow runs through each run of backslashes, and so tells odd from even ones. */
        const uint64_t parities = (((slashes << 1) | odd_places) - slashes) ^ odd_places;
        const uint64_t escaped = parities ^ slashes, ends = (quotes & ~escaped) | controls;
        uint64_t rare = escaped & ~(quotes | slashes | feeds) & (ends - 1) & ~ends;
        for (; rare; rare &= rare - 1) {
            const Text letter = at + __builtin_ctzll(rare);
            const int32_t code = read_hex(letter + 1);
            if (*letter == 'u' ? code < 0 || is_surrogate(code) : !JSON_TABLES.escaped[*letter]) {
                uint8_t *nowhere = nullptr;
                return walk_string<false>(letter - 1, kind, nowhere);
            }
        }
        if (ends) {
            at += __builtin_ctzll(ends);
            return *at == '"' ? at + 1 : nullptr;
        }
        const bool ends_in_an_escape = (parities & slashes) >> 63;
        at += ends_in_an_escape ? 63 : 64;
    }
}

JSON_INLINE Text skip_string(Text at, uint16_t &kind) {
    const Text end = at + __builtin_ctzll(special_bytes(at) | 1ULL << 32);
    return *end == '"' ? end + 1 : skip_long_string(end, kind);
}

JSON_INLINE Text copy_string(Text at, uint16_t &kind, uint8_t *&out) {
    return walk_string<true>(at, kind, out);
}

JSON_INLINE Text skip_word(Text at, const char *word) {
    return memcmp(at, word, strlen(word)) ? nullptr : at + strlen(word);
}

JSON_INLINE Text skip_number(Text at, uint16_t &kind) {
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
