"""The base of the converters, which turn cells into values, and the simple ones."""

from cpython.mem cimport PyMem_RawRealloc
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport fabs
from libc.string cimport memcmp, memcpy, memset

from feedline.parse._cells cimport GAP, NO_MEMORY, NONE, NOT_UTF8, WRONG_TYPE, strip
from feedline.parse.simd cimport kernels

import numpy as np

from feedline.schema.gaps import MISSING_WORDS
from feedline.schema.hashing import HASH_CELLS

cdef vector[uint64_t] USUAL_WORDS = short_words(MISSING_WORDS)
cdef vector[uint64_t] TRUE_WORDS = short_words(["true", "1", "t", "yes", "y"])
cdef vector[uint64_t] FALSE_WORDS = short_words(["false", "0", "f", "no", "n"])

cdef enum:
    SHORT_CELL = 32  # bytes that are copied whatever a cell's size is; less than PADDING

ctypedef void (*HashCells)(
    const uint8_t* text, const uint32_t* starts, const uint32_t* ends, size_t count,
    uint64_t buckets, int64_t* out,
) noexcept nogil
cdef HashCells hash_cells = <HashCells>PyCapsule_GetPointer(
    HASH_CELLS, "feedline.schema.hash_cells.v1"
)


cdef inline uint64_t hash_word(const uint8_t* text, const uint8_t* end) noexcept nogil:
    cdef uint64_t state = 0
    while text < end:
        state = (state ^ text[0]) * 0x9E3779B97F4A7C15ULL
        text += 1
    return state >> 32


cdef class Words:
    """Finds a byte string's place in a list."""

    def __init__(self, words):
        self.words = words
        self.slots.assign(<size_t>1 << (2 * len(words) + 1).bit_length(), -1)
        cdef size_t mask = self.slots.size() - 1, slot, i
        cdef const uint8_t* text
        for i in range(self.words.size()):
            text = <const uint8_t*>self.words[i].data()
            slot = hash_word(text, text + self.words[i].size()) & mask
            while self.slots[slot] >= 0:
                slot = (slot + 1) & mask
            self.slots[slot] = i

    cdef int32_t find(self, const uint8_t* text, const uint8_t* end) noexcept nogil:
        if self.words.empty():
            return -1
        cdef size_t mask = self.slots.size() - 1, slot = hash_word(text, end) & mask
        cdef size_t size = end - text
        cdef string* word
        while self.slots[slot] >= 0:
            word = &self.words[self.slots[slot]]
            if word.size() == size and not memcmp(word.data(), text, size):
                break
            slot = (slot + 1) & mask
        return self.slots[slot]


cdef class Gaps:
    """Which cells stand for a missing value: the empty one, `words`, and `numbers` by value.

    With `usual_words` so do the `MISSING_WORDS` of feedline.schema, in any letter case.
    """

    def __init__(self, words=(), numbers=(), bint usual_words=False):
        self.words, self.numbers, self.usual_words = Words(list(words)), numbers, usual_words

    cdef bint match(self, const uint8_t* text, const uint8_t* end) noexcept nogil:
        if text == end or (not self.words.words.empty() and self.words.find(text, end) >= 0):
            return True
        cdef uint64_t word = short_word(text, end) if self.usual_words else 0
        return word != 0 and is_among(word, USUAL_WORDS)

    cdef bint match_value(self, double value) noexcept nogil:
        # Here a neighbouring integer would compare equal, so only the spelling counts.
        if 2.0 ** 53 <= fabs(value) < 2.0 ** 64:
            return False
        cdef size_t i
        for i in range(self.numbers.size()):
            if self.numbers[i] == value:
                return True
        return False


cdef class Converter:
    """Turns cells into values of `dtype`. A gap becomes `default`, or a problem without one.

    A subclass gives `convert_cell`, or `convert` where it can do many cells at once.
    """

    def __init__(self, dtype, Gaps gaps not None, default=None):
        self.dtype, self.gaps = np.dtype(dtype), gaps
        self.itemsize = self.dtype.itemsize
        self.has_default = default is not None
        if self.has_default:
            self.default_bits = int.from_bytes(np.array(default, dtype).tobytes(), "little")

    cdef bint convert(self, const Cells& cells, const Target& target) noexcept nogil:
        """Returns whether a cell was bad. Only then has `target.problems` been filled."""
        cdef const uint8_t* text
        cdef const uint8_t* end
        cdef char* out
        cdef uint8_t seen = NONE
        cdef size_t i
        for i in range(cells.count):
            text, end = cells.text + cells.starts[i], cells.text + cells.ends[i]
            out = target.values + i * self.itemsize
            target.problems[i] = self.convert_cell(text, end, out)
            seen |= target.problems[i]
        return seen

    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil:
        return WRONG_TYPE

    cdef Problem fill_gap(self, char* out) noexcept nogil:
        memcpy(out, &self.default_bits, self.itemsize)
        return NONE if self.has_default else GAP


cdef class BoolConverter(Converter):
    def __init__(self, gaps, default=None):
        super().__init__(np.bool_, gaps, default)

    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil:
        strip(&text, &end)
        if self.gaps.match(text, end):
            return self.fill_gap(out)
        cdef uint64_t word = short_word(text, end)
        cdef bint is_true = is_among(word, TRUE_WORDS)
        out[0] = is_true
        return NONE if is_true | is_among(word, FALSE_WORDS) else WRONG_TYPE


cdef class LabelConverter(Converter):
    """The place of each cell among `names`."""

    cdef Words names

    def __init__(self, names, gaps, default=None):
        super().__init__(np.int64, gaps, default)
        self.names = Words(list(names))

    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil:
        cdef int64_t place = self.names.find(text, end)
        if place < 0:
            strip(&text, &end)
            place = self.names.find(text, end)
        memcpy(out, &place, 8)
        if place >= 0:
            return NONE
        return self.fill_gap(out) if self.gaps.match(text, end) else WRONG_TYPE


cdef bint find_bad_utf8(const Cells& cells, uint8_t* problems) noexcept nogil:
    cdef bint found = False, valid
    cdef const uint8_t* text
    cdef size_t size, i
    cdef string padded
    for i in range(cells.count):
        text, size = cells.text + cells.starts[i], cells.ends[i] - cells.starts[i]
        padded.assign(b"   ").append(<const char*>text, size).push_back(c" ")
        valid = kernels.is_utf8(<const uint8_t*>padded.data() + 3, size + 1)
        problems[i] = NONE if valid else NOT_UTF8
        found |= not valid
    return found


cdef class HashConverter(Converter):
    """The bucket of `Hashed`, with no string made on the way."""

    cdef uint64_t buckets

    def __init__(self, buckets, gaps, default):
        super().__init__(np.int64, gaps, default)
        self.buckets, self.reads_text = buckets, True

    cdef bint convert(self, const Cells& cells, const Target& target) noexcept nogil:
        cdef int64_t* out = <int64_t*>target.values
        cdef int64_t empty
        cdef size_t i
        hash_cells(cells.text, cells.starts, cells.starts, 1, self.buckets, &empty)
        hash_cells(cells.text, cells.starts, cells.ends, cells.count, self.buckets, out)
        if <uint64_t>empty != self.default_bits or not self.gaps.words.words.empty():
            for i in range(cells.count):
                if self.gaps.match(cells.text + cells.starts[i], cells.text + cells.ends[i]):
                    out[i] = self.default_bits
        return not cells.is_utf8 and find_bad_utf8(cells, target.problems)


cdef class TextConverter(Converter):
    """Cells as UTF-8 bytes end to end, and where each ends. With `raw` they are not checked."""

    cdef string default_text

    def __init__(self, gaps, default=b"", bint raw=False):
        super().__init__(np.int64, gaps)
        self.has_default, self.default_text = default is not None, default or b""
        self.reads_text, self.writes_text = not raw, True

    cdef bint convert(self, const Cells& cells, const Target& target) noexcept nogil:
        cdef int64_t* ends = <int64_t*>target.values
        cdef size_t most = cells.count * self.default_text.size(), used = target.text.size, size, i
        cdef const uint8_t* text
        cdef bint bad = False
        if self.reads_text and not cells.is_utf8:
            bad = find_bad_utf8(cells, target.problems)
        else:
            memset(target.problems, NONE, cells.count)
        for i in range(cells.count):
            most += cells.ends[i] - cells.starts[i]
        if not make_room(target.text, cells.count, most + SHORT_CELL):
            memset(target.problems, NO_MEMORY, cells.count)
            for i in range(cells.count):
                ends[i] = used
            return True
        cdef char* out = target.text.data
        cdef bint copies_all = (
            not bad and self.has_default and self.default_text.empty()
            and self.gaps.words.words.empty() and not self.gaps.usual_words
        )
        for i in range(cells.count):
            text, size = cells.text + cells.starts[i], cells.ends[i] - cells.starts[i]
            if not copies_all and (target.problems[i] or self.gaps.match(text, text + size)):
                if not (self.has_default or target.problems[i]):
                    target.problems[i], bad = GAP, True
                size = self.default_text.size()
                memcpy(out + used, self.default_text.data(), size)
            elif size <= SHORT_CELL:
                memcpy(out + used, text, SHORT_CELL)
            else:
                memcpy(out + used, text, size)
            used += size
            ends[i] = used
        target.text.size = used
        return bad


cdef bint make_room(TextBytes* text, size_t rows, size_t size) noexcept nogil:
    """Make room for `size` bytes from `rows` more rows. Returns whether there was memory."""
    text.rows_done += rows
    cdef size_t needed = text.size + size
    if needed <= text.capacity:
        return True
    # The rows so far predict the others, so that the bytes seldom have to move.
    cdef size_t expected = <size_t>(1.125 * needed * text.rows / text.rows_done)
    cdef size_t capacity = max(needed, min(expected, text.input_bytes), text.capacity * 3 // 2)
    cdef char* data = <char*>PyMem_RawRealloc(text.data, capacity)
    if data:
        text.data, text.capacity = data, capacity
    return data != NULL
