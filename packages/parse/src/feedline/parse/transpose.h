/* Turning the bounds of four neighbouring fields from row order into column order. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

/* Every 64-bit processor has vectors this wide, so there is no choice to make at run time. */
typedef uint32_t Four __attribute__((vector_size(16)));

static inline Four low_halves(Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; }
static inline Four high_halves(Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; }

/* Row r's fields lie between bounds[rows[r]] and the next four bounds. `count` is at least 4. */
static inline void four_columns(const uint32_t *bounds, const uint32_t *rows, size_t count,
                                uint32_t *starts, uint32_t *ends) {
    for (size_t next = 0; next < count; next += 4) {
        const size_t row = next + 4 <= count ? next : count - 4;
        Four given[4], before;
        for (int i = 0; i < 4; i++) {
            before[i] = bounds[rows[row + i]];
            memcpy(given + i, bounds + rows[row + i] + 1, sizeof(Four));
        }
        const Four a = low_halves(given[0], given[2]), b = low_halves(given[1], given[3]);
        const Four c = high_halves(given[0], given[2]), d = high_halves(given[1], given[3]);
        const Four columns[4] = {low_halves(a, b), high_halves(a, b), low_halves(c, d),
                                 high_halves(c, d)};
        for (int i = 0; i < 4; i++) {
            before += 1;
            memcpy(starts + i * count + row, &before, sizeof(Four));
            memcpy(ends + i * count + row, columns + i, sizeof(Four));
            before = columns[i];
        }
    }
}
