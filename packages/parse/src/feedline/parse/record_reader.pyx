"""RecordIO-protobuf to arrays. Each record is checked and measured before any array is made, so
no length that the bytes claim decides an allocation."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from feedline.parse._record_format cimport (
    FIRST_PART, FLOAT32, FLOAT64, HEADER_BYTES, INT32, LAST_PART, LAST_RECORD_FIELD, LENGTH_BITS,
    MAGIC, MIDDLE_PART, WHOLE, padded,
)
from feedline.parse._record_message cimport (
    BAD_KEYS, BAD_PARTS, BAD_SHAPE, CUT_OFF, FINE, MALFORMED, NO_FEATURES, NO_MAGIC, NO_TENSOR,
    UNLIKE, Fault, Output, Tensor, read_message,
)
from feedline.parse._wire cimport DELIMITED, Span, WireField, read_field, span_size

import numpy as np

from feedline.schema import DataError, SparseRows

cnp.import_array()

FAULTS = {
    CUT_OFF: "is cut off",
    NO_MAGIC: "does not start with RecordIO's magic number",
    BAD_PARTS: "has its parts out of order",
    MALFORMED: "is not a protobuf Record",
    NO_FEATURES: "has no features under the key 'values'",
    NO_TENSOR: "does not hold one tensor of float32, float64 or int32",
    BAD_SHAPE: "has a shape that does not fit its values",
    BAD_KEYS: "has keys that do not fit its values or its shape",
}
DTYPES = {FLOAT32: np.dtype(np.float32), FLOAT64: np.dtype(np.float64), INT32: np.dtype(np.int32)}


class RecordError(DataError):
    """`problem` is what is wrong with the record at `row` of those that were asked for."""

    def __init__(self, row, problem):
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self):
        return f"record {self.row + 1} {self.problem}"


def find_records(const uint8_t[::1] data, bint final=True):
    """The offsets of the whole records, and where the last ends. Unless `final`, more may come."""
    cdef const uint8_t* start = &data[0] if data.shape[0] else NULL
    cdef Span rest = Span(start, start + data.shape[0]), part
    cdef vector[int64_t] starts
    cdef int64_t end = 0
    cdef int flag = WHOLE
    cdef Fault fault = FINE
    with nogil:
        while not fault and end < data.shape[0]:
            fault = next_part(&rest, &part, &flag)
            if not fault and flag in (WHOLE, LAST_PART):
                starts.push_back(end)
                end = rest.at - start
    if fault and (final or fault != CUT_OFF):
        raise RecordError(starts.size(), FAULTS[fault])
    cdef cnp.ndarray result = np.empty(starts.size(), np.int64)
    if starts.size():
        memcpy(result.data, starts.data(), 8 * starts.size())
    return result, end


def read_records(const uint8_t[::1] data, const int64_t[::1] starts):
    """The features of the records at `starts`, as an array or `SparseRows`, and their labels."""
    cdef size_t rows = starts.shape[0], stored = 0, row
    if not rows:
        return np.empty((0, 0), np.float32), None
    for row in range(rows):
        if not 0 <= starts[row] < data.shape[0]:
            raise RecordError(row, FAULTS[CUT_OFF])
    cdef const uint8_t* base = &data[0]
    cdef const uint8_t* end = base + data.shape[0]
    cdef Tensor[2] first, found  # the features, then the label
    cdef Output[2] outputs = [Output(NULL, NULL), Output(NULL, NULL)]
    cdef vector[size_t] counts = vector[size_t](rows)
    cdef string joined
    cdef Fault fault = FINE
    with nogil:
        for row in range(rows):
            fault = read_record(Span(base + starts[row], end), &joined, found, outputs, NULL)
            if not row:
                memcpy(first, found, sizeof(first))
            if not fault and not (is_like(&found[0], &first[0]) and is_like(&found[1], &first[1])):
                fault = UNLIKE
            if fault:
                break
            counts[row] = found[0].values
            stored += found[0].values
    if fault == UNLIKE:
        raise RecordError(row, f"has {describe(found)}, but others have {describe(first)}")
    if fault:
        raise RecordError(row, FAULTS[fault])

    cdef cnp.ndarray values = np.empty(stored, DTYPES[first[0].kind]), labels = None
    cdef cnp.ndarray keys = np.empty(stored if first[0].sparse else 0, np.int64)
    cdef int64_t[::1] offsets = np.zeros(rows + 1, np.int64)
    outputs[0] = Output(values.data, <int64_t*>keys.data)
    if first[1].kind:
        labels = np.empty((rows, *shape_of(&first[1])), DTYPES[first[1].kind])
        outputs[1].values = labels.data
    with nogil:
        for row in range(rows):
            # A mapped file can change between the passes, so this one keeps to the first's counts.
            first[0].values, first[0].keys = counts[row], counts[row] * first[0].sparse
            fault = read_record(Span(base + starts[row], end), &joined, found, outputs, first)
            if not fault and found[0].values + found[1].values != counts[row] + first[1].values:
                fault = MALFORMED
            if fault:
                break
            offsets[row + 1] = offsets[row] + counts[row]
    if fault:
        raise RecordError(row, FAULTS[fault])
    if first[0].sparse:
        return SparseRows(values, keys, np.asarray(offsets), first[0].size), labels
    return values.reshape(rows, *shape_of(&first[0])), labels


cdef tuple shape_of(const Tensor* tensor):
    cdef size_t axis
    return tuple([tensor.shape[axis] for axis in range(tensor.rank)])


cdef str describe(const Tensor* pair):
    features = f"{'sparse' if pair[0].sparse else 'dense'} {DTYPES[pair[0].kind]} features"
    label = "no label"
    if pair[1].kind:
        sizes = "x".join(map(str, shape_of(&pair[1]))) or 1
        label = f"a label of {sizes} {DTYPES[pair[1].kind]}"
    return f"{features} of shape {shape_of(pair)} and {label}"


cdef inline bint is_like(const Tensor* one, const Tensor* other) noexcept nogil:
    return (
        one.kind == other.kind and one.sparse == other.sparse and one.rank == other.rank
        and not memcmp(one.shape, other.shape, 8 * one.rank)
    )


cdef inline Fault next_part(Span* rest, Span* part, int* flag) noexcept nogil:
    """Take one frame. `flag` is that of the frame before, and becomes this one's."""
    cdef uint32_t magic = MAGIC, word
    cdef bint continues = flag[0] in (FIRST_PART, MIDDLE_PART)
    if span_size(rest[0]) < HEADER_BYTES:
        return NO_MAGIC if memcmp(rest.at, &magic, min(span_size(rest[0]), 4)) else CUT_OFF
    if memcmp(rest.at, &magic, 4):
        return NO_MAGIC
    memcpy(&word, rest.at + 4, 4)
    cdef size_t size = word & ((1 << LENGTH_BITS) - 1)
    flag[0] = word >> LENGTH_BITS
    if flag[0] > LAST_PART or continues != (flag[0] >= MIDDLE_PART):
        return BAD_PARTS
    if HEADER_BYTES + padded(size) > span_size(rest[0]):
        return CUT_OFF
    part[0] = Span(rest.at + HEADER_BYTES, rest.at + HEADER_BYTES + size)
    rest.at += HEADER_BYTES + padded(size)
    return FINE


cdef Fault read_record(
    Span rest, string* joined, Tensor* found, Output* outputs, const Tensor* expected
) except? MALFORMED nogil:
    cdef Span record, frames = rest
    cdef int flag = WHOLE
    cdef size_t plain_strays
    cdef Fault fault = next_part(&rest, &record, &flag)
    if not fault and flag != WHOLE:
        # dmlc cuts a record where the magic number occurs in it, and leaves that out; other
        # writers leave nothing out. The lengths within the message tell which this was.
        fault = join_parts(frames, False, joined, &record)
        plain_strays = count_strays(record)
        if not fault:
            fault = join_parts(frames, True, joined, &record)
        if not fault and count_strays(record) > plain_strays:
            fault = join_parts(frames, False, joined, &record)
    return fault if fault else read_message(record, found, outputs, expected)


cdef Fault join_parts(
    Span rest, bint with_magic, string* joined, Span* record
) except? MALFORMED nogil:
    cdef uint32_t magic = MAGIC
    cdef int flag = WHOLE
    cdef Span part
    cdef Fault fault = FINE
    joined.clear()
    while not fault and flag != LAST_PART:
        fault = next_part(&rest, &part, &flag)
        if not fault:
            joined.append(<const char*>part.at, span_size(part))
            # dmlc cuts only at multiples of four.
            if with_magic and flag != LAST_PART and not span_size(part) % 4:
                joined.append(<const char*>&magic, 4)
    record.at = <const uint8_t*>joined.data()
    record.end = record.at + joined.size()
    return fault


cdef size_t count_strays(Span record) noexcept nogil:
    """How many fields a Record would not have; the largest number if this is no valid Record."""
    cdef Tensor[2] found
    cdef Output[2] nowhere = [Output(NULL, NULL), Output(NULL, NULL)]
    cdef WireField field
    cdef size_t strays = 0
    if read_message(record, found, nowhere, NULL):
        return <size_t>-1
    while read_field(&record, &field):
        strays += field.type != DELIMITED or field.number > LAST_RECORD_FIELD
    return strays
