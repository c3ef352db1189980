"""Getting the memory of a large result ready, just before it is written."""

cdef extern from * nogil:
    """
    #include <stdint.h>
    #include <sys/mman.h>
    /* One call for many pages is cheaper than a fault for each. A refusal changes nothing.
     * Huge pages are faster still at best, but several times slower in some virtual machines. */
    static inline void populate(void* start, size_t size) {
    #ifdef MADV_POPULATE_WRITE
        const uintptr_t offset = (uintptr_t)start % 4096;
        madvise((char*)start - offset, size + offset, MADV_POPULATE_WRITE);
    #endif
    }
    """
    void populate(void* start, size_t size)

cdef enum:
    AHEAD_BYTES = 262144  # so that the zeroed pages are still in the cache when they are filled

cdef struct Pages:
    char* ready
    char* end


cdef inline void reach(Pages* pages, void* at) noexcept nogil:
    """Call with each new place of writing."""
    if <char*>at >= pages.ready and pages.end - <char*>at > AHEAD_BYTES:
        populate(at, AHEAD_BYTES)
        pages.ready = <char*>at + AHEAD_BYTES
