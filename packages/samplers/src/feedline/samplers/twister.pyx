"""The values that NumPy's `RandomState` and Python's `random` draw, for many rows at once.

Both are the Mersenne Twister MT19937. Both get a number below a bound from some bits of a word,
and try the next word if it is too large. So each row starts where the row before happened to end.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memmove, memset

cdef enum:
    WORDS = 624
    SHIFT = 397
    LETTERS = 11  # There are as many lengths of a text, from FEWEST_LETTERS on.
    FEWEST_LETTERS = 10
    MOST_LETTERS = FEWEST_LETTERS + LETTERS - 1

ctypedef fused number_t:
    uint8_t
    int64_t


cdef inline uint32_t twisted(uint32_t word, uint32_t following, uint32_t far) noexcept nogil:
    cdef uint32_t joined = (word & 0x80000000U) | (following & 0x7FFFFFFFU)
    return far ^ (joined >> 1) ^ (-(following & 1U) & 0x9908B0DFU)


@cython.final
cdef class Twister:
    """The generator of `RandomState(seed)`, or one with the 624 words of a fresh `state`."""

    cdef uint32_t[WORDS] state, words
    cdef uint8_t[WORDS + MOST_LETTERS + 1] picks
    cdef Py_ssize_t used, picks_used, picks_made

    def __init__(self, uint32_t seed=0, state=None):
        cdef int i
        for i in range(WORDS):
            self.state[i] = seed if state is None else state[i]
            seed = 1812433253U * (seed ^ (seed >> 30)) + i + 1U
        self.used = WORDS

    cdef void refill(self) noexcept nogil:
        """Make all the words at once, in loops that compilers turn into vector code."""
        cdef uint32_t word
        cdef Py_ssize_t i
        for i in range(WORDS - SHIFT):
            self.state[i] = twisted(self.state[i], self.state[i + 1], self.state[i + SHIFT])
        for i in range(WORDS - SHIFT, WORDS - 1):
            self.state[i] = twisted(self.state[i], self.state[i + 1], self.state[i + SHIFT - WORDS])
        self.state[WORDS - 1] = twisted(self.state[WORDS - 1], self.state[0], self.state[SHIFT - 1])
        for i in range(WORDS):
            word = self.state[i] ^ (self.state[i] >> 11)
            word ^= (word << 7) & 0x9D2C5680U
            word ^= (word << 15) & 0xEFC60000U
            self.words[i] = word ^ (word >> 18)
        self.used = 0

    cdef inline uint64_t next_word(self) noexcept nogil:
        if self.used == WORDS:
            self.refill()
        self.used += 1
        return self.words[self.used - 1]

    cdef inline double next_float(self) noexcept nogil:
        cdef int64_t high = self.next_word() >> 5, low = self.next_word() >> 6
        return ((high << 26) | low) / 9007199254740992.0

    cdef inline void fill(
        self, number_t* out, Py_ssize_t count, uint32_t largest, uint32_t mask
    ) noexcept nogil:
        """A number that is too large is written too, and then overwritten, to spare a branch."""
        cdef number_t* end = out + count
        cdef uint32_t number
        while out < end:
            out[0] = number = self.next_word() & mask
            out += number <= largest

    cdef inline void fill_below_255(self, uint8_t* out, Py_ssize_t count) noexcept nogil:
        """As `fill`, for pixels. So few fail that it is quicker to take all and remove those."""
        cdef uint8_t* end = out + count
        cdef uint8_t* failed
        cdef const uint32_t* words
        cdef Py_ssize_t taken, i
        while out < end:
            if self.used == WORDS:
                self.refill()
            words, taken = &self.words[self.used], min(end - out, WORDS - self.used)
            self.used += taken
            for i in range(taken):
                out[i] = words[i]
            while (failed := <uint8_t*>memchr(out, 255, taken)) != NULL:
                taken -= failed + 1 - out
                out = <uint8_t*>memmove(failed, failed + 1, taken)
            out += taken

    cdef inline Py_ssize_t next_text(self, uint8_t* out) noexcept nogil:
        """Write `MOST_LETTERS` numbers of letters, and return how many of them the text has.

        Python picks a length and each letter from `LETTERS` choices, by the top 4 bits of a word.
        """
        cdef Py_ssize_t made, length, i
        cdef uint8_t pick
        while (made := self.picks_made - self.picks_used) <= MOST_LETTERS:
            memmove(self.picks, &self.picks[self.picks_used], made)
            self.refill()
            for i in range(WORDS):
                self.picks[made] = pick = self.words[i] >> 28
                made += pick < LETTERS
            self.picks_used, self.picks_made = 0, made
        length = FEWEST_LETTERS + self.picks[self.picks_used]
        memcpy(out, &self.picks[self.picks_used + 1], MOST_LETTERS)
        self.picks_used += 1 + length
        return length


@cython.final
cdef class Draw:
    """One kind of value, of which each row gets `count` times the latest value of each of `sizes`.

    `kind` is "uint8" or "int64" for numbers below `bound`, "float64" for those from 0 to 1, or
    "text". With `choices`, a number stands for that one of them. `kind` may also be a function,
    which is told the count and draws by itself. Past `most` values in a row, OverflowError is
    raised with this draw as its argument.
    """

    cdef Twister twister
    cdef bytearray values, letters
    cdef Py_ssize_t count, most, size, letters_size
    cdef tuple sizes
    cdef bytes choices
    cdef object function
    cdef char kind
    cdef uint64_t largest, mask
    cdef readonly int64_t latest

    def __init__(self, twister, kind, bound=1, count=1, sizes=(), choices=None, most=1 << 40):
        self.twister, self.count, self.sizes, self.most = <Twister?>twister, count, sizes, most
        self.largest, self.mask = bound - 1, (1 << (bound - 1).bit_length()) - 1
        self.function, self.kind = (kind, 0) if callable(kind) else (None, ord(kind[0]))
        self.choices, self.values, self.letters = choices, bytearray(), bytearray()
        if choices is not None and (kind != "uint8" or count != 1 or len(choices) != bound):
            raise ValueError("choices go with a single uint8, and are as many as its bound")

    cdef int draw_row(self) except -1:
        cdef Py_ssize_t count = self.count, i
        cdef double* floats
        for size in self.sizes:
            count = min(count, self.most + 1) * (<Draw?>size).latest
        if count > self.most:
            raise OverflowError(self)
        if self.kind == c"u":
            self.draw_bytes(<uint8_t*>more(self.values, &self.size, count), count)
        elif self.kind == c"i":
            self.draw_integers(<int64_t*>more(self.values, &self.size, 8 * count), count)
        elif self.kind == c"f":
            floats = <double*>more(self.values, &self.size, 8 * count)
            for i in range(count):
                floats[i] = self.twister.next_float()
        elif self.kind == c"t":
            for _ in range(count):
                self.draw_text()
        else:
            self.function(count)
        return 0

    cdef inline void draw_bytes(self, uint8_t* out, Py_ssize_t count) noexcept:
        if self.largest == 254 and count > 16:
            self.twister.fill_below_255(out, count)
        elif self.largest:
            self.twister.fill(out, count, self.largest, self.mask)
        else:
            memset(out, 0, count)
        if self.choices is not None and count:
            out[0] = (<const uint8_t*>self.choices)[out[0]]
            self.latest = out[0]

    cdef inline void draw_integers(self, int64_t* out, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i = 0
        cdef uint64_t number = 0
        if 0 < self.largest <= UINT32_MAX:
            self.twister.fill(out, count, self.largest, self.mask)
            return
        while i < count:
            if self.largest:
                number = self.twister.next_word() << 32
                number = (number | self.twister.next_word()) & self.mask
            out[i] = number
            i += number <= self.largest

    cdef inline int draw_text(self) except -1:
        cdef uint8_t* out = <uint8_t*>more(self.letters, &self.letters_size, MOST_LETTERS)
        cdef Py_ssize_t length = self.twister.next_text(out)
        self.letters_size -= MOST_LETTERS - length
        (<int64_t*>more(self.values, &self.size, 8))[0] = length
        return 0

    def take(self):
        """Return the bytes of the values since the last call. Those of text are its lengths."""
        values, self.values = self.values, bytearray()
        PyByteArray_Resize(values, self.size)
        self.size = 0
        return values

    def take_letters(self):
        """Return the texts since the last call, end to end."""
        cdef uint8_t* letter = <uint8_t*>PyByteArray_AS_STRING(self.letters)
        cdef Py_ssize_t i, size = self.letters_size
        for i in range(size):
            letter[i] = c"a" - 1 + letter[i] if letter[i] else c" "
        letters, self.letters, self.letters_size = self.letters, bytearray(), 0
        PyByteArray_Resize(letters, size)
        return letters


cdef inline char* more(bytearray buffer, Py_ssize_t* size, Py_ssize_t extra) except NULL:
    """Add to the used size of a buffer, and return where the new bytes go."""
    if size[0] + extra > len(buffer):
        PyByteArray_Resize(buffer, 4 * size[0] + extra)
    size[0] += extra
    return PyByteArray_AS_STRING(buffer) + size[0] - extra


def draw_rows(list draws, Py_ssize_t count):
    """Let each of `draws` in turn draw its values of a row, for `count` rows."""
    for _ in range(count):
        for draw in draws:
            (<Draw?>draw).draw_row()
