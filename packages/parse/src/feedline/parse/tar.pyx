"""WebDataset: a tar archive in which adjacent files with one key make a sample."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport adjacent_find, sort
from libcpp.string cimport npos, string
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

from feedline.parse._tar_format cimport (
    BAD_HEADER, FILE, HARD_LINK, INCOMPLETE, LONG_EXTENSION, LONGEST_EXTENSION, OTHER_MEMBER,
    SPARSE_FILE, TOO_LARGE, ZEROS, next_member,
)
from feedline.parse._wire cimport Span, span_of, span_size

from collections import namedtuple

import numpy as np

from feedline.schema import DataError
from feedline.schema.errors import excerpt

cdef extern from * nogil:
    """
    #include <functional>
    static inline uint64_t hash_text(const std::string& text) {
        return std::hash<std::string>()(text);
    }
    """
    uint64_t hash_text(const string& text) noexcept

Contents = namedtuple("Contents", "data offsets present")
Contents.__doc__ = """One field of some samples. `present` says which of them have it. Their
contents are uint8 end to end, divided by `offsets`; or with no `offsets`, an array of `bytes`."""


cdef class Members:
    """A cursor over the files of an archive. `a/b.seg.PNG` has the key `a/b`, and a field."""

    cdef Span rest, contents
    cdef string name, key, field

    cdef int advance(self, uint64_t largest=UINT64_MAX) except -1 nogil:
        cdef int found = next_member(&self.rest, &self.name, &self.contents, largest)
        if found in (FILE, HARD_LINK, SPARSE_FILE) and not self.split():
            return OTHER_MEMBER
        return found

    cdef int split(self) except -1 nogil:
        """Returns false for a file with no suffix, a hidden one, and one under a `__name__`."""
        cdef size_t base = self.name.rfind(c"/") + 1, dot = self.name.find(c".", base), i
        cdef size_t top = min(self.name.find(c"/"), self.name.size())
        cdef const char* text = self.name.data()
        if dot == npos or dot == base:
            return False
        if top >= 4 and not memcmp(text, b"__", 2) and not memcmp(text + top - 2, b"__", 2):
            return False
        self.key.assign(text, dot)
        self.field.assign(text + dot + 1, self.name.size() - dot - 1)
        for i in range(self.field.size()):
            if c"A" <= self.field[i] <= c"Z":
                self.field[i] = self.field[i] + 32
        return True


cdef str shown(string name):
    return excerpt(name.decode("utf-8", "backslashreplace"), 200)


cdef class SampleScanner:
    """Finds the samples of one archive, piece by piece. Only the headers are read and checked.

    It refuses a sample of more than `largest` bytes, which counts all up to the next sample.
    """

    cdef uint64_t largest
    cdef int64_t offset  # of the piece in the archive
    cdef int64_t zero_blocks  # just before the piece
    cdef unordered_map[uint64_t, uint64_t] fields_by_key  # as hashes
    cdef string key
    cdef vector[uint64_t] fields

    def __init__(self, uint64_t largest=UINT64_MAX):
        self.largest = largest

    def scan(self, data, bint final):
        """Where each whole sample starts, and where the next piece must begin."""
        cdef Span whole = span_of(data)
        cdef Members members = Members()
        cdef vector[int64_t] starts
        cdef int64_t at = 0, zero_blocks = self.zero_blocks
        cdef int found = ZEROS
        members.rest = whole
        with nogil:
            while found in (FILE, ZEROS, OTHER_MEMBER):
                at = members.rest.at - whole.at
                if not starts.empty() and <uint64_t>(at - starts.back()) > self.largest:
                    found, at = TOO_LARGE, starts.back()
                    break
                found = members.advance(self.largest)
                if found in (FILE, OTHER_MEMBER) and zero_blocks == 1:
                    found = BAD_HEADER  # One block of zeros is a lost header, and no end mark.
                if found != INCOMPLETE:
                    zero_blocks = zero_blocks + 1 if found == ZEROS else 0
                if found != FILE:
                    continue
                if starts.empty() or members.key != self.key:
                    if not starts.empty():
                        self.end_sample()
                    starts.push_back(at)
                    self.key = members.key
                    self.fields.clear()
                self.fields.push_back(hash_text(members.field))
        if found != INCOMPLETE:
            raise self.error(found, members.name, at)
        if final:
            if not zero_blocks or any(data[at:]):
                raise self.error(found, members.name, at)
            if not starts.empty():
                self.end_sample()
            at = len(data)
        elif not starts.empty():  # More files of the last sample may follow.
            at, zero_blocks = starts.back(), 0
            starts.pop_back()
        self.offset += at
        self.zero_blocks = zero_blocks
        return array_of(starts), at

    cdef int end_sample(self) except -1 nogil:
        """A key may come again as a whole sample. With other fields, a sample was torn apart."""
        cdef uint64_t fields = 0, key = hash_text(self.key), field
        sort(self.fields.begin(), self.fields.end())
        if adjacent_find(self.fields.begin(), self.fields.end()) != self.fields.end():
            with gil:
                raise DataError(f"the sample {shown(self.key)} has one of its fields twice")
        for field in self.fields:
            fields += field
        if not self.fields_by_key.count(key):
            self.fields_by_key[key] = fields
        elif self.fields_by_key[key] != fields:
            with gil:
                raise DataError(
                    f"the files of the sample {shown(self.key)} are not next to each other. "
                    "Pack them again with tar --sort=name."
                )
        return 0

    cdef object error(self, int found, string name, int64_t at):
        at += self.offset
        if found == HARD_LINK:
            return DataError(
                f"{shown(name)} is a hard link, with no contents of its own. Pack it again with "
                "tar --hard-dereference."
            )
        if found == SPARSE_FILE:
            return DataError(f"{shown(name)} is a sparse file. Pack it again without --sparse.")
        if found == TOO_LARGE:
            return DataError(
                f"the sample or file at byte {at:,} is larger than the limit of "
                f"{self.largest:,} bytes. Split it, or store a path in its place."
            )
        if found == LONG_EXTENSION:
            return DataError(
                f"the name or PAX header at byte {at:,} is longer than the limit of "
                f"{LONGEST_EXTENSION >> 20} MiB"
            )
        if found == BAD_HEADER and not at:
            return DataError("it is not a tar archive, or its first header is damaged")
        if found == BAD_HEADER:
            return DataError(f"the archive is damaged: there is no valid header at byte {at:,}")
        return DataError(
            f"the archive is cut off: neither a whole member nor the end mark follows byte {at:,}"
        )


cdef object array_of(const vector[int64_t]& numbers):
    array = np.empty(numbers.size(), np.int64)
    cdef int64_t[::1] target = array
    if numbers.size():
        memcpy(&target[0], numbers.data(), 8 * numbers.size())
    return array


def list_sample(data):
    """The key of the sample that `data` holds, and the contents of each of its fields."""
    cdef Members members = Members()
    cdef int found = FILE
    members.rest = span_of(data)
    key, fields = b"", {}
    while found in (FILE, ZEROS, OTHER_MEMBER):
        found = members.advance()
        if found == FILE:
            key = members.key
            fields[members.field] = members.contents.at[:span_size(members.contents)]
    return key, fields


def read_samples(
    files, const int64_t[::1] file_numbers, const int64_t[::1] starts, const int64_t[::1] stops,
    forms,
):
    """Read the samples between `starts` and `stops` of `files[file_numbers]`.

    `forms` says for each field whether its contents are wanted "joined" or as "bytes", or may be
    "ignored". Returns the data and offsets of the keys, the `Contents` of each wanted field, and
    whether any sample has a field that `forms` lacks.
    """
    cdef size_t count = starts.shape[0], row, place
    cdef vector[Span] samples = spans_of(files, file_numbers, starts, stops)
    cdef unordered_map[string, size_t] places = {field: i for i, field in enumerate(forms)}
    cdef vector[Span] spans = vector[Span](places.size() * count, Span(NULL, NULL))
    cdef vector[int64_t] key_ends = [0]
    cdef string keys
    cdef Members members = Members()
    cdef bint has_others = False
    cdef int found
    with nogil:
        for row in range(count):
            members.rest, found = samples[row], FILE
            members.key.clear()
            while found in (FILE, ZEROS, OTHER_MEMBER):
                found = members.advance()
                if found == FILE and places.count(members.field):
                    spans[places[members.field] * count + row] = members.contents
                elif found == FILE:
                    has_others = True
            keys.append(members.key)
            key_ends.push_back(keys.size())
    fields = {
        field: copied(spans.data() + place * count, count, form == "joined")
        for place, (field, form) in enumerate(forms.items())
        if form != "ignored"
    }
    key_data = np.frombuffer(bytearray(keys), np.uint8)
    return (key_data, array_of(key_ends)), fields, has_others


cdef vector[Span] spans_of(
    files, const int64_t[::1] file_numbers, const int64_t[::1] starts, const int64_t[::1] stops
) except *:
    cdef vector[Span] wholes, spans
    cdef Span whole
    cdef Py_ssize_t row
    if not file_numbers.shape[0] == starts.shape[0] == stops.shape[0]:
        raise ValueError("each sample needs a file, a start and a stop")
    for file in files:
        wholes.push_back(span_of(file))
    for row in range(starts.shape[0]):
        whole = wholes.at(file_numbers[row])
        if not 0 <= starts[row] <= stops[row] <= <int64_t>span_size(whole):
            raise ValueError(f"sample {row} lies outside its file")
        spans.push_back(Span(whole.at + starts[row], whole.at + stops[row]))
    return spans


cdef object copied(const Span* spans, size_t count, bint joined):
    """Memory is claimed first, so that the copy, which may wait for a disk, needs no GIL."""
    present = np.zeros(count, bool)
    cdef uint8_t[::1] flags = present.view(np.uint8), target
    cdef vector[Span] sources
    cdef vector[int64_t] ends = [0]
    cdef vector[char*] targets
    cdef object[::1] slots
    cdef size_t i
    for i in range(count):
        if spans[i].at:
            flags[i] = True
            sources.push_back(spans[i])
            ends.push_back(ends.back() + span_size(spans[i]))
    if joined:
        target = data = np.empty(ends.back() + 1, np.uint8)
        for i in range(sources.size()):
            targets.push_back(<char*>&target[ends[i]])
    else:
        slots = data = np.empty(sources.size(), object)
        for i in range(sources.size()):
            slots[i] = PyBytes_FromStringAndSize(NULL, span_size(sources[i]))
            targets.push_back(PyBytes_AS_STRING(slots[i]))
    with nogil:
        for i in range(sources.size()):
            memcpy(targets[i], sources[i].at, span_size(sources[i]))
    if joined:
        return Contents(data[:ends.back()], array_of(ends), present)
    return Contents(data, None, present)
