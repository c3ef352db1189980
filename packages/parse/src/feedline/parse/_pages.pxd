"""Huge pages for large `bytes` and `str` results, which NumPy asks for on its own arrays."""

cdef extern from * nogil:
    """
    #include <stdint.h>
    #include <sys/mman.h>
    /* Faulting in small pages takes longer than filling them. A refusal changes nothing. */
    static inline void advise_huge_pages(void* start, size_t size) {
    #ifdef MADV_HUGEPAGE
        const uintptr_t offset = (uintptr_t)start % 4096;
        if (size >= 1 << 22) madvise((char*)start - offset, size + offset, MADV_HUGEPAGE);
    #endif
    }
    """
    void advise_huge_pages(void* start, size_t size)
