/* One text as a CSV cell or a JSON string. A writer may scribble 16 bytes past its end. */
#pragma once

#include <algorithm>

#include "json_bytes.h"

/* Copies bytes until one passes a test on vectors, and returns how many came before it. */
template <class Test>
JSON_INLINE size_t copy_until(char *out, const char *text, size_t size, const char *readable_end,
                              Test test) {
    for (size_t done = 0; done < size; done += 16) {
        uint8_t bytes[16] = {};
        if (readable_end - (text + done) >= 16) {
            memcpy(bytes, text + done, 16);
        } else {
            memcpy(bytes, text + done, size - done);
        }
        memcpy(out + done, bytes, 16);
        const size_t place = done + __builtin_ctzll(json_mask<1>(bytes, test) | 1ULL << 63);
        if (place < std::min(done + 16, size)) return place;
    }
    return size;
}

/* Every usual delimiter is quoted, so that no reader can mistake the dialect. So are spaces at the
 * ends, and a byte order mark, which readers drop. */
JSON_INLINE char *write_csv_text(char *out, const char *text, size_t size,
                                 const char *readable_end) {
    const auto is_special = [](JsonBytes b) {
        return (b == '"') | (b == ',') | (b == ';') | (b == '|') | (b == '\t') | (b == '\r') |
               (b == '\n') | (b == 0x1A);
    };
    if (size && text[0] != ' ' && text[size - 1] != ' ' &&
        !(size >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3)) &&
        copy_until(out, text, size, readable_end, is_special) == size) {
        return out + size;
    }
    *out++ = '"';
    while (true) {
        const size_t plain =
            copy_until(out, text, size, readable_end, [](JsonBytes b) { return b == '"'; });
        out += plain;
        *out++ = '"';
        if (plain == size) return out;
        *out++ = '"';
        text += plain + 1, size -= plain + 1;
    }
}

/* As Python's json.dumps writes it with ensure_ascii=False. */
JSON_INLINE char *write_json_text(char *out, const char *text, size_t size,
                                  const char *readable_end) {
    const auto is_special = [](JsonBytes b) { return (b == '"') | (b == '\\') | (b < ' '); };
    *out++ = '"';
    while (true) {
        const size_t plain = copy_until(out, text, size, readable_end, is_special);
        out += plain;
        if (plain == size) break;
        const uint8_t byte = text[plain];
        const char letter = byte < ' ' ? "uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"[byte] : byte;
        const char escape[] = {'\\', letter, '0', '0', char('0' + (byte >> 4)),
                               "0123456789abcdef"[byte & 15]};
        memcpy(out, escape, 6);
        out += letter == 'u' ? 6 : 2;
        text += plain + 1, size -= plain + 1;
    }
    *out = '"';
    return out + 1;
}
