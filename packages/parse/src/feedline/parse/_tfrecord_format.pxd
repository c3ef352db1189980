"""The frame of a TFRecord: the payload's length, the payload, and a CRC after each."""

from libc.stdint cimport UINT64_MAX, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from feedline.parse._example_format cimport (
    BAD_HEADER, BAD_PAYLOAD, CUT_OFF, FINE, TOO_LARGE, Outcome,
)
from feedline.parse._wire cimport Span, span_size


cdef extern from "crc32c.h" nogil:
    ctypedef uint32_t (*Crc32c)(const uint8_t*, size_t) noexcept nogil
    uint32_t portable_crc32c(const uint8_t*, size_t) noexcept
    Crc32c fastest_crc32c()

cdef enum:
    HEADER = 12  # the length and its CRC
    FRAME = 16  # and the CRC of the payload


cdef inline bint crc_follows(Crc32c crc, const uint8_t* data, size_t size) noexcept nogil:
    cdef uint32_t found = crc(data, size), stored = 0
    memcpy(&stored, data + size, 4)
    return stored == <uint32_t>((found >> 15 | found << 17) + 0xA282EAD8U)


cdef inline Outcome find_payload(
    Crc32c crc, Span file, size_t start, uint64_t largest, Span* payload
) noexcept nogil:
    """Read and check only the header of the record at `start`."""
    cdef uint64_t size = 0
    if start > span_size(file) or span_size(file) - start < FRAME:
        return CUT_OFF
    if not crc_follows(crc, file.at + start, 8):
        return BAD_HEADER
    memcpy(&size, file.at + start, 8)
    if size > largest:
        return TOO_LARGE
    if size > span_size(file) - start - FRAME:
        return CUT_OFF
    payload.at = file.at + start + HEADER
    payload.end = payload.at + size
    return FINE


cdef inline Outcome open_record(Crc32c crc, Span file, size_t start, Span* payload) noexcept nogil:
    """Find the payload of the record at `start`, and check it too."""
    cdef Outcome outcome = find_payload(crc, file, start, UINT64_MAX, payload)
    if outcome == FINE and not crc_follows(crc, payload.at, span_size(payload[0])):
        return BAD_PAYLOAD
    return outcome
