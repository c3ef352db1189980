"""A NumPy generator for each row, without the microseconds that a `SeedSequence` takes."""

cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t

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


cdef class RowGenerators:
    """For each position, `np.random.default_rng(key << 64 | position)`, made when asked for."""

    cdef uint64_t key
    cdef list positions

    def __init__(self, uint64_t key, positions):
        self.key, self.positions = key, positions.tolist()

    def __len__(self):
        return len(self.positions)

    def __getitem__(self, row):
        cdef RowSeed seed = RowSeed.__new__(RowSeed)
        seed.key, seed.position = self.key, self.positions[row]
        return Generator(PCG64(seed))

    def lazy_rows(self):
        return self
