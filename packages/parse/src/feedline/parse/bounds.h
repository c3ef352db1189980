/* From the bounds of the fields in some rows to the starts and ends of chosen cells.
 *
 * Included once per instruction set. Row r's fields lie between bounds[rows[r]] and the bounds
 * that follow it. */

enum { OFFSETS = VECTOR_BYTES / 4 };

static void by_row(const uint32_t *bounds, const uint32_t *rows, size_t count, size_t columns,
                   uint32_t *starts, uint32_t *ends) {
    for (size_t row = 0; row < count; row++, starts += columns, ends += columns) {
        const uint32_t *own = bounds + rows[row];
        for (size_t column = 0; column < columns; column += OFFSETS) {
            store(starts + column, load<Offsets>(own + column) + 1);
            store(ends + column, load<Offsets>(own + column + 1));
        }
    }
}

/* Four bounds of each of OFFSETS rows, as one vector for each of the four. */
KERNEL_INLINE void transpose(const uint32_t *bounds, const uint32_t *rows, Offsets *columns) {
    Offsets given[4];
    for (int i = 0; i < 4; i++) given[i] = (Offsets)load_lanes(bounds, rows + i, 4);
    const Offsets a = low_halves(given[0], given[2]), b = low_halves(given[1], given[3]);
    const Offsets c = high_halves(given[0], given[2]), d = high_halves(given[1], given[3]);
    columns[0] = low_halves(a, b), columns[1] = high_halves(a, b);
    columns[2] = low_halves(c, d), columns[3] = high_halves(c, d);
}

static void by_column(const uint32_t *bounds, const uint32_t *rows, size_t count, size_t columns,
                      uint32_t *starts, uint32_t *ends) {
    if (count < OFFSETS || columns == 1) {
        for (size_t column = 0; column < columns; column++, bounds++) {
            for (size_t row = 0; row < count; row++) {
                *starts++ = bounds[rows[row]] + 1, *ends++ = bounds[rows[row] + 1];
            }
        }
        return;
    }
    for (size_t next = 0; next < count; next += OFFSETS) {
        const size_t row = next + OFFSETS <= count ? next : count - OFFSETS;
        for (size_t first = 0; first <= columns; first += 4) {
            Offsets four[4];
            transpose(bounds + first, rows + row, four);
            for (size_t i = 0; i < 4; i++) {
                const size_t bound = first + i;
                if (bound < columns) store(starts + bound * count + row, four[i] + 1);
                if (bound - 1 < columns) store(ends + (bound - 1) * count + row, four[i]);
            }
        }
    }
}
