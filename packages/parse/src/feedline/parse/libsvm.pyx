"""LibSVM text: `LABELS [qid:N] INDEX:VALUE ... [# comment]` on each line."""

from libc.math cimport NAN, isinf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset
from libcpp.vector cimport vector

from feedline.parse._cells cimport Rows
from feedline.parse._decimal cimport (
    INFINITE, NOT_A_NUMBER, Decimal, is_digit, read_decimal, spells, to_double, to_float,
)
from feedline.parse._wire cimport Span, span_size
from feedline.parse.simd cimport __builtin_ctzll

from collections import namedtuple

import numpy as np

from feedline.schema import DataError
from feedline.schema.errors import excerpt

cdef enum:
    PADDING = 16  # Words are searched and converted eight bytes at a time.

cdef enum Outcome:
    FINE, BAD_LABEL, BAD_QID, BAD_PAIR, BAD_VALUE, TOO_LARGE, UNSORTED, BELOW_BASE, PAST_WIDTH

ctypedef fused Real:
    float
    double

ctypedef fused Index:
    int32_t
    int64_t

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


cdef inline Span without_comment(const uint8_t* text, size_t size) noexcept nogil:
    """What a line holds before any comment, with no spaces around it."""
    cdef const uint8_t* comment = <const uint8_t*>memchr(text, c"#", size)
    cdef Span line = Span(text, text + size)
    if comment:
        line.end = comment
    while line.at < line.end and (line.end - 1)[0] <= c" ":
        line.end -= 1
    line.at = skip_spaces(line.at, line.end)
    return line


cdef inline const uint8_t* skip_spaces(const uint8_t* text, const uint8_t* end) noexcept nogil:
    while text < end and text[0] in b" \t":
        text += 1
    return text


cdef inline int64_t read_index(Span* text) noexcept nogil:
    """Take `INDEX:` from the front. Returns -1 if that is not there."""
    cdef const uint8_t* at = text.at
    cdef int64_t index = 0
    while at < text.end and is_digit(at[0]) and index < 1LL << 59:
        index = index * 10 + (at[0] - c"0")
        at += 1
    if at == text.at or at == text.end or at[0] != c":":
        return -1
    text.at = at + 1
    return index


cdef inline bint is_qid(const uint8_t* text, const uint8_t* end) noexcept nogil:
    return end - text >= 4 and not memcmp(text, b"qid:", 4)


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


cdef inline const uint8_t* end_of_word(const uint8_t* text) noexcept nogil:
    """The first space or control character. One must come, with padding after it."""
    cdef uint64_t word, low
    while True:
        memcpy(&word, text, 8)
        low = (word - 0x2121212121212121ULL) & ~word & 0x8080808080808080ULL
        if low:
            return text + (__builtin_ctzll(low) >> 3)
        text += 8


cdef inline Outcome read_real(const uint8_t* text, const uint8_t* end, Real* out) noexcept nogil:
    cdef Decimal number
    read_decimal(text, end, c".", &number)
    if number.form == NOT_A_NUMBER:
        out[0] = NAN
        return FINE if spells(number.start, end, b"nan") else BAD_VALUE
    if Real is float:
        out[0] = to_float(&number, to_double(&number))
    else:
        out[0] = to_double(&number)
    return TOO_LARGE if isinf(out[0]) and number.form != INFINITE else FINE


cdef class LineReader:
    """Reads one line after another. After a fault, `word` is where it lies."""

    cdef int64_t base, width
    cdef vector[uint8_t] padded
    cdef Span rest
    cdef const uint8_t* word
    cdef vector[double] labels

    cdef inline int begin(self, const uint8_t* text, size_t size) except -1 nogil:
        cdef Span line = without_comment(text, size)
        size = span_size(line)
        if self.padded.size() < size + PADDING:
            self.padded.resize(size + PADDING)
        memcpy(self.padded.data(), line.at, size)
        memset(self.padded.data() + size, c" ", PADDING)
        self.rest = Span(self.padded.data(), self.padded.data() + size)
        return 0

    cdef inline int read_labels(self) except -1 nogil:
        cdef const uint8_t* at = self.rest.at
        cdef const uint8_t* end = end_of_word(at)
        cdef const uint8_t* comma
        cdef double label = 0
        self.word = at
        if memchr(at, c":", end - at):
            return FINE
        while at <= end:
            comma = <const uint8_t*>memchr(at, c",", end - at)
            comma = comma if comma else end
            if read_real(at, comma, &label) != FINE:
                return BAD_LABEL
            self.labels.push_back(label)
            at = comma + 1
        self.rest.at = skip_spaces(end, self.rest.end)
        return FINE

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


cdef inline Outcome read_pairs(
    LineReader line, Real* values, Index* indices, int64_t* stored, int64_t room
) noexcept nogil:
    cdef Span rest = line.rest
    cdef int64_t previous = -1, index, count = stored[0], base = line.base, width = line.width
    cdef const uint8_t* end
    cdef Outcome outcome
    while rest.at < rest.end:
        line.word, end = rest.at, end_of_word(rest.at)
        index = read_index(&rest)
        if index < 0 or count == room:  # Room runs out only if the file changes under us.
            return BAD_PAIR
        if index <= previous:
            return UNSORTED
        if <uint64_t>(index - base) >= <uint64_t>width:
            return BELOW_BASE if index < base else PAST_WIDTH
        outcome = read_real(rest.at, end, values + count)
        if outcome != FINE:
            return outcome
        indices[count], previous = <Index>(index - base), index
        count += 1
        rest.at = skip_spaces(end, rest.end)
    stored[0] = count
    return FINE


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
    cdef size_t room
    with nogil:
        room = count_colons(rows)
    values = np.empty(room + 1, dtype)
    return _read(rows, base, width, values, np.empty(room + 1, "i4" if width < 2**31 else "i8"))


def _read(Rows rows, int64_t base, int64_t width, Real[::1] values, Index[::1] indices):
    cdef size_t count = rows.sizes.size(), row
    indptr, label_offsets = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    qids, has_qid = np.zeros(count, np.int64), np.zeros(count, bool)
    cdef int64_t[::1] ends = indptr, label_ends = label_offsets, queries = qids
    cdef uint8_t[::1] has_query = has_qid.view(np.uint8)
    cdef LineReader line = LineReader()
    cdef int64_t stored = 0
    cdef int outcome = FINE
    line.base, line.width = base, width
    with nogil:
        for row in range(count):
            line.begin(rows.addresses[row], rows.sizes[row])
            outcome = line.read_labels()
            if outcome == FINE and is_qid(line.rest.at, line.rest.end):
                has_query[row], outcome = True, line.read_qid(&queries[row])
            if outcome == FINE:
                outcome = read_pairs(line, &values[0], &indices[0], &stored, values.shape[0])
            if outcome != FINE:
                break
            ends[row + 1], label_ends[row + 1] = stored, line.labels.size()
    if outcome != FINE:
        word = line.word[:max(end_of_word(line.word) - line.word, 1)].decode("utf-8", "replace")
        details = {"word": excerpt(word), "width": width, "dtype": values.base.dtype}
        raise DataError(PROBLEMS[outcome].format(**details))
    labels = np.empty(line.labels.size(), np.float64)
    cdef double[::1] label_values = labels
    if line.labels.size():
        memcpy(&label_values[0], line.labels.data(), 8 * line.labels.size())
    return Lines(
        values.base[:stored], indices.base[:stored], indptr, labels, label_offsets, qids, has_qid
    )
