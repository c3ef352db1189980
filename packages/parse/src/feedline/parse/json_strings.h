/* Checking and copying JSON strings. The rules of json_syntax.h hold here too. */
#pragma once

#include "json_bytes.h"

JSON_INLINE uint64_t special_bytes(Text at) {
    return json_mask<2>(at, [](JsonBytes bytes) {
        return (bytes == '"') | (bytes == '\\') | (bytes < ' ');
    });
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

/* Passes the escape \uXXXX, or the two of a surrogate pair. A bad one gives a negative code. */
JSON_INLINE int32_t read_code(Text &at) {
    const int32_t code = read_hex(at + 2);
    at += 6;
    if (!is_surrogate(code) || code >= 0xDC00 || at[0] != '\\' || at[1] != 'u') return code;
    const int32_t low = read_hex(at + 2);
    if (low < 0xDC00 || low >= 0xE000) return code;
    at += 6;
    return 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
}

/* Goes from one escape to the next, to the end of a string. */
JSON_INLINE Text walk_string(Text at, uint16_t &kind) {
    while (true) {
        uint64_t found;
        while (!(found = special_bytes(at))) at += 32;
        at += __builtin_ctzll(found);
        if (*at != '\\') return *at == '"' ? at + 1 : nullptr;
        if (JSON_TABLES.escaped[at[1]]) {
            at += 2;
            continue;
        }
        const int32_t code = at[1] == 'u' ? read_code(at) : -1;
        if (code < 0) return nullptr;
        if (is_surrogate(code)) kind |= JSON_SURROGATE;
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
                return walk_string(letter - 1, kind);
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

/* Copies what lies between the quotes of a checked string, and returns the end of the copy.
 * `out` needs PADDING too. One mask has the escapes of 64 bytes, so none waits for the last. */
JSON_INLINE uint8_t *copy_string(Text at, Text end, uint8_t *out) {
    while (at < end) {
        const Text first = at;
        const int size = end - first < 64 ? end - first : 64;
        uint64_t slashes = json_mask<4>(first, [](JsonBytes bytes) { return bytes == '\\'; });
        for (slashes &= ~0ULL >> (64 - size); slashes;) {
            const int place = __builtin_ctzll(slashes);
            memcpy(out, at, 64);
            out += first + place - at;
            at = first + place;
            if (at[1] == 'u') {
                while (at[0] == '\\' && at[1] == 'u') put_utf8(read_code(at), out);
                slashes = at - first < 64 ? slashes & ~0ULL << (at - first) : 0;
            } else {
                *out++ = JSON_TABLES.escaped[at[1]];
                at += 2;
                slashes &= ~(3ULL << place);
            }
        }
        if (at < first + size) {
            memcpy(out, at, 64);
            out += first + size - at;
            at = first + size;
        }
    }
    return out;
}
