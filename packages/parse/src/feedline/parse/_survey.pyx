"""Finding out what kinds of cell each column holds, for type inference."""

cimport cython
from libc.math cimport isinf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from feedline.parse._cells cimport Cells, Tile, columns_per_batch, strip
from feedline.parse._convert cimport Gaps, is_among, short_word, short_words
from feedline.parse._decimal cimport (
    INFINITE, NOT_A_NUMBER, WHOLE, Decimal, float_keeps_digits, is_digit, is_past_doubles,
    read_plain_decimals, to_double, to_magnitude,
)
from feedline.parse._decimal cimport INTEGER as INTEGER_FORM
from feedline.parse._numbers cimport SCRATCH_BYTES, Marks, could_be_grouped
from feedline.parse._spellings cimport EACH_BYTE, bit_of, is_code, is_punctuated, places_bit
from feedline.parse._timestamps cimport Moment, read_iso
from feedline.parse.simd cimport (
    BATCH_CELLS, PADDING, SHAPE_EMPTY, SHAPE_FRACTION, SHAPE_LEADING_ZERO, SHAPE_MARK, SHAPE_OTHER,
)

import numpy as np

from feedline.schema.gaps import MISSING_WORDS

cdef vector[uint64_t] TRUTHS = short_words(["true", "false"])
cdef tuple WORDS = (b"true", b"false", b"inf", *(word.encode() for word in MISSING_WORDS))
cdef bytes NUMBER_STARTS = b"0123456789+-., \t\xe2"  # The last begins the minus sign U+2212.


cpdef enum Kind:
    """What `survey` can find a cell to be."""
    # Each cell is one of these.
    GAP, INTEGER, REAL, BOOL, LOCAL_TIME, ZONED_TIME, TEXT
    # It may also be any of these.
    CODE  # a number with a leading zero
    PAST_INT32
    PAST_FLOAT32
    PAST_DOUBLES
    PAST_INT64
    NANOSECONDS
    PUNCTUATED  # text of digits and the marks that numbers are written with
    GROUPED  # a number such as 1.234, if the dialect doubts points
    PADDED  # a number with a decimal comma whose last digit is 0
    KINDS


@cython.final
cdef class Surveyor:
    """Surveys fields that share their gaps. Only with `narrow` does it look for the kinds
    PAST_INT32 and PAST_FLOAT32."""

    cdef Marks marks
    cdef Gaps gaps
    cdef bint narrow, checks_values
    # For each first byte, the `bit_of` each second byte that only plain text starts with.
    cdef uint64_t[256] text_starts
    cdef bint letters_end_numbers

    def __init__(self, Marks marks not None, Gaps gaps not None, bint narrow):
        self.marks, self.gaps, self.narrow = marks, gaps, narrow
        self.checks_values = narrow or not gaps.numbers.empty()
        cdef uint8_t first
        memset(&self.text_starts[0], 0xFF, sizeof(self.text_starts))
        for first in NUMBER_STARTS:
            self.text_starts[first] = 0
        for word in WORDS:
            for first in (word[0], word.upper()[0]):
                self.text_starts[first] &= ~bit_of(word[1])
        self.letters_end_numbers = marks.thousands.empty()
        for word in <list>gaps.words.words:
            if word:
                self.text_starts[word[0]] = 0
                self.letters_end_numbers &= not is_digit(word[0])

    def survey(self, Tile tile not None, const int32_t[::1] fields):
        """Per field and Kind, the number of such cells and the first row with one, or -1.

        Also returns the `places` of a `Survey`, and the problem of each row. Rows that have one
        are not counted.
        """
        cdef size_t width = fields.shape[0], first, columns, rows, i
        for i in range(width):
            if <size_t>fields[i] >= tile.width:
                raise ValueError(f"there is no field {fields[i]}")
        all_counts = np.zeros((width, KINDS), np.int64)
        all_firsts = all_counts - 1
        all_places = np.zeros((width, 2), np.int64)
        all_problems = np.zeros(tile.rows.sizes.size(), np.uint8)
        cdef int64_t[:, ::1] counts = all_counts, firsts = all_firsts, places = all_places
        cdef uint8_t[::1] problems = all_problems
        cdef uint16_t[BATCH_CELLS] kinds
        cdef uint8_t[BATCH_CELLS + PADDING] shapes
        cdef bint broken
        with nogil:
            while tile.advance():
                rows, first, broken = tile.count, 0, tile.copy_problems(&problems[0])
                while first < width:
                    columns = min(columns_per_batch(rows), width - first)
                    tile.prefetch(columns * rows // width + 1)
                    tile.by_column(&fields[first], columns)
                    self.classify(tile.cells, rows, kinds, shapes)
                    if broken:
                        for i in range(columns * rows):
                            if tile.problems[i % rows]:
                                kinds[i] = 0
                    for i in range(columns):
                        if self.marks.decimal == c",":
                            note_places(
                                tile.cells, i * rows, rows, kinds, shapes, &places[first + i, 0]
                            )
                        elif self.marks.doubts_points:
                            note_groups(tile.cells, i * rows, rows, kinds)
                        tally(
                            &kinds[i * rows], rows, tile.first, &counts[first + i, 0],
                            &firsts[first + i, 0],
                        )
                    first += columns
        return all_counts, all_firsts, all_places, all_problems

    cdef void classify(
        self, const Cells& cells, size_t rows, uint16_t* kinds, uint8_t* shapes
    ) noexcept nogil:
        """Each column has `rows` cells. Its first decides which method is likely to be quicker."""
        cdef size_t numbers = 0, column = 0, size, i
        cdef const uint8_t* text
        while column < cells.count:
            text = cells.text + cells.starts[column]
            size = cells.ends[column] - cells.starts[column]
            if self.is_plain_text(text, size) or (size > 4 and text[4] == c"-"):  # or a date
                self.classify_numbers(cells, numbers, column, kinds, shapes)
                numbers = column + rows
                memset(shapes + column, SHAPE_OTHER, rows)
                for i in range(column, column + rows):
                    kinds[i] = self.kinds_of_cell(cells, i)
            column += rows
        self.classify_numbers(cells, numbers, cells.count, kinds, shapes)

    cdef void classify_numbers(
        self, const Cells& all_cells, size_t first, size_t stop, uint16_t* kinds, uint8_t* shapes
    ) noexcept nogil:
        """The vector kernels tell plain numbers and empty cells. The others take a closer look."""
        if first == stop:
            return
        cdef Cells cells
        cells.text, cells.count = all_cells.text, stop - first
        cells.starts, cells.ends = all_cells.starts + first, all_cells.ends + first
        kinds += first
        shapes += first
        cdef uint8_t seen = read_plain_decimals(cells, self.marks.decimal, 0, True, NULL, shapes)
        cdef uint8_t unusual = SHAPE_OTHER | SHAPE_LEADING_ZERO
        cdef uint64_t eight_shapes
        cdef size_t i
        if self.checks_values:
            for i in range(cells.count):
                kinds[i] = self.kinds_of_cell(cells, i)
            return
        for i in range(cells.count):
            kinds[i] = (
                1 << GAP if shapes[i] & SHAPE_EMPTY
                else 1 << REAL if shapes[i] & SHAPE_MARK else 1 << INTEGER
            )
        for first in range(0, cells.count if seen & unusual else 0, 8):
            memcpy(&eight_shapes, shapes + first, 8)
            if eight_shapes & (unusual * EACH_BYTE):
                for i in range(first, min(first + 8, cells.count)):
                    if shapes[i] & unusual:
                        kinds[i] = self.kinds_of_cell(cells, i)

    cdef inline bint is_plain_text(self, const uint8_t* text, size_t size) noexcept nogil:
        """The first bytes show of most text that it is TEXT and nothing else."""
        if (size > 0) & ((self.text_starts[text[0]] & bit_of(text[1])) != 0):
            return True
        return self.letters_end_numbers & is_code(text, size)

    cdef inline uint16_t kinds_of_cell(self, const Cells& cells, size_t i) noexcept nogil:
        cdef const uint8_t* text = cells.text + cells.starts[i]
        cdef size_t size = cells.ends[i] - cells.starts[i]
        if self.is_plain_text(text, size):
            return 1 << TEXT
        return self.kinds_of_text(text, text + size)

    cdef uint16_t kinds_of_text(self, const uint8_t* text, const uint8_t* end) noexcept nogil:
        cdef uint8_t[SCRATCH_BYTES] scratch
        strip(&text, &end)
        if self.gaps.match(text, end):
            return 1 << GAP
        cdef uint64_t word = short_word(text, end)
        if word and is_among(word, TRUTHS):
            return 1 << BOOL
        cdef Moment moment = read_iso(text, end)
        if moment.valid:
            return 1 << (ZONED_TIME if moment.zoned else LOCAL_TIME) | (
                (moment.nanoseconds % 1000 != 0) << NANOSECONDS
            )
        cdef Decimal number
        self.marks.read(text, end, scratch, &number)
        if number.form != NOT_A_NUMBER:
            return self.kinds_of_number(&number)
        return 1 << TEXT | is_punctuated(number.start, end) << PUNCTUATED

    cdef uint16_t kinds_of_number(self, const Decimal* number) noexcept nogil:
        cdef uint64_t size = 0
        cdef uint16_t kinds = number.leading_zero << CODE
        # Only with such an exponent can 19 digits be too large for a double.
        cdef bint needs_value = self.checks_values or number.exponent > 280
        cdef double value = to_double(number) if needs_value else 0
        if self.checks_values and self.gaps.match_value(value):
            return 1 << GAP
        if self.narrow and not float_keeps_digits(number, value):
            kinds |= 1 << PAST_FLOAT32
        if number.form != INTEGER_FORM:
            return 1 << TEXT if isinf(value) and number.form != INFINITE else kinds | 1 << REAL
        if to_magnitude(number, &size) != WHOLE or size >= (1ULL << 63) + number.negative:
            kinds |= 1 << PAST_INT64
        if self.narrow and not -2147483648.0 <= value <= 2147483647.0:
            kinds |= 1 << PAST_INT32
        return kinds | 1 << INTEGER | is_past_doubles(number) << PAST_DOUBLES


cdef void note_places(
    const Cells& cells, size_t first, size_t rows, uint16_t* kinds, const uint8_t* shapes,
    int64_t* places,
) noexcept nogil:
    cdef const uint8_t* text
    cdef const uint8_t* end
    cdef uint32_t bit, padded, all_bits = 0, padded_bits = 0
    cdef size_t i
    for i in range(first, first + rows):
        end = cells.text + cells.ends[i]
        bit = ((kinds[i] >> REAL) & 1) << (shapes[i] & SHAPE_FRACTION)
        # The shape of a long number does not tell its places.
        if bit and (shapes[i] & SHAPE_OTHER or shapes[i] & SHAPE_FRACTION == SHAPE_FRACTION):
            text = cells.text + cells.starts[i]
            strip(&text, &end)
            bit = places_bit(text, end)
        all_bits |= bit
        padded = ((end - 1)[0] == c"0") & (bit != 0)
        padded_bits |= bit * padded
        kinds[i] |= padded << PADDED
    places[0] |= all_bits
    places[1] |= padded_bits


cdef void note_groups(
    const Cells& cells, size_t first, size_t rows, uint16_t* kinds
) noexcept nogil:
    cdef const uint8_t* text
    cdef const uint8_t* end
    cdef size_t i
    for i in range(first, first + rows):
        if kinds[i] & 1 << REAL:
            text, end = cells.text + cells.starts[i], cells.text + cells.ends[i]
            strip(&text, &end)
            while text < end and not is_digit(text[0]) and text[0] != c".":  # the sign
                text += 1
            kinds[i] |= could_be_grouped(text, end) << GROUPED


cdef inline void tally(
    const uint16_t* kinds, size_t rows, size_t first_row, int64_t* counts, int64_t* firsts
) noexcept nogil:
    cdef uint16_t seen = 0, common = 0xFFFF, count
    cdef size_t row
    cdef int kind = 0
    for row in range(rows):
        seen |= kinds[row]
        common &= kinds[row]
    while seen >> kind:
        if (seen >> kind) & 1:
            count = rows if (common >> kind) & 1 else 0
            if not count:
                for row in range(rows):
                    count += (kinds[row] >> kind) & 1
            counts[kind] += count
            if firsts[kind] < 0:
                row = 0
                while not (kinds[row] >> kind) & 1:
                    row += 1
                firsts[kind] = first_row + row
        kind += 1
