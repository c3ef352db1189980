from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t


cdef extern from "kernels.h":
    enum:
        PADDING
        BATCH_CELLS
        SHAPE_FRACTION
        SHAPE_LEADING_ZERO
        SHAPE_EMPTY
        SHAPE_OTHER
        SHAPE_MARK

    ctypedef struct Masks:
        uint64_t* separators
        uint64_t* line_ends
        uint64_t* quotes

    ctypedef struct Tails:
        pass

    ctypedef struct LongDecimals:
        uint64_t* digits
        int32_t* exponents
        uint8_t* is_read
        uint8_t* is_negative

    ctypedef void ChooseCells(
        const uint32_t*, const uint32_t*, size_t, size_t, uint32_t*, uint32_t*
    ) noexcept nogil

    ctypedef struct Kernels:
        const char* name
        bint (*classify)(const uint8_t*, size_t, uint8_t, Masks) noexcept nogil
        size_t (*many_positions)(const uint64_t*, size_t, uint32_t*) noexcept nogil
        size_t (*few_positions)(const uint64_t*, size_t, uint32_t*) noexcept nogil
        bint (*is_utf8)(const uint8_t*, size_t) noexcept nogil
        ChooseCells* by_row
        ChooseCells* by_column
        void (*read_tails)(
            const uint8_t*, const uint32_t*, const uint32_t*, size_t, uint8_t, Tails*
        ) noexcept nogil
        uint8_t (*decimals)(const Tails*, size_t, double, double*, uint8_t*) noexcept nogil
        bint (*long_decimals)(
            const uint8_t*, const uint32_t*, const uint32_t*, size_t, uint8_t, const uint8_t*, bint,
            Tails*, LongDecimals*,
        ) noexcept nogil
        bint (*to_floats)(const double*, size_t, float*) noexcept nogil

cdef extern from *:
    int __builtin_ctzll(uint64_t value) noexcept nogil
    int __builtin_clzll(uint64_t value) noexcept nogil
    void __builtin_prefetch(const void* address, int write, int locality) noexcept nogil
    ctypedef unsigned long long uint128 "unsigned __int128"

cdef const Kernels* kernels
