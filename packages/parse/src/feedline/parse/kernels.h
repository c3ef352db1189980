/* What every set of vector kernels provides. */
#pragma once

#include <cstddef>
#include <cstdint>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the parsers read little-endian words");

/* Kernels read and write up to this many items on either side of what they are given. */
enum { PADDING = 64 };

/* Cells that are converted in one go; their arrays then stay in the L1 cache. */
enum { BATCH_CELLS = 512 };

/* The hardware's own prefetching stops at the end of each page. */
enum { PREFETCH_AHEAD = 8192 };

/* One bit per byte of text, 64 bytes to a word. */
struct Masks {
    uint64_t *separators; /* delimiters and line ends */
    uint64_t *line_ends;
    uint64_t *quotes;
};

/* What `decimals` found in a cell. */
enum Shape : uint8_t {
    SHAPE_FRACTION = 0x0F, /* the number of digits after the decimal mark */
    SHAPE_LEADING_ZERO = 0x10,
    SHAPE_EMPTY = 0x20,
    SHAPE_OTHER = 0x40, /* not a plain decimal of up to 15 digits; its value means nothing */
    SHAPE_MARK = 0x80,
};

/* The last 16 bytes of each cell. A mask has a bit for each; the highest is for the last byte. */
struct alignas(64) Tails {
    /* The first and the last eight as numbers. A byte that is no digit of the cell counts as 0. */
    uint32_t highs[BATCH_CELLS + PADDING], lows[BATCH_CELLS + PADDING];
    uint16_t lengths[BATCH_CELLS + PADDING]; /* of the whole cell, up to 255 */
    uint16_t inside[BATCH_CELLS + PADDING];
    /* These masks mean nothing outside the cell. */
    uint16_t digits[BATCH_CELLS + PADDING], zeros[BATCH_CELLS + PADDING];
    uint16_t marks[BATCH_CELLS + PADDING], minuses[BATCH_CELLS + PADDING];
};

/* Whether a cell ends in a digit, two other bytes and two digits, as 5e-07 does. */
static inline bool ends_as_exponent(const Tails *tails, size_t i) {
    return (tails->lengths[i] > 4) & (tails->digits[i] >> 11 == 0b11001);
}

/* A cell that `is_read` has the size digits * 10 ** exponent. Too many digits give 0. */
struct alignas(64) LongDecimals {
    uint64_t digits[BATCH_CELLS];
    int32_t exponents[BATCH_CELLS];
    uint8_t is_read[BATCH_CELLS], is_negative[BATCH_CELLS];
};

/* The starts and ends of `columns` neighbouring cells in each of `count` rows. */
typedef void ChooseCells(const uint32_t *bounds, const uint32_t *rows, size_t count, size_t columns,
                         uint32_t *starts, uint32_t *ends);

struct Kernels {
    const char *name;
    /* Returns whether the text holds a quote. */
    bool (*classify)(const uint8_t *text, size_t blocks, uint8_t delimiter, Masks out);
    /* The offsets of the set bits, and how many there are: for dense and for sparse masks. */
    size_t (*many_positions)(const uint64_t *masks, size_t blocks, uint32_t *out);
    size_t (*few_positions)(const uint64_t *masks, size_t blocks, uint32_t *out);
    /* The three bytes before the text and its last byte must be ASCII. */
    bool (*is_utf8)(const uint8_t *text, size_t size);
    ChooseCells *by_row, *by_column;
    /* Takes up to BATCH_CELLS cells. The eight after them must lie in the text too. */
    void (*read_tails)(const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                       size_t count, uint8_t mark, Tails *tails);
    /* Each cell's Shape and, unless `values` is null, its nearest double or `gap` if it is empty.
     * Returns all shapes ORed. */
    uint8_t (*decimals)(const Tails *tails, size_t count, double gap, double *values,
                        uint8_t *shapes);
    /* A second look at the cells of SHAPE_OTHER, if enough are long or have an exponent. Returns
     * whether it took one. `tails` comes from `read_tails`, and is overwritten. */
    bool (*long_decimals)(const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                          size_t count, uint8_t mark, const uint8_t *shapes, bool wants_digits,
                          Tails *tails, LongDecimals *out);
    /* Returns whether a value lay halfway between two floats, so that rounding twice may err. */
    bool (*to_floats)(const double *values, size_t count, float *out);
};
