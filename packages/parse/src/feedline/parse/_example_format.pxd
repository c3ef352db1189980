"""The keys of a tf.train.Example message, and the values under each."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy

from feedline.parse._wire cimport (
    DELIMITED, FIXED32, VARINT, Span, WireField, read_field, read_varint, span_size,
)


cdef enum:  # the fields of a Feature
    BYTES_LIST = 1
    FLOAT_LIST = 2
    INT64_LIST = 3

cdef enum Outcome:
    FINE, CUT_OFF, TOO_LARGE, BAD_HEADER, BAD_PAYLOAD, MALFORMED, OTHER_KIND, OTHER_KEY, NO_MEMORY

cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity

cdef struct Output:
    int kind
    bint present
    Span feature
    Buffer values
    Buffer ends

cdef struct Entries:  # a cursor over the keys of an Example
    Span example
    Span features
    Span key
    Span feature
    bint is_malformed


cdef inline bint reserve(Buffer* buffer, size_t more) noexcept nogil:
    if buffer.data and buffer.size + more <= buffer.capacity:
        return True
    cdef size_t capacity = max(buffer.size + more, 2 * buffer.capacity, 4096)
    cdef void* grown = realloc(buffer.data, capacity)
    if grown:
        buffer.data, buffer.capacity = <uint8_t*>grown, capacity
    return grown != NULL


cdef inline bint append(Buffer* buffer, const void* data, size_t size) noexcept nogil:
    if not reserve(buffer, size):
        return False
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size
    return True


cdef inline Outcome read_list(Span items, Output* output, int64_t* count) noexcept nogil:
    """Append the values of a BytesList, FloatList or Int64List, packed or not."""
    cdef WireField field
    cdef size_t size
    cdef int64_t end
    cdef uint64_t* number
    while items.at < items.end:
        if not read_field(&items, &field):
            return MALFORMED
        if field.number != 1:
            continue
        size = span_size(field.data)
        if output.kind == INT64_LIST:
            if field.type != DELIMITED and field.type != VARINT:
                return MALFORMED
            if not reserve(&output.values, 8 * size):
                return NO_MEMORY
            number = <uint64_t*>(output.values.data + output.values.size)
            end = 0
            while field.data.at < field.data.end:
                if not read_varint(&field.data, number + end):
                    return MALFORMED
                end += 1
            output.values.size += 8 * end
            count[0] += end
        elif output.kind == FLOAT_LIST:
            if (field.type != DELIMITED and field.type != FIXED32) or size % 4:
                return MALFORMED
            if not append(&output.values, field.data.at, size):
                return NO_MEMORY
            count[0] += size // 4
        else:
            end = output.values.size + size
            if field.type != DELIMITED:
                return MALFORMED
            if not (append(&output.values, field.data.at, size) and append(&output.ends, &end, 8)):
                return NO_MEMORY
            count[0] += 1
    return FINE


cdef inline Outcome read_feature(Output* output, int64_t* count) noexcept nogil:
    cdef WireField field
    cdef Span feature = output.feature
    cdef Outcome outcome = FINE
    count[0] = 0 if output.present else -1
    while output.present and outcome == FINE and feature.at < feature.end:
        if not read_field(&feature, &field):
            return MALFORMED
        if field.number <= INT64_LIST:
            if field.type != DELIMITED:
                return MALFORMED
            if field.number != <uint32_t>output.kind:
                return OTHER_KIND
            outcome = read_list(field.data, output, count)
    output.present = False
    return outcome


cdef inline Entries entries_of(Span example) noexcept nogil:
    cdef Span nothing = Span(example.at, example.at)
    return Entries(example, nothing, nothing, nothing, False)


cdef inline bint next_message(Span* parent, Span* message, bint* is_malformed) noexcept nogil:
    """Move to the next field with the number 1, if there is one."""
    cdef WireField field
    while parent.at < parent.end and not is_malformed[0]:
        if not read_field(parent, &field) or (field.number == 1 and field.type != DELIMITED):
            is_malformed[0] = True
        elif field.number == 1:
            message[0] = field.data
            return True
    return False


cdef inline bint next_entry(Entries* entries) noexcept nogil:
    """Move to the next key of an Example and its Feature, if there is one."""
    cdef Span entry = entries.features
    cdef WireField part
    while not next_message(&entries.features, &entry, &entries.is_malformed):
        if not next_message(&entries.example, &entries.features, &entries.is_malformed):
            return False
    entries.key = entries.feature = Span(entry.at, entry.at)
    while entry.at < entry.end and not entries.is_malformed:
        if not read_field(&entry, &part):
            entries.is_malformed = True
        elif part.number == 1 and part.type == DELIMITED:
            entries.key = part.data
        elif part.number == 2 and part.type == DELIMITED:
            # Protobuf would merge two Features; no writer makes them.
            entries.is_malformed = span_size(entries.feature) > 0
            entries.feature = part.data
    return not entries.is_malformed
