"""Columns as JSON text, a row at a time."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from feedline.parse._json_syntax cimport special_bytes
from feedline.parse.formatting cimport write_json_number

import json

import numpy as np

from feedline.parse.formatting import can_format

cnp.import_array()

cdef extern from * nogil:
    int __builtin_ctzll(uint64_t word)

cdef enum:
    STEP = 32  # how many bytes are copied at once
    SLACK = 64
    LONGEST_NUMBER = 26
    LONGEST_ESCAPE = 6

cdef struct Member:
    const char* label
    size_t label_size
    const char* data
    size_t size  # of `data`, in bytes
    const int64_t* offsets  # Only text has them.
    const uint8_t* is_null
    bint is_json
    int kind
    int itemsize

# How each byte is written in a string. The last place has the length of that.
cdef char[256][8] SPELLINGS


def _fill_spellings():
    cdef int byte
    for byte in range(256):
        quoted = json.dumps(chr(byte)).encode()
        text = quoted[1:len(quoted) - 1] if byte < 127 else bytes([byte])
        entry = text.ljust(7) + bytes([len(text)])
        memcpy(SPELLINGS[byte], <const char*>entry, 8)


_fill_spellings()


def format_members(list members not None, bytes end not None, size_t rows):
    """Return for each row the label and value of each member, then `end`, as bytes and offsets.

    A member is `(label, values, offsets, is_null, is_json)`. `values` are numbers that
    `can_format`, or UTF-8 that `offsets` cut into rows. That becomes strings, unless it `is_json`.
    """
    cdef vector[Member] all_members
    cdef Member member
    cdef size_t end_size = len(end), most = rows * end_size + SLACK, row, i
    cdef cnp.ndarray values, offsets, is_null
    held = []
    for label, given, given_offsets, given_nulls, is_json in members:
        values, offsets = np.ascontiguousarray(given, given.dtype.newbyteorder("=")), None
        is_null = np.ascontiguousarray(given_nulls, bool).reshape(rows)
        padded = label + bytes(STEP)
        member = Member(
            padded, len(label), values.data, values.nbytes, NULL, <const uint8_t*>is_null.data,
            is_json, cnp.PyArray_TYPE(values), values.itemsize,
        )
        most += rows * (len(label) + LONGEST_NUMBER)
        if given_offsets is not None:
            offsets = np.ascontiguousarray(given_offsets, np.int64).reshape(rows + 1)
            if (np.diff(offsets, prepend=0, append=values.nbytes) < 0).any():
                raise ValueError(f"the offsets do not cut the text into {rows} rows")
            member.offsets = <const int64_t*>offsets.data
            # Pages that are never written cost nothing.
            most += (member.offsets[rows] - member.offsets[0]) * (1 if is_json else LONGEST_ESCAPE)
        elif values.size != rows or (rows and not can_format(values)):
            raise TypeError(f"{values.dtype} values are not {rows} numbers")
        held.append((padded, values, offsets, is_null))
        all_members.push_back(member)
    cdef cnp.ndarray text = np.empty(most, np.uint8), ends = np.zeros(rows + 1, np.int64)
    cdef int64_t* row_ends = <int64_t*>ends.data
    cdef const char* end_text = end
    cdef char* start = text.data
    cdef char* out = start
    with nogil:
        for row in range(rows):
            for i in range(all_members.size()):
                out = write_member(out, &all_members[i], row)
            memcpy(out, end_text, end_size)
            out += end_size
            row_ends[row + 1] = out - start
    return text[:out - start], ends


cdef inline char* write_member(char* out, const Member* member, size_t row) noexcept nogil:
    memcpy(out, member.label, STEP)
    if member.label_size > STEP:
        memcpy(out, member.label, member.label_size)
    out += member.label_size
    if member.is_null[row]:
        memcpy(out, b"null", 4)
        return out + 4
    if not member.offsets:
        value = member.data + row * member.itemsize
        return write_json_number(out, value, member.kind, member.itemsize)
    cdef const char* text = member.data + member.offsets[row]
    cdef size_t size = member.offsets[row + 1] - member.offsets[row]
    if member.is_json:
        memcpy(out, text, size)
        return out + size
    out[0] = c'"'
    out = write_escaped(out + 1, text, text + size, member.data + member.size)
    out[0] = c'"'
    return out + 1


cdef inline char* write_escaped(
    char* out, const char* at, const char* end, const char* readable_end
) noexcept nogil:
    cdef Py_ssize_t plain
    while at < end:
        if readable_end - at >= STEP:
            memcpy(out, at, STEP)
            plain = __builtin_ctzll(special_bytes(<const uint8_t*>at) | 1ULL << STEP)
            if plain >= end - at:
                return out + (end - at)
            at, out = at + plain, out + plain
        memcpy(out, SPELLINGS[<uint8_t>at[0]], 8)
        out += SPELLINGS[<uint8_t>at[0]][7]
        at += 1
    return out
