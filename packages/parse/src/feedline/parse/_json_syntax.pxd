from libc.stdint cimport uint8_t, uint16_t, uint64_t

ctypedef const uint8_t* Text


cdef extern from "json_syntax.h" nogil:
    enum:
        JSON_ABSENT, JSON_NULL, JSON_FALSE, JSON_TRUE, JSON_INTEGER, JSON_REAL, JSON_STRING
        JSON_ARRAY, JSON_OBJECT, JSON_LONG, JSON_SURROGATE
        JSON_MOST_DEPTH

    uint64_t json_word(Text at) noexcept
    Text skip_spaces(Text at) noexcept
    Text skip_colon(Text at) noexcept
    Text skip_string(Text at, uint16_t& kind) noexcept
    uint8_t* copy_string(Text at, Text end, uint8_t* out) noexcept
    Text skip_value(Text at, uint16_t& kind, int depth) noexcept
    uint64_t special_bytes(Text at) noexcept
