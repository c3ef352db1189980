"""Finding the values in JSON objects and arrays, and checking all of their text on the way."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

from feedline.parse._convert cimport Words
from feedline.parse._json_syntax cimport (
    JSON_ABSENT, JSON_ARRAY, JSON_FALSE, JSON_INTEGER, JSON_LONG, JSON_MOST_DEPTH, JSON_NULL,
    JSON_OBJECT, JSON_REAL, JSON_STRING, JSON_SURROGATE, JSON_TRUE, Text, copy_string, json_word,
    skip_colon, skip_spaces, skip_string, skip_value,
)
from feedline.parse.simd cimport PADDING

import re

import numpy as np

cnp.import_array()

ABSENT, NULL_, FALSE, TRUE = JSON_ABSENT, JSON_NULL, JSON_FALSE, JSON_TRUE
INTEGER, REAL, STRING = JSON_INTEGER, JSON_REAL, JSON_STRING
ARRAY, OBJECT, LONG, SURROGATE = JSON_ARRAY, JSON_OBJECT, JSON_LONG, JSON_SURROGATE
MOST_DEPTH = JSON_MOST_DEPTH

# How a key is most likely written: `size` bytes, of which `head` has the first eight.
cdef struct Spelling:
    uint64_t head, mask
    size_t size


@cython.final
cdef class Keys:
    """The keys that objects are expected to have, in their most likely order."""

    cdef Words words
    cdef vector[Spelling] spellings
    cdef vector[string] texts

    def __init__(self, names):
        encoded = [name.encode(errors="surrogatepass") for name in names]
        self.words = Words(encoded)
        for name in [*encoded, None]:
            if name is None or re.search(rb'["\\\x00-\x1f\xed]', name):
                text, head, mask = b"", 1, 0  # No text matches, so the key is looked up.
            else:
                text = b'"' + name + b'":'
                head = int.from_bytes(text[:8], "little")
                mask = int.from_bytes(b"\xff" * len(text[:8]), "little")
            self.texts.push_back(text)
            self.spellings.push_back(Spelling(head, mask, len(text)))

    def __len__(self):
        return self.spellings.size() - 1


@cython.final
cdef class ObjectSplitter:
    """Splits objects. `others` has the keys that were not expected, with their first rows."""

    cdef Keys keys
    cdef Text text, end
    cdef unordered_map[string, int64_t] first_rows
    cdef vector[uint8_t] scratch
    cdef string name

    def __init__(self, Keys keys not None, const uint8_t[::1] text):
        self.keys, self.text = keys, &text[0]

    @property
    def others(self):
        found = sorted([(pair.second, pair.first) for pair in self.first_rows])
        return {name.decode(errors="surrogatepass"): place >> 32 for place, name in found}

    def split(self, const uint32_t[:] starts, const uint32_t[:] ends, bint are_lines):
        """Return the starts, ends and kinds of the values by row and key, and which rows are bad.

        An empty span is a gap, unless the spans `are_lines`.
        """
        cdef size_t count = starts.shape[0], width = len(self.keys), row
        value_starts, value_ends = np.empty((2, count, width), np.uint32)
        value_kinds, bad = np.empty((count, width), np.uint16), np.zeros(count, np.uint8)
        cdef uint32_t* own_starts = <uint32_t*>cnp.PyArray_DATA(value_starts)
        cdef uint32_t* own_ends = <uint32_t*>cnp.PyArray_DATA(value_ends)
        cdef uint16_t* kinds = <uint16_t*>cnp.PyArray_DATA(value_kinds)
        cdef uint8_t[::1] is_bad = bad
        cdef Text at
        with nogil:
            for row in range(count):
                row_starts, row_ends = own_starts + row * width, own_ends + row * width
                row_kinds = kinds + row * width
                clear(row_starts, row_ends, row_kinds, width)
                at, self.end = self.text + starts[row], self.text + ends[row]
                if at == self.end:
                    is_bad[row] = are_lines
                    continue
                at = self.split_one(skip_spaces(at), row, row_starts, row_ends, row_kinds)
                if at == NULL or not is_blank(at, self.end):
                    is_bad[row] = True
                    clear(row_starts, row_ends, row_kinds, width)
        return value_starts, value_ends, value_kinds, bad.view(bool)

    cdef Text split_one(
        self, Text at, int64_t row, uint32_t* starts, uint32_t* ends, uint16_t* kinds
    ) except? NULL nogil:
        cdef const Spelling* spellings = self.keys.spellings.data()
        cdef const Spelling* likely
        cdef Text text = self.text, start
        cdef int32_t key = 0, width = self.keys.spellings.size() - 1
        cdef uint16_t kind = 0
        if at[0] != c"{":
            return NULL
        at = skip_spaces(at + 1)
        if at[0] == c"}":
            return at + 1
        while True:
            likely = spellings + key
            if json_word(at) & likely.mask == likely.head and (
                likely.size <= 8 or (
                    likely.size <= <size_t>(self.end - at)
                    and not memcmp(at + 8, self.keys.texts[key].data() + 8, likely.size - 8)
                )
            ):
                start = skip_spaces(at + likely.size)
            else:
                start = self.find_key(at, row, &key)
                if start == NULL:
                    return NULL
            at = skip_value(start, kind, 1)
            if at == NULL:
                return NULL
            if key < width:
                if kinds[key] != JSON_ABSENT:
                    return NULL
                starts[key], kinds[key] = start - text, kind
                ends[key] = (start if kind == JSON_NULL else at) - text
                key += 1
            at = skip_spaces(at)
            if at[0] != c",":
                return at + 1 if at[0] == c"}" else NULL
            at = skip_spaces(at + 1)

    cdef Text find_key(self, Text at, int64_t row, int32_t* key) except? NULL nogil:
        """Set `key` to a key's number, or past the last one. Returns the start of its value."""
        cdef uint16_t kind = 0
        cdef Text end = skip_string(at + 1, kind) if at[0] == c'"' else NULL
        if end == NULL:
            return NULL
        if self.scratch.size() < <size_t>(end - at) + PADDING:
            self.scratch.resize(end - at + PADDING)
        cdef uint8_t* name = self.scratch.data()
        cdef uint8_t* out = copy_string(at + 1, end - 1, name)
        key[0] = self.keys.words.find(name, out)
        if key[0] < 0:
            key[0] = self.keys.spellings.size() - 1
            self.name.assign(<char*>name, out - name)
            if not self.first_rows.count(self.name):  # The low bits keep a row's keys in order.
                self.first_rows[self.name] = row << 32 | (at - self.text)
        return skip_colon(end)


cdef inline void clear(
    uint32_t* starts, uint32_t* ends, uint16_t* kinds, size_t width
) noexcept nogil:
    cdef size_t key
    for key in range(width):
        starts[key], ends[key], kinds[key] = PADDING, PADDING, JSON_ABSENT


cdef inline bint is_blank(Text at, Text end) noexcept nogil:
    while at < end and at[0] in b" \t\r\n":
        at += 1
    return at == end


def kinds_by_key(const uint16_t[:, ::1] kinds):
    """Return the kinds of each column together. NumPy is slow to reduce rows this short."""
    cdef vector[uint16_t] seen = vector[uint16_t](kinds.shape[1])
    cdef Py_ssize_t row, key
    with nogil:
        for row in range(kinds.shape[0]):
            for key in range(kinds.shape[1]):
                seen[key] |= kinds[row, key]
    return seen


def split_arrays(const uint8_t[::1] text, const uint32_t[:] starts, const uint32_t[:] ends):
    """Return the starts, ends and kinds of the items of checked arrays, and each one's offset."""
    cdef size_t count = starts.shape[0], most = 0, found = 0, row
    for row in range(count):
        most += (ends[row] - starts[row]) // 2
    item_starts, item_ends = np.empty((2, most + 1), np.uint32)
    item_kinds, offsets = np.empty(most + 1, np.uint16), np.zeros(count + 1, np.int64)
    cdef uint32_t[::1] own_starts = item_starts, own_ends = item_ends
    cdef uint16_t[::1] kinds = item_kinds
    cdef int64_t[::1] row_ends = offsets
    cdef Text base = &text[0], at, end
    cdef uint16_t kind = 0
    with nogil:
        for row in range(count):
            at = base + starts[row]
            while starts[row] < ends[row] and at[0] in b"[,":
                at = skip_spaces(at + 1)
                end = skip_value(at, kind, 1)
                if end == NULL:  # The array is empty.
                    break
                own_starts[found], kinds[found] = at - base, kind
                own_ends[found] = (at if kind == JSON_NULL else end) - base
                found, at = found + 1, skip_spaces(end)
            row_ends[row + 1] = found
    return item_starts[:found], item_ends[:found], item_kinds[:found], offsets
