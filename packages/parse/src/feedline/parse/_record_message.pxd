"""Reading SageMaker's Record message: the tensors of its features and its label."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from feedline.parse._record_format cimport (
    ENTRY_KEY, ENTRY_VALUE, FEATURES, FLOAT32, FLOAT64, INT32, KEYS, LABEL, SHAPE, VALUES,
)
from feedline.parse._wire cimport (
    DELIMITED, FIXED32, FIXED64, VARINT, Span, WireField, count_varints, read_field, read_varint,
    span_size,
)


cdef enum:
    MAX_RANK = 16

cdef enum Fault:
    FINE, CUT_OFF, NO_MAGIC, BAD_PARTS, MALFORMED, NO_FEATURES, NO_TENSOR, BAD_SHAPE, BAD_KEYS
    UNLIKE

cdef struct Tensor:
    int kind  # 0 where there is none
    bint sparse
    size_t values, keys, rank
    uint64_t size  # of a row, with its zeros
    uint64_t[MAX_RANK] shape

cdef struct Output:  # where a tensor's numbers go next; NULL while they are only counted
    char* values
    int64_t* keys


cdef inline Fault read_message(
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


cdef inline Fault read_entry(
    Span entry, Tensor* tensor, Output* out, const Tensor* room
) noexcept nogil:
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
