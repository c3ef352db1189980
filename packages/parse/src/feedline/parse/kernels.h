/* What every set of vector kernels provides. */
#pragma once

#include <cstddef>
#include <cstdint>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the parsers read little-endian words");

/* Kernels read and write up to this many items on either side of what they are given. */
enum { PADDING = 64 };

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
    SHAPE_OTHER = 0x40, /* not a plain decimal of up to 15 digits; its value is 0 */
    SHAPE_MARK = 0x80,
};

/* The low 16 bits of a tally add up the bytes of a cell that are not digits: SHAPE_MARK plus the
 * bytes after it for the decimal mark, TALLY_MINUS for a leading minus, TALLY_REFUSED for others.
 * The bits above hold the cell's length, or 17 if it is longer. */
enum Tally { TALLY_MINUS = 0x20, TALLY_REFUSED = 0xFF };

struct Kernels {
    const char *name;
    /* Returns whether the text holds a quote. */
    bool (*classify)(const uint8_t *text, size_t blocks, uint8_t delimiter, Masks out);
    /* The offsets of the set bits, and how many there are: for dense and for sparse masks. */
    size_t (*many_positions)(const uint64_t *masks, size_t blocks, uint32_t *out);
    size_t (*few_positions)(const uint64_t *masks, size_t blocks, uint32_t *out);
    /* The three bytes before the text and its last byte must be ASCII. */
    bool (*is_utf8)(const uint8_t *text, size_t size);
    /* The digits in the last 16 bytes of each cell as one number, and the Tally of the rest. */
    void (*digits)(const uint8_t *text, const uint32_t *starts, const uint32_t *ends, size_t count,
                   uint8_t mark, uint64_t *numbers, uint64_t *tallies);
    /* From those, each cell's Shape and nearest double; `gap` if empty. Returns all shapes ORed. */
    uint8_t (*decimals)(const uint64_t *numbers, const uint64_t *tallies, size_t count, double gap,
                        double *values, uint8_t *shapes);
};
