"""Finding out what kinds of cell each column holds, for type inference."""

cimport cython
from libc.math cimport isinf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset, strchr

from feedline.parse._cells cimport Cells, Tile, columns_per_batch, strip
from feedline.parse._convert cimport Gaps
from feedline.parse._decimal cimport (
    INFINITE, NOT_A_NUMBER, WHOLE, Decimal, float_keeps_digits, is_digit, is_past_doubles,
    read_plain_decimals, spells, to_double, to_magnitude,
)
from feedline.parse._decimal cimport INTEGER as INTEGER_FORM
from feedline.parse._numbers cimport SCRATCH_BYTES, Marks, could_be_grouped
from feedline.parse._timestamps cimport Moment, read_iso
from feedline.parse.simd cimport (
    BATCH_CELLS, PADDING, SHAPE_EMPTY, SHAPE_FRACTION, SHAPE_LEADING_ZERO, SHAPE_MARK, SHAPE_OTHER,
    __builtin_ctzll,
)

import numpy as np

from feedline.schema.gaps import MISSING_WORDS

cdef tuple WORDS = (b"true", b"false", b"inf", *(word.encode() for word in MISSING_WORDS))
cdef bytes NUMBER_STARTS = b"0123456789+-., \t\xe2"  # The last begins the minus sign U+2212.

cdef extern from *:
    const uint64_t EACH_BYTE "0x0101010101010101ULL"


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
    cdef bint narrow
    # For each first byte, the `bit_of` each second byte that only plain text starts with.
    cdef uint64_t[256] text_starts
    cdef bint letters_end_numbers

    def __init__(self, Marks marks not None, Gaps gaps not None, bint narrow):
        self.marks, self.gaps, self.narrow = marks, gaps, narrow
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
        cdef Cells cells
        cdef uint8_t[::1] problems = all_problems
        cdef uint16_t[BATCH_CELLS] kinds
        cdef uint8_t[BATCH_CELLS + PADDING] shapes
        cdef bint broken
        with nogil:
            while tile.advance():
                rows, first, broken = tile.count, 0, False
                for i in range(rows):
                    problems[tile.first + i] = tile.problems[i]
                    broken |= tile.problems[i]
                while first < width:
                    columns = min(columns_per_batch(rows), width - first)
                    tile.prefetch(columns * rows // width + 1)
                    cells = tile.by_column(&fields[first], columns)
                    self.classify(cells, rows, kinds, shapes)
                    if broken:
                        for i in range(columns * rows):
                            if tile.problems[i % rows]:
                                kinds[i] = 0
                    for i in range(columns):
                        if self.marks.decimal == c",":
                            note_places(cells, i * rows, rows, kinds, shapes, &places[first + i, 0])
                        elif self.marks.doubts_points:
                            note_groups(cells, i * rows, rows, kinds)
                        tally(
                            &kinds[i * rows], rows, tile.first, &counts[first + i, 0],
                            &firsts[first + i, 0],
                        )
                    first += columns
        return all_counts, all_firsts, all_places, all_problems

    cdef void classify(
        self, Cells cells, size_t rows, uint16_t* kinds, uint8_t* shapes
    ) noexcept nogil:
        """Each column has `rows` cells. Its first decides which method is likely to be quicker."""
        cdef size_t numbers = 0, column = 0, i
        while column < cells.count:
            if is_no_number(cells, column):
                self.classify_numbers(cells, numbers, column, kinds, shapes)
                numbers = column + rows
                memset(shapes + column, SHAPE_OTHER, rows)
                for i in range(column, column + rows):
                    kinds[i] = self.kinds_of_cell(cells, i)
            column += rows
        self.classify_numbers(cells, numbers, cells.count, kinds, shapes)

    cdef void classify_numbers(
        self, Cells cells, size_t first, size_t stop, uint16_t* kinds, uint8_t* shapes
    ) noexcept nogil:
        """The vector kernels tell plain numbers and empty cells. The others take a closer look."""
        if first == stop:
            return
        cells.starts, cells.ends = cells.starts + first, cells.ends + first
        cells.count = stop - first
        kinds += first
        shapes += first
        cdef uint8_t seen = read_plain_decimals(cells, self.marks.decimal, 0, True, NULL, shapes)
        cdef uint8_t unusual = SHAPE_OTHER | SHAPE_LEADING_ZERO
        cdef uint64_t eight_shapes
        cdef size_t i
        if self.narrow or not self.gaps.numbers.empty():  # The values of all numbers matter.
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

    cdef inline uint16_t kinds_of_cell(self, Cells cells, size_t i) noexcept nogil:
        """The first bytes show of most text that it is TEXT and nothing else."""
        cdef const uint8_t* text = cells.text + cells.starts[i]
        cdef size_t size = cells.ends[i] - cells.starts[i]
        cdef bint is_word = (size > 0) & ((self.text_starts[text[0]] & bit_of(text[1])) != 0)
        if is_word or self.letters_end_numbers & is_code(text, size):
            return 1 << TEXT
        return self.kinds_of_text(text, text + size)

    cdef uint16_t kinds_of_text(self, const uint8_t* text, const uint8_t* end) noexcept nogil:
        cdef uint8_t[SCRATCH_BYTES] scratch
        strip(&text, &end)
        if self.gaps.match(text, end):
            return 1 << GAP
        cdef Moment moment = read_iso(text, end)
        if moment.valid:
            return 1 << (ZONED_TIME if moment.zoned else LOCAL_TIME) | (
                (moment.nanoseconds % 1000 != 0) << NANOSECONDS
            )
        cdef Decimal number
        self.marks.read(text, end, scratch, &number)
        if number.form != NOT_A_NUMBER:
            return self.kinds_of_number(&number)
        if spells(text, end, b"true") or spells(text, end, b"false"):
            return 1 << BOOL
        return 1 << TEXT | is_punctuated(number.start, end) << PUNCTUATED

    cdef uint16_t kinds_of_number(self, const Decimal* number) noexcept nogil:
        cdef double value = to_double(number)
        cdef uint64_t size = 0
        cdef uint16_t kinds = number.leading_zero << CODE
        if self.gaps.match_value(value):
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


cdef inline bint is_no_number(Cells cells, size_t i) noexcept nogil:
    """A guess: whether a cell starts as words, codes and dates do."""
    cdef const uint8_t* text = cells.text + cells.starts[i]
    cdef size_t size = cells.ends[i] - cells.starts[i]
    return (size > 0 and text[0] > c"9") or (size > 4 and text[4] == c"-") or is_code(text, size)


cdef inline uint64_t bit_of(uint8_t byte) noexcept nogil:
    """One of 64 bits. The two cases of a letter share theirs, and no digit has it."""
    return 1ULL << ((byte & 31) | (byte >> 1 & 32))


cdef inline bint is_code(const uint8_t* text, size_t size) noexcept nogil:
    """Whether text starts with a digit, but has a letter where no number or date does: 7f3a."""
    cdef uint64_t first_bytes, lower
    memcpy(&first_bytes, text, 8)
    lower = (first_bytes | 0x20 * EACH_BYTE) & (0x7F * EACH_BYTE)
    # Each of these sums sets the top bit of the bytes that pass its test.
    cdef uint64_t from_a_on = lower + (0x80 - c"a") * EACH_BYTE
    cdef uint64_t not_e = (lower ^ (c"e" * EACH_BYTE)) + 0x7F * EACH_BYTE
    cdef uint64_t letters = from_a_on & not_e & ~first_bytes & (0x80 * EACH_BYTE)
    cdef size_t first_letter = __builtin_ctzll(letters | 1ULL << 63) // 8
    return is_digit(text[0]) & (letters != 0) & (first_letter < size)


cdef bint is_punctuated(const uint8_t* text, const uint8_t* end) noexcept nogil:
    if text == end or not is_digit(text[0]) or not is_digit((end - 1)[0]):
        return False
    # The bytes past ASCII are those of no-break spaces and the typographic apostrophe.
    cdef const char* marks = b",.' eE+-\xc2\xa0\xe2\x80\xaf\x99"
    while text < end and (is_digit(text[0]) or (text[0] and strchr(marks, text[0]))):
        text += 1
    return text == end


cdef void note_places(
    Cells cells, size_t first, size_t rows, uint16_t* kinds, const uint8_t* shapes, int64_t* places
) noexcept nogil:
    cdef const uint8_t* text
    cdef const uint8_t* end
    cdef uint32_t bit, padded, all_bits = 0, padded_bits = 0
    cdef size_t i
    for i in range(first, first + rows):
        end = cells.text + cells.ends[i]
        bit = ((kinds[i] >> REAL) & 1) << (shapes[i] & SHAPE_FRACTION)
        # The shape of a long number does not tell its places.
        if bit and (shapes[i] & SHAPE_OTHER or cells.ends[i] - cells.starts[i] > 16):
            text = cells.text + cells.starts[i]
            strip(&text, &end)
            bit = places_bit(text, end)
        all_bits |= bit
        padded = ((end - 1)[0] == c"0") & (bit != 0)
        padded_bits |= bit * padded
        kinds[i] |= padded << PADDED
    places[0] |= all_bits
    places[1] |= padded_bits


cdef uint32_t places_bit(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """The bit for the digits after a number's comma, or 0 if it ends in an exponent."""
    cdef const uint8_t* digits = end
    while digits > text and is_digit((digits - 1)[0]):
        digits -= 1
    return 1 << min(end - digits, 15) if digits > text and (digits - 1)[0] == c"," else 0


cdef void note_groups(Cells cells, size_t first, size_t rows, uint16_t* kinds) noexcept nogil:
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
