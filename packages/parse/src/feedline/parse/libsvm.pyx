"""LibSVM text: `LABELS [qid:N] INDEX:VALUE ... [# comment]` on each line."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from feedline.parse._cells cimport Cells, Rows
from feedline.parse._decimal cimport is_digit, is_float_tie, read_plain_decimals
from feedline.parse._libsvm_words cimport (
    BAD_LABEL, BAD_PAIR, BAD_QID, BAD_VALUE, BELOW_BASE, FINE, PAST_WIDTH, TOO_LARGE, UNSORTED,
    Outcome, end_of_word, is_qid, read_index, read_padded_index, read_real, skip_spaces,
    without_comment,
)
from feedline.parse._wire cimport Span, span_size
from feedline.parse.simd cimport BATCH_CELLS, PADDING, SHAPE_EMPTY, SHAPE_OTHER, kernels

from collections import namedtuple

import numpy as np

from feedline.schema import DataError
from feedline.schema.errors import excerpt

cdef enum:
    TILE_BYTES = 16384
    MARGIN = 64  # of the tile, since words are read many bytes at a time
    UNUSUAL = SHAPE_OTHER | SHAPE_EMPTY

PROBLEMS = {
    BAD_LABEL: "the label {word} is not a number, nor numbers with commas between them",
    BAD_QID: "{word} is not qid: and an integer",
    BAD_PAIR: "{word} is not index:value",
    BAD_VALUE: "the value of {word} is not a number",
    TOO_LARGE: "the value of {word} is too large for {dtype}",
    UNSORTED: "{word} is out of order. The indices of a line must rise, and none may repeat.",
    BELOW_BASE: "{word} has the index 0, but indices start at 1. Pass zero_based=True.",
    PAST_WIDTH: "{word} lies past the {width:,} features. Pass a larger num_features=.",
}

Outline = namedtuple("Outline", "highest_index has_zero has_commas has_qid")
Lines = namedtuple("Lines", "values indices indptr labels label_offsets qids has_qid")


def outline(Rows rows not None):
    """Which lines hold a row, and the `Outline` of those.

    Indices rise, so the first and the last pair of a line tell enough. `read_lines` checks that.
    """
    is_row = np.zeros(len(rows), bool)
    cdef uint8_t[::1] flags = is_row.view(np.uint8)
    cdef int64_t highest = -1
    cdef bint has_zero = False, has_commas = False, has_qid = False
    cdef const uint8_t* colon
    cdef Span line, word
    cdef size_t row
    with nogil:
        for row in range(rows.sizes.size()):
            line = without_comment(rows.addresses[row], rows.sizes[row])
            flags[row] = line.at < line.end
            word = Span(line.end, line.end)
            while word.at > line.at and (word.at - 1)[0] > c" ":
                word.at -= 1
            highest = max(highest, read_index(&word))
            colon = line.at
            while colon < line.end and colon[0] != c":":
                has_commas |= colon[0] == c","
                colon += 1
            word.at = colon
            while word.at > line.at and (word.at - 1)[0] > c" ":
                word.at -= 1
            if is_qid(word.at, line.end):
                has_qid = True
                while word.at < line.end and word.at[0] > c" ":
                    word.at += 1
                word.at = skip_spaces(word.at, line.end)
            has_zero |= read_index(&word) == 0
    return is_row, Outline(highest, has_zero, has_commas, has_qid)


@cython.final
cdef class LineReader:
    """Copies lines into a padded tile, and converts their values hundreds at a time.

    After a fault, `word` points into the word that is at fault.
    """

    cdef int64_t base, width
    cdef bint narrow_values, narrow_indices
    cdef void* values
    cdef void* indices
    cdef size_t room, converted, pending  # counts of values
    cdef uint32_t[BATCH_CELLS + PADDING] starts, ends  # of the pending values, in the tile
    cdef int64_t[BATCH_CELLS] columns
    cdef vector[uint8_t] tile
    cdef Span rest
    cdef const uint8_t* word
    cdef vector[double] labels

    cdef inline int begin(self, const uint8_t* text, size_t size) except -1 nogil:
        cdef Span line = without_comment(text, size)
        cdef size_t at = self.rest.end - self.tile.data() + 1
        cdef Outcome outcome
        size = span_size(line)
        if at + size + MARGIN > self.tile.size():
            outcome = self.convert_values()
            if outcome != FINE:
                return outcome
            self.tile.resize(max(self.tile.size(), size + 2 * MARGIN + TILE_BYTES), c" ")
            at = MARGIN
        memcpy(self.tile.data() + at, line.at, size)
        self.tile[at + size] = c" "
        self.rest = Span(self.tile.data() + at, self.tile.data() + at + size)
        return FINE

    cdef inline int read_labels(self) except -1 nogil:
        cdef const uint8_t* start = self.rest.at
        cdef const uint8_t* end = start
        cdef double label = 0
        self.word = start
        while True:
            while end[0] > c" " and end[0] not in b",:":
                end += 1
            if end[0] == c":" and start == self.word:  # The line has no label.
                return FINE
            if end[0] == c":" or read_real(start, end, False, &label) != FINE:
                return BAD_LABEL
            self.labels.push_back(label)
            if end[0] != c",":
                self.rest.at = skip_spaces(end, self.rest.end)
                return FINE
            start = end = end + 1

    cdef inline Outcome read_qid(self, int64_t* qid) noexcept nogil:
        self.word = self.rest.at
        cdef bint negative = self.word[4] == c"-"
        cdef const uint8_t* at = self.word + 4 + negative
        cdef const uint8_t* end = end_of_word(at)
        cdef uint64_t size = 0
        if not 0 < end - at <= 19:
            return BAD_QID
        while at < end and is_digit(at[0]):
            size = size * 10 + (at[0] - c"0")
            at += 1
        if at < end or size >= (1ULL << 63) + negative:
            return BAD_QID
        qid[0] = <int64_t>(0 - size if negative else size)
        self.rest.at = skip_spaces(end, self.rest.end)
        return FINE

    cdef inline Outcome read_pairs(self) noexcept nogil:
        cdef Span rest = self.rest
        cdef const uint8_t* tile = self.tile.data()
        cdef const uint8_t* word = rest.at
        cdef const uint8_t* end
        cdef int64_t previous = -1, index, base = self.base, width = self.width
        cdef size_t pending = self.pending
        cdef Outcome outcome = FINE
        while word < rest.end:
            rest.at, end = word, end_of_word(word)
            index = read_padded_index(&rest)
            if index <= previous or <uint64_t>(index - base) >= <uint64_t>width:
                self.word = word
                if index <= previous:
                    return BAD_PAIR if index < 0 else UNSORTED
                return BELOW_BASE if index < base else PAST_WIDTH
            self.columns[pending] = index - base
            self.starts[pending], self.ends[pending] = rest.at - tile, end - tile
            previous, pending, word = index, pending + 1, end + 1
            if end[0] != c" " or word[0] <= c" ":
                word = skip_spaces(end, rest.end)
            if pending == BATCH_CELLS:
                self.pending, pending = pending, 0
                outcome = self.convert_values()
                if outcome != FINE:
                    return outcome
        self.pending = pending
        return FINE

    cdef Outcome convert_values(self) noexcept nogil:
        """The vector kernel takes the plain decimals, and the general parser the rest."""
        cdef double[BATCH_CELLS + PADDING] values
        cdef uint8_t[BATCH_CELLS + PADDING] shapes
        cdef const uint8_t* text = self.tile.data()
        cdef size_t count = self.pending, i
        cdef uint64_t bits = 0
        cdef Outcome outcome
        if not count:
            return FINE
        if self.converted + count > self.room:  # The file is changing as it is read.
            return BAD_PAIR
        for i in range(count, count + PADDING):
            self.starts[i] = self.ends[i] = MARGIN
        cdef Cells cells = Cells(text, &self.starts[0], &self.ends[0], count, False)
        cdef uint8_t seen = read_plain_decimals(cells, c".", 0, True, values, shapes)
        for i in range(count if self.narrow_values or seen & UNUSUAL else 0):
            memcpy(&bits, &values[i], 8)
            if shapes[i] & UNUSUAL or self.narrow_values & is_float_tie(bits):
                outcome = read_real(
                    text + self.starts[i], text + self.ends[i], self.narrow_values, &values[i]
                )
                if outcome != FINE:
                    self.word = text + self.starts[i]
                    return outcome
        if self.narrow_values:
            kernels.to_floats(values, count, <float*>self.values + self.converted)
        else:
            memcpy(<double*>self.values + self.converted, values, 8 * count)
        if self.narrow_indices:
            for i in range(count):
                (<int32_t*>self.indices)[self.converted + i] = self.columns[i]
        else:
            memcpy(<int64_t*>self.indices + self.converted, self.columns, 8 * count)
        self.converted, self.pending = self.converted + count, 0
        return FINE

    cdef str bad_word(self):
        cdef const uint8_t* start = self.word
        while (start - 1)[0] > c" ":
            start -= 1
        return start[:max(end_of_word(self.word) - start, 1)].decode("utf-8", "replace")


cdef size_t count_colons(Rows rows) noexcept nogil:
    cdef size_t total = 0, row, start, i
    cdef const uint8_t* text
    cdef uint8_t count
    for row in range(rows.sizes.size()):
        text, start = rows.addresses[row], 0
        while start < rows.sizes[row]:
            count = 0  # one byte wide, so that the loop uses whole vectors
            for i in range(start, min(start + 240, <size_t>rows.sizes[row])):
                count += text[i] == c":"
            total += count
            start += 240
    return total


def read_lines(Rows rows not None, int64_t base, int64_t width, dtype):
    """The `Lines` of rows whose first feature has the index `base`, as float32 or float64."""
    cdef size_t count = rows.sizes.size(), row
    cdef LineReader line = LineReader()
    with nogil:
        line.room = count_colons(rows)
    line.base, line.width = base, width
    line.narrow_values, line.narrow_indices = np.dtype(dtype) == np.float32, width < 2**31
    values = np.empty(line.room + PADDING, np.float32 if line.narrow_values else np.float64)
    indices = np.empty(line.room + 1, np.int32 if line.narrow_indices else np.int64)
    line.values = address_of(values.view(np.uint8))
    line.indices = address_of(indices.view(np.uint8))
    indptr, label_offsets = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    qids, has_qid = np.zeros(count, np.int64), np.zeros(count, bool)
    cdef int64_t[::1] ends = indptr, label_ends = label_offsets, queries = qids
    cdef uint8_t[::1] has_query = has_qid.view(np.uint8)
    cdef int outcome = FINE
    with nogil:
        for row in range(count):
            outcome = line.begin(rows.addresses[row], rows.sizes[row]) or line.read_labels()
            if outcome == FINE and is_qid(line.rest.at, line.rest.end):
                has_query[row], outcome = True, line.read_qid(&queries[row])
            outcome = outcome or line.read_pairs()
            if outcome != FINE:
                break
            ends[row + 1], label_ends[row + 1] = line.converted + line.pending, line.labels.size()
        outcome = outcome or line.convert_values()
    if outcome != FINE:
        details = {"word": excerpt(line.bad_word()), "width": width, "dtype": values.dtype}
        raise DataError(PROBLEMS[outcome].format(**details))
    labels = np.empty(line.labels.size(), np.float64)
    if line.labels.size():
        memcpy(address_of(labels.view(np.uint8)), line.labels.data(), 8 * line.labels.size())
    values, indices = values[:line.converted], indices[:line.converted]
    return Lines(values, indices, indptr, labels, label_offsets, qids, has_qid)


cdef void* address_of(uint8_t[::1] array) noexcept:
    return &array[0]
