/* The loops of line_writer.pyx. Each appends the values of one column to some lines. */
#pragma once

#include "quoting.h"
#include "shortest.h"

enum { STEP = 16 /* how many bytes are copied at once */, LONGEST_NUMBER = 26, LONGEST_ESCAPE = 6 };

struct Column {
    const char *label; /* STEP bytes can be read after it. */
    size_t label_size;
    const char *data, *data_end;
    const uint8_t *is_null;
    bool is_json;
    /* Numbers have these. */
    size_t width;
    int kind, itemsize;
    bool is_int64, is_double;
    char *(*write_number)(char *out, const char *value, int kind, int itemsize);
    /* Text has these. */
    const int64_t *offsets;
    size_t entries;
    const int32_t *codes;
    bool is_verbatim;
};

/* Adds the most that one of these rows can take to `room`, and that all can take to `total`.
 * Returns false if a code or the offsets of an entry lie outside the text. */
static bool measure(const Column &column, size_t start, size_t stop, size_t *room, size_t *total) {
    const size_t fixed = column.width * (column.label_size + (column.offsets ? 4 : LONGEST_NUMBER));
    uint64_t sum = 0, longest = 0, places = 0; /* An OR is at most twice the maximum. */
    const uint64_t limit = column.data_end - column.data;
    for (size_t row = start; column.offsets && row < stop; row++) {
        const size_t entry = column.codes ? (size_t)column.codes[row] : row;
        if (entry >= column.entries) return false;
        const uint64_t first = column.offsets[entry], end = column.offsets[entry + 1];
        sum += end - first, longest |= end - first, places |= first | (limit - end);
    }
    const size_t growth = column.is_verbatim ? 1 : column.is_json ? LONGEST_ESCAPE : 2;
    *room += fixed + growth * longest;
    *total += fixed * (stop - start) + growth * sum;
    return !((longest | places) >> 63);
}

/* `write(out, i)` writes value number i. The column is a copy, which no store can alias. */
template <class Write>
FORMAT_INLINE void append_values(const Column column, size_t width, size_t start, size_t count,
                                 char **outs, Write write) {
    const size_t null_size = column.is_json ? 4 : 0;
    char label[STEP];
    memcpy(label, column.label, STEP);
    for (size_t row = 0; row < count; row++) {
        char *out = outs[row];
        for (size_t i = (start + row) * width; i < (start + row + 1) * width; i++) {
            memcpy(out, label, STEP);
            if (column.label_size > STEP) memcpy(out, column.label, column.label_size);
            out += column.label_size;
            /* Nulls come at random, so overwriting a value is quicker than a branch. */
            const size_t size = write(out, i) - out;
            const size_t null = -(size_t)(column.is_null && column.is_null[i]);
            if (null_size) memcpy(out + (size & ~null), "null", 4);
            out += (size & ~null) | (null_size & null);
        }
        outs[row] = out;
    }
}

static void append_numbers(const Column column, size_t start, size_t count, char **outs) {
    if (column.is_int64 && column.width == 1) {
        return append_values(column, 1, start, count, outs, [=](char *out, size_t i) {
            const int64_t value = ((const int64_t *)column.data)[i];
            return write_integer(out, value, value < 0);
        });
    }
    append_values(column, column.width, start, count, outs, [=](char *out, size_t i) {
        const char *value = column.data + i * column.itemsize;
        char *end = column.is_double ? write_short_decimal(out, *(const double *)value) : nullptr;
        if (end) return end;
        end = column.write_number(out, value, column.kind, column.itemsize);
        return !column.is_null && *out == 'n' ? out : end; /* CSV's nan, as a gap */
    });
}

template <class Write>
FORMAT_INLINE void append_entries(const Column column, size_t start, size_t count, char **outs,
                                  Write write) {
    /* A dictionary is seldom in the cache, and a short loop waits for many entries at once. */
    for (size_t row = start; column.codes && row < start + count; row++) {
        __builtin_prefetch(column.data + column.offsets[column.codes[row]]);
    }
    append_values(column, 1, start, count, outs, [=](char *out, size_t row) {
        const int64_t *span = column.offsets + (column.codes ? column.codes[row] : row);
        return write(out, column.data + span[0], (size_t)(span[1] - span[0]));
    });
}

static void append_texts(const Column column, size_t start, size_t count, char **outs) {
    /* In CSV, only a column that has nulls tells empty text from a gap. */
    const size_t empty_size = !column.is_json && column.is_null ? 2 : 0;
    if (column.is_verbatim) {
        append_entries(column, start, count, outs, [=](char *out, const char *text, size_t size) {
            if (size <= STEP && column.data_end - text >= STEP) {
                memcpy(out, text, STEP);
            } else {
                memcpy(out, text, size);
            }
            memcpy(out + size, "\"\"", 2);
            return out + size + (empty_size & -(size_t)!size);
        });
    } else if (column.is_json) {
        append_entries(column, start, count, outs, [=](char *out, const char *text, size_t size) {
            return write_json_text(out, text, size, column.data_end);
        });
    } else {
        append_entries(column, start, count, outs, [=](char *out, const char *text, size_t size) {
            return size + empty_size ? write_csv_text(out, text, size, column.data_end) : out;
        });
    }
}
