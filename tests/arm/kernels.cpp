/* Every set of kernels that this processor runs, against plain loops and the C library.
 * It needs no Python, so it can be cross-compiled and run under an emulator. */

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <regex>
#include <string>
#include <vector>

/* No emulated processor lacks the instructions for CRC-32C, so the test hides them. */
#include <sys/auxv.h>
[[maybe_unused]] static unsigned long hidden_capabilities;
#define getauxval(type) (getauxval(type) & ~hidden_capabilities)

#include "crc32c.h"
#include "feistel.h"
#include "json_syntax.h"
#include "simd.h"

#define CHECK(condition, input)                                                     \
    if (!(condition)) {                                                             \
        printf("line %d: %s fails on '%s'\n", __LINE__, #condition, (input).c_str()); \
        exit(1);                                                                    \
    }

using std::string;
using std::vector;

static std::mt19937_64 draw;

static string random_text(const string &alphabet, size_t size) {
    string text;
    while (size--) text += alphabet[draw() % alphabet.size()];
    return text;
}

static const uint8_t *bytes(const string &text) { return (const uint8_t *)text.data(); }

static void check_masks(const Kernels &kernels) {
    const uint8_t delimiter = ",;\t|"[draw() % 4];
    const size_t blocks = 1 + draw() % 20;
    const string alphabet = string(",;\t|\r\n\xAC\x8A\xA2\xFF\"", 10 + draw() % 2);
    const string text = random_text(alphabet + string(draw() % (draw() % 2 ? 200 : 2000), 'a'), 64 * blocks);
    uint64_t separators[20], line_ends[20], quotes[20];
    const bool quoted =
        kernels.classify(bytes(text), blocks, delimiter, {separators, line_ends, quotes});
    CHECK(quoted == (text.find('"') != string::npos), text);
    vector<uint32_t> expected;
    for (size_t i = 0; i < text.size(); i++) {
        const bool ends_line = text[i] == '\r' || text[i] == '\n';
        if (ends_line || text[i] == delimiter) expected.push_back(i);
        CHECK((line_ends[i / 64] >> i % 64 & 1) == ends_line, text);
        CHECK((quotes[i / 64] >> i % 64 & 1) == (text[i] == '"'), text);
    }
    for (auto positions : {kernels.many_positions, kernels.few_positions}) {
        vector<uint32_t> found(text.size() + PADDING);
        found.resize(positions(separators, blocks, found.data()));
        CHECK(found == expected, text);
    }
}

static bool decodes(const string &text) {
    for (size_t i = 0; i < text.size();) {
        const int ones = __builtin_clz(~((uint32_t)bytes(text)[i] << 24));
        uint32_t point = bytes(text)[i++] & 0x7F >> ones;
        if (ones == 1 || ones > 4) return false;
        for (int k = 1; k < ones; k++) {
            if (bytes(text)[i] >> 6 != 2) return false;
            point = point << 6 | (bytes(text)[i++] & 0x3F);
        }
        const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
        if (point < least[ones] || point > 0x10FFFF || point >> 11 == 0xD800 >> 11) return false;
    }
    return true;
}

static void check_utf8(const Kernels &kernels) {
    const string edges = "a\x80\x8F\x90\x9F\xA0\xBF\xC0\xC1\xC2\xDF\xE0\xED\xEF\xF0\xF4\xF5\xFF";
    const string text = string(3 + draw() % 40, 'a') + random_text(edges, draw() % 5) + "é€😀" +
                        string(1 + draw() % 40, 'a');
    CHECK(kernels.is_utf8(bytes(text) + 3, text.size() - 3) == decodes(text), text);
}

static string random_cell(char mark) {
    string cell = random_text(draw() % 8 ? "00123456789" : "09999", draw() % 19);
    if (draw() % 2) cell.insert(draw() % (cell.size() + 1), 1, mark);
    if (draw() % 3 == 0) cell.insert(0, "-");
    if (draw() % 6 == 0) cell.insert(draw() % (cell.size() + 1), random_text(".,-+e /:\xB0\xAE", 1));
    return cell;
}

/* The Shape that kernels.h promises, for a cell whose mark is a point. */
static uint8_t shape_of(const string &cell) {
    if (cell.empty()) return SHAPE_EMPTY;
    string digits = cell.substr(cell[0] == '-');
    const size_t point = digits.find('.'), whole = std::min(point, digits.size());
    if (point != string::npos) digits.erase(point, 1);
    if (digits.empty() || digits.size() > 15 || cell.size() > 16 ||
        digits.find_first_not_of("0123456789") != string::npos) {
        return SHAPE_OTHER;
    }
    return (point == string::npos ? 0 : SHAPE_MARK | (digits.size() - point)) |
           (whole > 1 && digits[0] == '0' ? SHAPE_LEADING_ZERO : 0);
}

static void check_numbers(const Kernels &kernels) {
    enum { MOST = 70 };
    const size_t count = 1 + draw() % MOST;
    const char mark = ".,"[draw() % 2];
    string text = random_text("0123456789.-", PADDING);
    vector<uint32_t> starts, ends;
    for (size_t i = 0; i < count + 8; i++) {
        starts.push_back(text.size());
        ends.push_back((text += random_cell(mark)).size());
        text += random_text(";\n-.7", 1);
    }
    starts.resize(count + PADDING), ends.resize(count + PADDING);
    Tails tails;
    double values[MOST + PADDING];
    uint8_t shapes[MOST + PADDING];
    kernels.read_tails(bytes(text), starts.data(), ends.data(), count, mark, &tails);
    const uint8_t seen = kernels.decimals(&tails, count, -7, values, shapes);
    uint8_t all_shapes = 0;
    for (size_t i = 0; i < count; i++) {
        string cell = text.substr(starts[i], ends[i] - starts[i]);
        for (char &c : cell) c = c == mark ? '.' : c == '.' ? ',' : c;
        const uint8_t shape = shape_of(cell);
        const double value = cell.empty() ? -7 : strtod(cell.c_str(), 0);
        CHECK(shapes[i] == shape, cell);
        CHECK(shape == SHAPE_OTHER || !memcmp(values + i, &value, 8), cell);
        all_shapes |= shape;

        /* The second look at long cells uses what was found in their last 16 bytes. */
        const string tail = (string(16, 0) + cell).substr(cell.size());
        uint64_t number = 0;
        for (int at = 0; at < 16; at++) {
            const auto has = [&](const uint16_t *masks) { return (masks[i] & tails.inside[i]) >> at & 1; };
            const bool is_digit = '0' <= tail[at] && tail[at] <= '9';
            number = 10 * number + (is_digit ? tail[at] - '0' : 0);
            CHECK(has(tails.inside) == (tail[at] != 0) && has(tails.digits) == is_digit, cell);
            CHECK(has(tails.marks) == (tail[at] == '.') && has(tails.minuses) == (tail[at] == '-'), cell);
        }
        CHECK(tails.highs[i] == number / 100000000 && tails.lows[i] == number % 100000000, cell);
        CHECK(tails.lengths[i] == cell.size(), cell);
    }
    CHECK(seen == all_shapes, text);
}

static void check_floats(const Kernels &kernels) {
    vector<double> values(1 + draw() % 40);
    vector<float> floats(values.size());
    for (double &value : values) value = (float)(draw() % 1000000 * 0.001);
    const bool has_tie = draw() % 2;
    if (has_tie) values[draw() % values.size()] = 16777217;
    CHECK(kernels.to_floats(values.data(), values.size(), floats.data()) == has_tie, string());
    CHECK(floats == vector<float>(values.begin(), values.end()), string());
}

static void check_bounds(const Kernels &kernels) {
    const size_t count = 1 + draw() % 40, columns = 1 + draw() % 20, cells = count * columns;
    vector<uint32_t> bounds(100 + PADDING), rows(count), starts(cells + PADDING), ends(starts);
    for (auto &bound : bounds) bound = draw();
    for (auto &row : rows) row = draw() % (100 - columns);
    for (bool by_row : {false, true}) {
        (by_row ? kernels.by_row : kernels.by_column)(bounds.data(), rows.data(), count, columns,
                                                      starts.data(), ends.data());
        for (size_t i = 0; i < cells; i++) {
            const size_t bound = by_row ? rows[i / columns] + i % columns : rows[i % count] + i / count;
            CHECK(starts[i] == bounds[bound] + 1 && ends[i] == bounds[bound + 1], std::to_string(i));
        }
    }
}

static void check_crc() {
    string text(draw() % 40, 0);
    uint32_t crc = ~0u;
    for (char &c : text) {
        crc ^= (uint8_t)(c = draw());
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
    }
    for (Crc32c crc32c : {portable_crc32c, fastest_crc32c()}) {
        CHECK(crc32c(bytes(text), text.size()) == ~crc, text);
        CHECK(crc32c(bytes("123456789"), 9) == 0xE3069283, text);
    }
}

static void check_choice_of_crc() {
#ifdef __aarch64__
    CHECK(fastest_crc32c() == native_crc32c, string("a processor with CRC-32C"));
    hidden_capabilities = HWCAP_CRC32;
    CHECK(fastest_crc32c() == portable_crc32c, string("a processor without CRC-32C"));
    hidden_capabilities = 0;
#endif
}

/* Whether all of the text is one value. */
static bool is_json(const string &text, uint16_t &kind) {
    const string padded = text + string(2 * PADDING, '\n');
    return skip_value(bytes(padded), kind, 1) == bytes(padded) + text.size();
}

static void check_json_number() {
    static const std::regex number("-?(0|[1-9][0-9]*)([.][0-9]+)?(e[-+]?[0-9]+)?");
    string text = random_text("0123456789", 1 + draw() % 40);
    for (int marks = draw() % 3; marks--;) text[draw() % text.size()] = "..--e+/"[draw() % 7];
    uint16_t kind;
    const bool is_number = std::regex_match(text, number);
    CHECK(is_json(text, kind) == is_number, text);
    CHECK(is_json("[" + text + ", {\"a\":" + text + "}]", kind) == is_number, text);
    const bool is_real = text.find_first_of(".e") != string::npos;
    CHECK(!is_json(text, kind) || (kind == JSON_REAL) == is_real, text);
}

static void check_json_string() {
    static const vector<std::pair<string, string>> pieces = {
        {"n", "n"}, {"some more plain text", "some more plain text"}, {"é", "é"}, {"\\n", "\n"},
        {"\\\\", "\\"}, {"\\\"", "\""}, {"\\t", "\t"}, {"\\u20ac", "€"}, {"\\ud83d\\ude00", "😀"},
    };
    string text = "\"", wanted;
    for (int count = draw() % 40; count--;) {
        const auto &[written, meant] = pieces[draw() % pieces.size()];
        text += written, wanted += meant;
    }
    uint16_t kind;
    for (const char *fault : {"\t", "\\x", "\\u12g4", "\"", "\\"}) {
        CHECK(!is_json(text + fault + "\"", kind), text + fault);
    }
    CHECK(is_json(text + "\\ud83d\"", kind) && kind & JSON_SURROGATE, text);
    CHECK(is_json(text += "\"", kind) && kind == JSON_STRING, text);
    vector<uint8_t> copy(text.size() + PADDING);
    const string padded = text + string(PADDING, '\n');
    uint8_t *out = copy_string(bytes(padded) + 1, bytes(padded) + text.size() - 1, copy.data());
    CHECK(string(copy.data(), out) == wanted, text);
}

/* States move between machines, so the shuffle must be the one that x86-64 gives. */
static void check_shuffle() {
    for (FeistelTile shuffle : {feistel_portable, feistel_for_this_cpu()}) {
        std::mt19937_64 fixed;
        uint64_t digest = 0, values[FEISTEL_TILE];
        for (uint32_t bits = 1; bits < 32; bits++) {
            Feistel network = {{}, (1u << bits) - bits / 2, bits};
            for (auto &key : network.keys) key = fixed();
            for (auto &value : values) value = fixed() % ((uint64_t)network.high_size << bits);
            shuffle(network, values, FEISTEL_TILE - bits);
            for (auto value : values) digest = digest * 1000003 + value;
        }
        CHECK(digest == 10517906590975696432ULL, std::to_string(digest));
    }
}

int main() {
    Kernels sets[4];
    for (int count = supported_kernels(sets), set = 0; set < count; set++) {
        for (int round = 0; round < 6000; round++) {
            check_masks(sets[set]);
            check_utf8(sets[set]);
            check_numbers(sets[set]);
            check_floats(sets[set]);
            check_bounds(sets[set]);
        }
        printf("%s kernels: ok\n", sets[set].name);
    }
    for (int round = 0; round < 6000; round++) check_json_number(), check_json_string();
    printf("JSON: ok\n");
    for (int round = 0; round < 2000; round++) check_crc();
    check_shuffle();
    check_choice_of_crc();
    printf("shuffling and CRC-32C: ok\n");
}
