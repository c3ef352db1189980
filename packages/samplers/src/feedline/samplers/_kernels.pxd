from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"
    int __builtin_clzll(uint64_t value) noexcept nogil

cdef extern from "feistel.h":
    enum:
        FEISTEL_ROUNDS
        FEISTEL_TILE
    ctypedef struct Feistel:
        uint32_t keys[FEISTEL_ROUNDS]
        uint32_t high_size
        uint32_t low_bits
    ctypedef void (*FeistelTile)(Feistel network, uint64_t* values, int count) noexcept nogil
    FeistelTile feistel_for_this_cpu()

# A permutation of range(n): a table if it is small, else a network.
cdef struct Order:
    int64_t n
    const int64_t* table
    Feistel network

cdef Feistel network_for(uint64_t n, uint64_t key) noexcept nogil
cdef void permute_tile(Feistel network, uint64_t n, uint64_t* values, int count) noexcept nogil
cdef Order order_for(int64_t n, uint64_t key, const int64_t[::1] table) except *
cdef void apply_order(const Order* order, int64_t* values, int count) noexcept nogil


cdef inline uint64_t draw(uint64_t key, uint64_t position) noexcept nogil:
    """Output number `position` of SplitMix64 started from `key`."""
    cdef uint64_t x = key + (position + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)
