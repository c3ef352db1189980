"""The values of NumPy's and Python's generators, got with less work than asking for each takes.

Both draw a number below a bound from the bits of a 32-bit word, and try again if it is too large.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

_LETTERS = " abcdefghij"
_FEWEST_LETTERS, _MOST_LETTERS = 10, 20
# A length and a letter are both one of 11, and are chosen by the top four bits of a word.
_LETTER_OF_BYTE = "".join(16 * letter for letter in _LETTERS).encode().ljust(256)
_TOO_LARGE = bytes(range(16 * len(_LETTERS), 256))


class Numbers(np.random.RandomState):
    def __init__(self, seed: int):
        super().__init__(words := np.random.MT19937(0))
        self.seed(seed)
        self._next_word = words.random_raw

    def below(self, bound: int) -> Callable[[], int]:
        """Return a function that gives what `randint(bound)` would."""
        if not 1 < bound <= 1 << 32:
            return partial(self.randint, bound)
        mask, next_word = (1 << (bound - 1).bit_length()) - 1, self._next_word

        def draw() -> int:
            while (number := next_word() & mask) >= bound:
                pass
            return number

        return draw


def texts(seed: int) -> Iterator[str]:
    """Yield texts as if each came from `randint(10, 20)`, and as many `choice`s of a letter."""
    generator, letters = random.Random(seed), ""
    while True:
        top_bytes = generator.randbytes(4096)[3::4]
        letters, start = letters + top_bytes.translate(_LETTER_OF_BYTE, _TOO_LARGE).decode(), 0
        while start + _MOST_LETTERS < len(letters):
            stop = start + 1 + _FEWEST_LETTERS + _LETTERS.index(letters[start])
            yield letters[start + 1 : stop]
            start = stop
        letters = letters[start:]
