"""Arrays of what a text held, with no value changed and no allocation out of proportion."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema.casting import TEXT

EXACT_INTEGERS = 2**53
"""Up to here, float64 holds every integer."""
MAX_DEPTH = 100
"""How deeply the lists and dicts of a payload may nest."""
_SMALL_TEXT = 1 << 22
_MOST_PADDING = 16


def exact_numbers(numbers: list[int | float], nearest: NDArray[np.float64]) -> NDArray[Any]:
    """Return numbers, some of them large integers, in the first dtype that holds them all."""
    integers = [number for number in numbers if isinstance(number, int)]
    low, high = min(integers, default=0), max(integers, default=0)
    if len(integers) == len(numbers) and max(-low, high) > EXACT_INTEGERS:
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return np.array(numbers, dtype).reshape(nearest.shape)
    pairs = zip(numbers, nearest.ravel().tolist(), strict=True)
    if all(number == stored for number, stored in pairs if isinstance(number, int)):
        return nearest
    return np.array(numbers, object).reshape(nearest.shape)


def text_array(texts: list[str]) -> NDArray[Any]:
    """Return fixed-width strings, as SageMaker gives them, unless those would do harm.

    They drop trailing NULs, and one long text among many short ones makes them huge.
    """
    joined = "\n".join(texts) + "\n"
    wasteful = len(joined) * len(texts) > _SMALL_TEXT and (
        max(map(len, texts)) * len(texts) > max(_SMALL_TEXT, _MOST_PADDING * len(joined))
    )
    return np.array(texts, TEXT if wasteful or "\0\n" in joined else str)
