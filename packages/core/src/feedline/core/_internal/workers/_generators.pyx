"""The states of random generators: a NumPy one for each row, and the seed of one of Python's."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t
from numpy.random cimport bitgen_t

import sys

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence

cnp.import_array()


cdef inline uint32_t hashed(uint32_t value, uint32_t* constant, uint32_t factor) noexcept:
    value ^= constant[0]
    constant[0] *= factor
    value *= constant[0]
    return value ^ (value >> 16)


cdef void write_state(uint64_t key, uint64_t position, uint64_t* state) noexcept:
    """NumPy promises never to change how a seed is mixed. These are its steps for four words."""
    cdef uint32_t[4] pool = [position, position >> 32, key, key >> 32]
    cdef uint32_t constant = 0x43B0D7E5U, word
    cdef int source, target
    for target in range(4):
        pool[target] = hashed(pool[target], &constant, 0x931E8875U)
    for source in range(4):
        for target in range(4):
            if source != target:
                word = hashed(pool[source], &constant, 0x931E8875U)
                word = 0xCA01F9DDU * pool[target] - 0x4973F715U * word
                pool[target] = word ^ (word >> 16)
    constant = 0x8B51F9DDU
    for target in range(4):
        state[target] = hashed(pool[2 * target % 4], &constant, 0x58F38DEDU)
        state[target] |= <uint64_t>hashed(pool[2 * target % 4 + 1], &constant, 0x58F38DEDU) << 32


cdef class RowSeed:
    """Stands for `SeedSequence(key << 64 | position)`, which is made only if more is asked."""

    cdef uint64_t key, position
    cdef object real

    cdef object sequence(self):
        if self.real is None:
            self.real = SeedSequence(int(self.key) << 64 | int(self.position))
        return self.real

    def generate_state(self, n_words, dtype=np.uint32):
        if n_words != 4 or dtype is not np.uint64:
            return self.sequence().generate_state(n_words, dtype)
        cdef cnp.npy_intp count = 4
        cdef cnp.ndarray state = cnp.PyArray_EMPTY(1, &count, cnp.NPY_UINT64, 0)
        write_state(self.key, self.position, <uint64_t*>state.data)
        return state

    def __getattr__(self, name):
        return getattr(self.sequence(), name)

    def __reduce__(self):
        return self.sequence().__reduce__()


ISpawnableSeedSequence.register(RowSeed)


cdef extern from *:
    """
    typedef struct { unsigned __int128 state, increment; } pcg_words;
    typedef struct { pcg_words* words; int has_spare; uint32_t spare; } pcg_state;

    static void seed_pcg(void* generator, const uint64_t* seed) {
        const unsigned __int128 factor =
            (unsigned __int128)2549297995355413924ULL << 64 | 4865540595714422341ULL;
        pcg_state* pcg = (pcg_state*)generator;
        pcg_words words;
        words.increment = ((unsigned __int128)seed[2] << 64 | seed[3]) << 1 | 1;
        words.state = ((unsigned __int128)seed[0] << 64 | seed[1]) + words.increment;
        words.state = words.state * factor + words.increment;
        memcpy(pcg->words, &words, sizeof words);
        pcg->has_spare = 0;
        pcg->spare = 0;
    }
    """
    void seed_pcg(void* generator, const uint64_t* seed)

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* value)


cdef inline Py_ssize_t holders(RowGenerators own) noexcept:
    return (
        Py_REFCNT(<PyObject*>own.generator)
        + Py_REFCNT(<PyObject*>own.bits)
        + Py_REFCNT(<PyObject*>own.seed)
    )


@cython.final
cdef class RowGenerators:
    """For each position, `np.random.default_rng(key << 64 | position)`, made when asked for.

    A new one takes longer than most draws, so the last is seeded anew if nobody has kept it.
    """

    cdef uint64_t key
    cdef const int64_t[:] positions
    cdef object generator, bits
    cdef RowSeed seed
    cdef void* state
    cdef Py_ssize_t own_holders

    def __init__(self, uint64_t key, positions):
        self.key, self.positions = key, positions

    def __len__(self):
        return self.positions.shape[0]

    def __getitem__(self, Py_ssize_t row):
        cdef uint64_t[4] words
        if not 0 <= row < self.positions.shape[0]:
            raise IndexError(row)
        if self.generator is None or holders(self) != self.own_holders or not can_reseed:
            self.make(self.positions[row])
            self.own_holders = holders(self)
        else:
            self.seed.position, self.seed.real = self.positions[row], None
            write_state(self.key, self.seed.position, words)
            seed_pcg(self.state, words)
        return self.generator

    cdef int make(self, uint64_t position) except -1:
        self.seed = RowSeed.__new__(RowSeed)
        self.seed.key, self.seed.position = self.key, position
        self.bits = PCG64(self.seed)
        self.generator = Generator(self.bits)
        self.state = (<bitgen_t*>PyCapsule_GetPointer(self.bits.capsule, "BitGenerator")).state
        return 0

    def lazy_rows(self):
        return self


cdef bint has_known_layout() except -1:
    """NumPy does not promise how PCG64 keeps its state, so look before writing there."""
    bits = PCG64(1)
    Generator(bits).integers(2**32, dtype=np.uint32)  # Now it has a spare half of a word.
    cdef char* state = <char*>(<bitgen_t*>PyCapsule_GetPointer(bits.capsule, "BitGenerator")).state
    cdef char* words = (<char**>state)[0]
    shown = bits.state
    if not 0 < words - <char*><PyObject*>bits < type(bits).__basicsize__:
        return False
    numbers = [shown["state"]["state"], shown["state"]["inc"]]
    return (
        words[:32] == b"".join([number.to_bytes(16, sys.byteorder) for number in numbers])
        and state[8:16] == np.array([1, shown["uinteger"]], np.uint32).tobytes()
    )


cdef bint can_reseed = has_known_layout()


# Python's `random.Random` is a Mersenne Twister. It does not keep its seed, but seeding and each
# twist of its state can be undone.
cdef enum:
    WORDS = 624
    MIDDLE = 397
    LONGEST_SEED = 600


def comes_from_a_seed(uint32_t[::1] state, Py_ssize_t most_twists):
    """Whether a seed, and at most this many twists, led to `state`, which is used up."""
    cdef uint32_t[WORDS] base
    cdef int i
    if state.shape[0] != WORDS:
        raise ValueError(f"a Mersenne Twister has {WORDS} words")
    base[0] = 19650218
    for i in range(1, WORDS):
        base[i] = 1812433253U * spread(base[i - 1]) + i
    for _ in range(most_twists + 1):
        if has_short_key(&state[0], base):
            return True
        untwist(&state[0])
    return False


cdef inline uint32_t spread(uint32_t word) noexcept:
    return word ^ (word >> 30)


cdef bint has_short_key(const uint32_t* state, const uint32_t* base) noexcept:
    """Seeding mixes the words of a key into `base`, again and again if there are few.

    Without a seed, the key is 624 words from the system, and so does not repeat.
    """
    cdef uint32_t[LONGEST_SEED + 6] mixed, key
    cdef uint32_t i
    for i in range(3, LONGEST_SEED + 6):
        mixed[i] = (state[i] + i) ^ (spread(state[i - 1]) * 1566083941U)
    for i in range(4, LONGEST_SEED + 6):
        key[i] = mixed[i] - (base[i] ^ (spread(mixed[i - 1]) * 1664525U))
    for i in range(5, LONGEST_SEED + 5):
        if key[i] == key[4] and key[i + 1] == key[5]:
            return True
    return False


cdef void untwist(uint32_t* state) noexcept:
    """Each word holds the top bit of the one that it replaced, and the other bits of the next."""
    cdef uint32_t later = replaced_bits(state, WORDS - 1), earlier
    cdef int i
    for i in range(WORDS - 1, -1, -1):
        earlier = replaced_bits(state, i - 1 if i else WORDS - 1)
        state[i] = later & 0x80000000U | earlier & 0x7FFFFFFFU
        later = earlier


cdef inline uint32_t replaced_bits(const uint32_t* state, int i) noexcept:
    cdef uint32_t bits = state[i] ^ state[i + MIDDLE if i < WORDS - MIDDLE else i + MIDDLE - WORDS]
    cdef uint32_t is_odd = bits >> 31
    return (bits ^ (0x9908B0DFU * is_odd)) << 1 | is_odd
