"""The protobuf wire format.

A reader takes bytes from the front of a Span and never looks past its end. It returns False where
the bytes are cut short or malformed. A writer returns the end of what it wrote, and its caller has
made room with `varint_size` and `delimited_size`. Fixed-width numbers are copied as they lie, so
the machine must be little-endian.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from * nogil:
    int __builtin_clzll(unsigned long long)

cdef enum:  # wire types
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    START_GROUP = 3
    END_GROUP = 4
    FIXED32 = 5

cdef enum:
    MAX_VARINT_BYTES = 10

cdef struct Span:
    const uint8_t* at
    const uint8_t* end

# `data` is what follows the tag and any length, so one unpacked number reads as a packed run.
cdef struct WireField:
    uint32_t number
    uint32_t type
    Span data


cdef inline Span span_of(const uint8_t[::1] data):
    cdef const uint8_t* start = &data[0] if data.shape[0] else <const uint8_t*>b""
    return Span(start, start + data.shape[0])


cdef inline size_t span_size(Span span) noexcept nogil:
    return span.end - span.at


cdef inline bint read_varint(Span* span, uint64_t* value) noexcept nogil:
    cdef const uint8_t* at = span.at
    cdef uint64_t total = 0
    cdef int shift = 0
    while at < span.end and shift < 7 * MAX_VARINT_BYTES:
        total |= <uint64_t>(at[0] & 0x7F) << shift
        if at[0] < 0x80:
            span.at, value[0] = at + 1, total
            return True
        at += 1
        shift += 7
    return False


cdef inline bint read_tag(Span* span, uint32_t* number, uint32_t* wire_type) noexcept nogil:
    cdef uint64_t tag = 0
    if not read_varint(span, &tag) or tag < 8 or tag >> 32:
        return False
    number[0], wire_type[0] = tag >> 3, tag & 7
    return True


cdef inline bint read_bytes(Span* span, uint64_t size, Span* data) noexcept nogil:
    if size > span_size(span[0]):
        return False
    data.at, data.end = span.at, span.at + size
    span.at += size
    return True


cdef inline bint read_delimited(Span* span, Span* data) noexcept nogil:
    """A length and that many bytes."""
    cdef uint64_t size = 0
    return read_varint(span, &size) and read_bytes(span, size, data)


cdef inline bint read_value(Span* span, uint32_t wire_type, Span* data) noexcept nogil:
    """The bytes that follow a tag of any type but a group's."""
    cdef uint64_t unused
    if wire_type == DELIMITED:
        return read_delimited(span, data)
    if wire_type == FIXED32 or wire_type == FIXED64:
        return read_bytes(span, 4 if wire_type == FIXED32 else 8, data)
    data.at = span.at
    if wire_type != VARINT or not read_varint(span, &unused):
        return False
    data.end = span.at
    return True


cdef inline bint skip_group(Span* span) noexcept nogil:
    """Pass the rest of a group and those inside it, counting depth so that no stack grows."""
    cdef size_t depth = 1
    cdef uint32_t number = 0, wire_type = 0
    cdef Span unused
    while depth:
        if not read_tag(span, &number, &wire_type):
            return False
        if wire_type == START_GROUP:
            depth += 1
        elif wire_type == END_GROUP:
            depth -= 1
        elif not read_value(span, wire_type, &unused):
            return False
    return True


cdef inline bint read_field(Span* message, WireField* field) noexcept nogil:
    """The next field, of any type. To skip an unknown field, read it and ignore it."""
    if not read_tag(message, &field.number, &field.type):
        return False
    if field.type != START_GROUP:
        return read_value(message, field.type, &field.data)
    field.data.at = field.data.end = message.at
    return skip_group(message)


cdef inline size_t count_varints(Span run) noexcept nogil:
    """How many varints end in a packed run."""
    cdef size_t count = 0, i
    for i in range(span_size(run)):
        count += run.at[i] < 0x80
    return count


cdef inline size_t varint_size(uint64_t value) noexcept nogil:
    return (640 - 9 * __builtin_clzll(value | 1)) >> 6


cdef inline size_t delimited_size(size_t size) noexcept nogil:
    """The size of a whole field with `size` bytes of data and a number below 16."""
    return 1 + varint_size(size) + size


cdef inline uint8_t* write_varint(uint8_t* out, uint64_t value) noexcept nogil:
    while value >= 0x80:
        out[0] = <uint8_t>value | 0x80
        out += 1
        value >>= 7
    out[0] = <uint8_t>value
    return out + 1


cdef inline uint8_t* write_tag(uint8_t* out, uint32_t number, uint32_t wire_type) noexcept nogil:
    return write_varint(out, <uint64_t>number << 3 | wire_type)


cdef inline uint8_t* open_delimited(uint8_t* out, uint32_t number, size_t size) noexcept nogil:
    """Write a field's tag and length; its `size` bytes of data go next."""
    return write_varint(write_tag(out, number, DELIMITED), size)


cdef inline uint8_t* write_delimited(
    uint8_t* out, uint32_t number, const void* data, size_t size
) noexcept nogil:
    out = open_delimited(out, number, size)
    memcpy(out, data, size)
    return out + size
