/* Checking and copying JSON strings. The rules of json_syntax.h hold here too. */
#pragma once

#include "json_bytes.h"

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
