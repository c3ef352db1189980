"""Quantiles of any number of values, in memory that grows with the logarithm of that number."""

import numpy as np
from numpy.typing import NDArray

EXACT_BELOW = 1 << 15


class Sketch:
    """A value on level `i` stands for `2**i`. A full level sends every other value up."""

    def __init__(self) -> None:
        self._levels: list[list[NDArray[np.float64]]] = []
        self._held: list[int] = []
        self._halvings: list[int] = []

    def add(self, values: NDArray[np.float64], level: int = 0) -> None:
        if level == len(self._levels):
            self._levels.append([])
            self._held.append(0)
            self._halvings.append(0)
        while len(values):
            room = EXACT_BELOW - self._held[level]
            part, values = values[:room].copy(), values[room:]
            self._levels[level].append(part)
            self._held[level] += len(part)
            if len(part) == room:
                ordered = np.sort(np.concatenate(self._levels[level]))
                self._levels[level], self._held[level] = [], 0
                # Taking the odd and the even ones in turn lets the errors cancel.
                self._halvings[level] += 1
                self.add(ordered[self._halvings[level] % 2 :: 2], level + 1)

    def edges(self, buckets: int) -> list[float]:
        """Return the last value of each bucket but the top one. Equal values share a bucket."""
        if not any(self._held):
            return []
        values = np.concatenate([part for level in self._levels for part in level])
        order = np.argsort(values)
        ranks = np.cumsum(np.repeat(1 << np.arange(len(self._held)), self._held)[order])
        values = values[order] + 0.0  # -0.0 and 0.0 sort in any order
        picked = values[np.searchsorted(ranks * buckets, ranks[-1] * np.arange(1, buckets))]
        below_top = values[values < values[-1]]
        if not len(below_top):
            return []
        return sorted(set(np.minimum(picked, below_top[-1]).tolist()))
