"""The records of a TFRecord file, and the Examples in them as columns."""

from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from feedline.parse._example_format cimport (
    BAD_HEADER, BAD_PAYLOAD, BYTES_LIST, CUT_OFF, FINE, FLOAT_LIST, INT64_LIST, MALFORMED,
    NO_MEMORY, OTHER_KEY, OTHER_KIND, TOO_LARGE, Buffer, Entries, Outcome, Output, append,
    entries_of, next_entry, read_feature,
)
from feedline.parse._tfrecord_format cimport (
    FRAME, Crc32c, fastest_crc32c, find_payload, open_record, portable_crc32c,
)
from feedline.parse._wire cimport DELIMITED, Span, WireField, read_field, span_of, span_size

from collections import namedtuple

import numpy as np

from feedline.parse import simd
from feedline.schema import DataError
from feedline.schema.errors import excerpt

cdef extern from * nogil:
    void __builtin_prefetch(const void* address) noexcept

cdef enum:
    AHEAD = 8  # records between asking for memory and using it
    FEATURE_LISTS = 2  # the field that a SequenceExample adds to an Example
    IGNORED = -1  # in the place of an output's number

KINDS = {"bytes": BYTES_LIST, "float": FLOAT_LIST, "int64": INT64_LIST}
cdef dict NAMES = {number: name for name, number in KINDS.items()}
PROBLEMS = {
    CUT_OFF: "the file ends inside this record",
    BAD_HEADER: "the record's length fails its CRC check",
    BAD_PAYLOAD: "the record's contents fail their CRC check",
    TOO_LARGE: "the record is larger than the limit of {:,} bytes",
    MALFORMED: "the record is not a tf.train.Example",
    OTHER_KEY: "it has the key {}, which the first records lack. Declare it in types=, or choose "
    "the keys to read with columns=.",
}

Values = namedtuple("Values", "data offsets counts")
Values.__doc__ = """One key's values end to end: float32, int64, or the uint8 of strings that
`offsets` divides. `counts` has the number in each record, or -1 where the key is absent."""


class RecordError(DataError):
    """A record is damaged. `record` is its position among those that were being read."""

    def __init__(self, message, record):
        super().__init__(message)
        self.record = record

    def __reduce__(self):
        return type(self), (str(self), self.record)


cdef struct Slot:
    const uint8_t* key
    size_t size
    Py_ssize_t output


cdef object array_of(Buffer buffer, dtype, size_t lead=0):
    """A copy of the buffer, after `lead` zero bytes."""
    array = np.empty(lead + buffer.size, np.uint8)
    array[:lead] = 0
    cdef uint8_t[::1] target = array
    if buffer.size:
        with nogil:
            memcpy(&target[lead], buffer.data, buffer.size)
    return array.view(dtype)


cdef Crc32c current_crc():
    return <Crc32c>portable_crc32c if simd.current() == "portable" else fastest_crc32c()


def crc32c(data):
    cdef Span span = span_of(data)
    return current_crc()(span.at, span_size(span))


def find_records(file, bint final=True, uint64_t largest=UINT64_MAX):
    """The offsets of the whole records, and where the last ends. Unless `final`, more may come.

    Only the headers are read and checked. A payload may have up to `largest` bytes.
    """
    cdef Span whole = span_of(file), payload = whole
    cdef Crc32c crc = current_crc()
    cdef Buffer starts = Buffer(NULL, 0, 0)
    cdef int64_t start = 0
    cdef Outcome outcome = FINE
    try:
        with nogil:
            while outcome == FINE and <size_t>start < span_size(whole):
                outcome = find_payload(crc, whole, start, largest, &payload)
                if outcome == FINE and not append(&starts, &start, 8):
                    outcome = NO_MEMORY
                if outcome == FINE:
                    start += FRAME + span_size(payload)
        if outcome == NO_MEMORY:
            raise MemoryError
        if outcome != FINE and (final or outcome != CUT_OFF):
            raise RecordError(PROBLEMS[outcome].format(largest), starts.size // 8)
        return array_of(starts, np.int64), start
    finally:
        free(starts.data)


def list_keys(file, const int64_t[::1] starts):
    """The first kind of each key in the records at `starts`, or `None` if it is always empty."""
    cdef Span whole = span_of(file)
    cdef Crc32c crc = current_crc()
    cdef dict kinds = {}
    cdef Py_ssize_t row
    for row in range(starts.shape[0]):
        for key, kind in keys_of(crc, whole, starts[row], row).items():
            kinds[key] = kinds.get(key) or kind
    return kinds


cdef dict keys_of(Crc32c crc, Span file, size_t start, Py_ssize_t row):
    cdef Span payload = Span(NULL, NULL)
    cdef WireField field
    cdef Outcome outcome = open_record(crc, file, start, &payload)
    cdef Entries entries = entries_of(payload)
    cdef dict kinds = {}
    while outcome == FINE and next_entry(&entries):
        try:
            key = entries.key.at[:span_size(entries.key)].decode()
        except UnicodeError as error:
            raise RecordError(f"a key is not text: {error}", row) from None
        kinds[key] = NAMES.get(field.number) if read_field(&entries.feature, &field) else None
    if outcome != FINE or entries.is_malformed:
        raise RecordError(PROBLEMS[MALFORMED if outcome == FINE else outcome], row)
    while read_field(&payload, &field):
        if field.number == FEATURE_LISTS and field.type == DELIMITED and span_size(field.data):
            raise RecordError("it is a SequenceExample, and only Examples can be read", row)
    return kinds


cdef class ExampleParser:
    """Reads the keys of `kinds`, each "bytes", "float" or "int64". Threads may share it.

    It passes over the keys in `others` and refuses the rest, or by default passes over all.
    """

    cdef dict kinds
    cdef list keys
    cdef Slot* slots  # an open-addressed table of the keys
    cdef size_t mask
    cdef Crc32c crc
    cdef bint refuses_others

    def __cinit__(self, kinds, others=None):
        self.kinds, self.refuses_others = dict(kinds), others is not None
        self.keys = [name.encode() for name in dict.fromkeys([*kinds, *(others or ())])]
        self.crc, self.mask = current_crc(), (4 << len(self.keys).bit_length()) - 1
        self.slots = <Slot*>calloc(self.mask + 1, sizeof(Slot))
        if not self.slots:
            raise MemoryError
        cdef Span key
        for output, name in enumerate(self.keys):
            key = span_of(name)
            self.slot_of(key)[0] = Slot(
                key.at, span_size(key), output if output < len(kinds) else IGNORED
            )

    def __dealloc__(self):
        free(self.slots)

    cdef inline Slot* slot_of(self, Span key) noexcept nogil:
        """The key's slot, or the free one where it would go."""
        cdef size_t size = span_size(key), place = self.crc(key.at, size) & self.mask
        while self.slots[place].key and (
            self.slots[place].size != size or memcmp(self.slots[place].key, key.at, size)
        ):
            place = (place + 1) & self.mask
        return &self.slots[place]

    cdef inline Outcome find_features(self, Span example, Output* outputs) noexcept nogil:
        """Note where each wanted key's Feature lies. Of a repeated key the last one counts."""
        cdef Entries entries = entries_of(example)
        cdef Slot* slot
        while next_entry(&entries):
            slot = self.slot_of(entries.key)
            if slot.key and slot.output != IGNORED:
                outputs[slot.output].present, outputs[slot.output].feature = True, entries.feature
            elif not slot.key and self.refuses_others:
                return OTHER_KEY
        return MALFORMED if entries.is_malformed else FINE

    def parse(self, files, const int64_t[::1] file_numbers, const int64_t[::1] starts):
        """The `Values` by key of the records at `starts` in `files[file_numbers]`."""
        cdef Py_ssize_t count = starts.shape[0], width = len(self.kinds), row = 0, i = 0
        numbers = np.asarray(file_numbers)
        if len(numbers) != count or ((numbers < 0) | (numbers >= len(files))).any():
            raise ValueError("each start needs the number of its file")
        views = [memoryview(file) for file in files]
        counts = np.empty((width, count), np.int64)
        cdef int64_t[:, ::1] found = counts
        cdef Output* outputs = <Output*>calloc(width + 1, sizeof(Output))
        cdef Span* spans = <Span*>calloc(len(views) + 1, sizeof(Span))
        cdef Span payload
        cdef const uint8_t* later
        cdef Outcome outcome = FINE
        try:
            if not (outputs and spans):
                raise MemoryError
            for i, view in enumerate(views):
                spans[i] = span_of(view)
            for i, kind in enumerate(self.kinds.values()):
                outputs[i].kind = KINDS[kind]
            with nogil:
                for row in range(count):
                    if row + AHEAD < count:
                        later = spans[file_numbers[row + AHEAD]].at + starts[row + AHEAD]
                        for i in range(4):
                            __builtin_prefetch(later + 64 * i)
                    outcome = open_record(self.crc, spans[file_numbers[row]], starts[row], &payload)
                    if outcome == FINE:
                        outcome = self.find_features(payload, outputs)
                    i = 0
                    while outcome == FINE and i < width:
                        outcome = read_feature(&outputs[i], &found[i, row])
                        i += 1
                    if outcome != FINE:
                        break
            if outcome == OTHER_KEY:
                keys = keys_of(self.crc, spans[file_numbers[row]], starts[row], row)
                key = min(keys.keys() - {name.decode() for name in self.keys})
                raise RecordError(PROBLEMS[outcome].format(excerpt(key)), row)
            if outcome != FINE:
                raise self.error(outcome, row, i - 1)
            return {name: values_of(&outputs[i], counts[i]) for i, name in enumerate(self.kinds)}
        finally:
            if outputs:
                for i in range(width):
                    free(outputs[i].values.data)
                    free(outputs[i].ends.data)
            free(outputs)
            free(spans)

    cdef object error(self, Outcome outcome, Py_ssize_t row, Py_ssize_t output):
        if outcome == NO_MEMORY:
            return MemoryError()
        if outcome != OTHER_KIND:
            return RecordError(PROBLEMS[outcome], row)
        name, kind = list(self.kinds.items())[output]
        return RecordError(f"the key {name!r} holds another kind of values than {kind}", row)


cdef object values_of(Output* output, counts):
    if output.kind == BYTES_LIST:
        return Values(array_of(output.values, np.uint8), array_of(output.ends, np.int64, 8), counts)
    dtype = np.float32 if output.kind == FLOAT_LIST else np.int64
    return Values(array_of(output.values, dtype), None, counts)
