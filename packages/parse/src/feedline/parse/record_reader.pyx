"""RecordIO-protobuf to arrays. Each record is checked and measured before any array is made, so
no length that the bytes claim decides an allocation."""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from feedline.parse._record_format cimport (
    ENTRY_KEY, ENTRY_VALUE, FEATURES, FIRST_PART, FLOAT32, FLOAT64, HEADER_BYTES, INT32, KEYS,
    LABEL, LAST_PART, LAST_RECORD_FIELD, LENGTH_BITS, MAGIC, MIDDLE_PART, SHAPE, VALUES, WHOLE,
    padded,
)
from feedline.parse._wire cimport (
    DELIMITED, FIXED32, FIXED64, VARINT, Span, WireField, count_varints, read_field, read_varint,
    span_size,
)

import numpy as np

from feedline.schema import DataError, SparseRows

cnp.import_array()

cdef enum:
    MAX_RANK = 16

cdef enum Fault:
    FINE, CUT_OFF, NO_MAGIC, BAD_PARTS, MALFORMED, NO_FEATURES, NO_TENSOR, BAD_SHAPE, BAD_KEYS
    UNLIKE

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

cdef struct Tensor:
    int kind  # 0 where there is none
    bint sparse
    size_t values, keys, rank
    uint64_t size  # of a row, with its zeros
    uint64_t[MAX_RANK] shape

cdef struct Output:  # where a tensor's numbers go next; NULL while they are only counted
    char* values
    int64_t* keys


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


cdef Fault read_message(
    Span record, Tensor* found, Output* outputs, const Tensor* expected
) noexcept nogil:
    cdef Span[2] entries = [Span(NULL, NULL), Span(NULL, NULL)]
    cdef Span entry, key
    cdef WireField field, inner
    cdef const Tensor* room
    cdef Fault fault
    cdef int i
    while record.at < record.end:
        if not read_field(&record, &field):
            return MALFORMED
        if field.type != DELIMITED or field.number not in (FEATURES, LABEL):
            continue
        entry, key = field.data, Span(NULL, NULL)
        while entry.at < entry.end:
            if not read_field(&entry, &inner):
                return MALFORMED
            if inner.number == ENTRY_KEY and inner.type == DELIMITED:
                key = inner.data
        if span_size(key) == 6 and not memcmp(key.at, b"values", 6):
            entries[field.number == LABEL] = field.data  # as in any map, the last one counts
    if not entries[0].at:
        return NO_FEATURES
    for i in range(2):
        found[i].kind = found[i].sparse = found[i].values = found[i].keys = found[i].rank = 0
        if entries[i].at:
            room = expected + i if expected else NULL
            fault = read_entry(entries[i], found + i, outputs + i, room)
            if fault:
                return fault
    # From here on the shapes are those of the arrays, which is all that later checks can compare.
    if found[0].sparse:
        found[0].rank, found[0].shape[0] = 1, found[0].size
    if found[1].kind and found[1].size == 1:
        found[1].rank = 0
    return BAD_KEYS if found[1].sparse else FINE


cdef Fault read_entry(Span entry, Tensor* tensor, Output* out, const Tensor* room) noexcept nogil:
    """Protobuf merges a message that comes in several fields, so this adds to what is there."""
    cdef WireField value, field, run
    cdef Fault fault
    while read_field(&entry, &value):
        while value.number == ENTRY_VALUE and value.type == DELIMITED and span_size(value.data):
            if not read_field(&value.data, &field):
                return MALFORMED
            if field.type != DELIMITED or field.number not in (FLOAT32, FLOAT64, INT32):
                continue
            if tensor.kind not in (0, <int>field.number):
                return NO_TENSOR
            tensor.kind = field.number
            if room and room.kind != tensor.kind:
                return NO_TENSOR
            while span_size(field.data):
                if not read_field(&field.data, &run):
                    return MALFORMED
                fault = read_run(run, tensor, out, room)
                if fault:
                    return fault
    return settle_shape(tensor) if tensor.kind else NO_TENSOR


cdef inline Fault read_run(
    WireField run, Tensor* tensor, Output* out, const Tensor* room
) noexcept nogil:
    """Count a packed run, or one unpacked number. With `room`, copy it too."""
    cdef bint floats = run.number == VALUES and tensor.kind != INT32
    cdef size_t size = span_size(run.data), width = 8 if tensor.kind == FLOAT64 else 4
    cdef size_t count, i, _
    cdef uint32_t unpacked = VARINT if not floats else FIXED64 if width == 8 else FIXED32
    cdef uint64_t number = 0
    if run.number > SHAPE:
        return FINE
    if run.type not in (DELIMITED, unpacked):
        return MALFORMED
    if floats and size % width:
        return MALFORMED
    if not floats and size and run.data.at[size - 1] >= 0x80:
        return MALFORMED
    count = size // width if floats else count_varints(run.data)
    if run.number == SHAPE:
        while span_size(run.data):
            if tensor.rank == MAX_RANK or not read_varint(&run.data, &tensor.shape[tensor.rank]):
                return BAD_SHAPE
            tensor.rank += 1
    elif run.number == KEYS:
        tensor.keys += count
        if room:
            for _ in range(count):
                if tensor.keys > room.keys or not read_varint(&run.data, &number):
                    return MALFORMED
                if number >= room.size:
                    return BAD_KEYS
                out.keys[0] = number
                out.keys += 1
    else:
        tensor.values += count
        if not room:
            return FINE
        if tensor.values > room.values:
            return MALFORMED
        if floats:
            memcpy(out.values, run.data.at, size)
        if not floats:
            for i in range(count):
                if not read_varint(&run.data, &number):
                    return MALFORMED
                (<int32_t*>out.values)[i] = <int32_t>number
        out.values += count * width
    return FINE


cdef inline Fault settle_shape(Tensor* tensor) noexcept nogil:
    cdef size_t axis
    # An empty sparse row has a shape and nothing else.
    tensor.sparse = tensor.keys > 0 or (tensor.rank > 0 and not tensor.values)
    if tensor.sparse and (tensor.keys != tensor.values or not tensor.rank):
        return BAD_KEYS
    if not tensor.rank:
        tensor.rank, tensor.shape[0] = 1, tensor.values
    tensor.size = 1
    for axis in range(tensor.rank):
        if tensor.size and tensor.shape[axis] > <uint64_t>INT64_MAX // tensor.size:
            return BAD_SHAPE
        tensor.size *= tensor.shape[axis]
    return FINE if tensor.sparse or tensor.size == tensor.values else BAD_SHAPE
