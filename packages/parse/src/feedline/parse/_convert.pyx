"""The base of the converters, which turn cells into values, and the simple ones."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memcmp, memcpy, memset

from feedline.parse._cells cimport GAP, NO_MEMORY, NONE, NOT_UTF8, WRONG_TYPE, strip
from feedline.parse._decimal cimport spells
from feedline.parse.simd cimport kernels

import numpy as np

from feedline.schema.hashing import HASH_CELLS

cnp.import_array()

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

    With `usual_words` so do NA, N/A, #N/A, NaN and null, in any letter case.
    """

    def __init__(self, words=(), numbers=(), bint usual_words=False):
        self.words, self.numbers, self.usual_words = Words(list(words)), numbers, usual_words

    cdef bint match(self, const uint8_t* text, const uint8_t* end) noexcept nogil:
        if text == end or self.words.find(text, end) >= 0:
            return True
        return self.usual_words and end - text <= 4 and (
            spells(text, end, b"na") or spells(text, end, b"nan") or spells(text, end, b"null")
            or spells(text, end, b"n/a") or spells(text, end, b"#n/a") or spells(text, end, b"-nan")
        )

    cdef bint match_value(self, double value) noexcept nogil:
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
        if self.has_default and self.itemsize <= 8:
            self.default_bits = int.from_bytes(np.array(default, dtype).tobytes(), "little")

    cdef bint convert(self, Cells cells, Target target) noexcept nogil:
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
        out[0] = spells_any(text, end, b"true", b"1", b"t", b"yes", b"y")
        if out[0] or spells_any(text, end, b"false", b"0", b"f", b"no", b"n"):
            return NONE
        return WRONG_TYPE


cdef inline bint spells_any(
    const uint8_t* text, const uint8_t* end,
    const char* a, const char* b, const char* c, const char* d, const char* e,
) noexcept nogil:
    return (
        spells(text, end, a) or spells(text, end, b) or spells(text, end, c)
        or spells(text, end, d) or spells(text, end, e)
    )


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


cdef bint find_bad_utf8(Cells cells, uint8_t* problems) noexcept nogil:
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

    cdef bint convert(self, Cells cells, Target target) noexcept nogil:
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
    """Cells as StringDType. With `raw` they are not checked, and must be read back as bytes."""

    cdef string default_text

    def __init__(self, gaps, default=b"", bint raw=False):
        super().__init__(np.dtypes.StringDType(), gaps, default)
        self.default_text, self.reads_text = default or b"", not raw

    cdef bint convert(self, Cells cells, Target target) noexcept nogil:
        cdef bint bad = False
        if self.reads_text and not cells.is_utf8:
            bad = find_bad_utf8(cells, target.problems)
        else:
            memset(target.problems, NONE, cells.count)
        cdef cnp.npy_string_allocator* allocator = acquire_allocator(target.dtype)
        cdef const uint8_t* text
        cdef size_t size, i
        for i in range(cells.count):
            text, size = cells.text + cells.starts[i], cells.ends[i] - cells.starts[i]
            if self.gaps.match(text, text + size):
                text, size = <const uint8_t*>self.default_text.data(), self.default_text.size()
                if not self.has_default:
                    target.problems[i], bad = GAP, True
            if not target.problems[i] and pack_string(
                allocator, target.values + i * self.itemsize, <const char*>text, size
            ):
                target.problems[i], bad = NO_MEMORY, True
        release_allocator(allocator)
        return bad


# NumPy's own declarations ask for the GIL, which these functions do not need.
cdef extern from * nogil:
    """
    #define acquire_allocator(dtype) NpyString_acquire_allocator((PyArray_StringDTypeObject*)dtype)
    #define pack_string(allocator, slot, text, size) \\
        NpyString_pack(allocator, (npy_packed_static_string*)(slot), text, size)
    """
    cnp.npy_string_allocator* acquire_allocator(void* dtype)
    void release_allocator "NpyString_release_allocator"(cnp.npy_string_allocator* allocator)
    int pack_string(cnp.npy_string_allocator* allocator, char* slot, const char* text, size_t size)
