/* Vectors of VECTOR_BYTES. Included once per instruction set. */

typedef uint8_t Bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t Shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Offsets __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t Words __attribute__((vector_size(VECTOR_BYTES)));
typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));

template <class Vector> KERNEL_INLINE Vector load(const void *from) {
    Vector vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

template <class Vector> KERNEL_INLINE void store(void *to, Vector vector) {
    memcpy(to, &vector, sizeof vector);
}
