/* Vectors of VECTOR_BYTES. Included once per instruction set. */

typedef uint8_t Bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t SignedBytes __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t Words __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t UnsignedWords __attribute__((vector_size(VECTOR_BYTES)));
typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));

KERNEL_INLINE Words shift_right(Words words, int bits) {
    return (Words)((UnsignedWords)words >> bits);
}

static const double POWERS_OF_TEN[16] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
