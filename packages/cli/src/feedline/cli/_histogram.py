"""Exact counts in bounded memory, from one pass over values whose range is not known."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema import TextColumn
from feedline.schema.key_table import KeyTable

BINS = 16
_SMALLEST_EXPONENT = -1074


class Histogram:
    """Bin `k` holds the values from `k * 2**exponent` up to the next such edge.

    When the range outgrows `BINS` bins, neighbours are added together, so no count is estimated.
    """

    def __init__(self) -> None:
        self.low: Any = None
        self.high: Any = None
        self._exponent = _SMALLEST_EXPONENT
        self._counts: Counter[int] = Counter()

    def add(self, values: NDArray[Any]) -> None:
        """Takes integers, or finite floats."""
        if not len(values):
            return
        low, high = values.min(), values.max()
        self.low = low if self.low is None else min(self.low, low)
        self.high = high if self.high is None else max(self.high, high)
        self._widen(whole=values.dtype.kind != "f")
        first, exponent = _bin(self.low, self._exponent), self._exponent
        if values.dtype.kind == "f":
            bins = np.floor(np.ldexp(values, -exponent, dtype=np.float64)) - first
            if exponent > 0 and low < 0:  # A tiny negative number may have been scaled to zero.
                np.minimum(bins, -1 - first, out=bins, where=values < 0)
        else:
            bins = (values >> exponent) - values.dtype.type(first)
        self._counts.update(dict(enumerate(np.bincount(bins.astype(np.intp)).tolist(), first)))

    def _widen(self, whole: bool) -> None:
        # Floats hold a bin's number exactly only up to 2**53.
        largest = 0 if whole else math.frexp(max(abs(self.low), abs(self.high)) or 5e-324)[1] - 53
        half_span = float(self.high) / 2 - float(self.low) / 2
        guess = math.frexp(half_span)[1] - 5 if half_span and not whole else _SMALLEST_EXPONENT
        exponent = max(self._exponent, largest, guess)
        while _bin(self.high, exponent) - _bin(self.low, exponent) >= BINS:
            exponent += 1
        if exponent > self._exponent:
            merged: Counter[int] = Counter()
            for number, count in self._counts.items():
                merged[number >> (exponent - self._exponent)] += count
            self._exponent, self._counts = exponent, merged

    def bins(self) -> tuple[list[Any], list[int]]:
        """The edges and the counts. The outer edges are the least and the greatest value."""
        first, last = (_bin(value, self._exponent) for value in (self.low, self.high))
        is_float = isinstance(self.low, np.floating)
        inner = [
            math.ldexp(number, self._exponent) if is_float else number << self._exponent
            for number in range(first + 1, last + 1)
        ]
        return [self.low, *inner, self.high], [self._counts[k] for k in range(first, last + 1)]


def _bin(value: Any, exponent: int) -> int:
    top, bottom = value.item().as_integer_ratio()
    return int((top << max(-exponent, 0)) // (bottom << max(exponent, 0)))


class Frequent:
    """Counts of the commonest values (Misra and Gries). Each is at most `undercount` too low."""

    def __init__(self, capacity: int):
        self._table, self._capacity, self.undercount = KeyTable(), capacity, 0

    def __len__(self) -> int:
        return self._table.size

    def add(self, values: NDArray[np.int64] | TextColumn) -> None:
        """Empty text is not counted."""
        self._table.add((values.data, values.offsets) if isinstance(values, TextColumn) else values)
        if len(self) > self._capacity:
            data, offsets, counts = self._table.entries()
            cut = int(np.partition(counts, -self._capacity - 1)[-self._capacity - 1])
            kept = TextColumn(data, offsets).take(np.flatnonzero(counts > cut))
            self._table = KeyTable()
            self._table.add((kept.data, kept.offsets), counts[counts > cut] - cut)
            self.undercount += cut

    def most_common(self, count: int) -> list[tuple[bytes, int]]:
        """Return the bytes of values with their counts. Of equally common ones, the first wins."""
        data, offsets, counts = self._table.entries()
        places = np.argsort(-counts, kind="stable")[:count].tolist()
        return [(data[offsets[i] : offsets[i + 1]].tobytes(), int(counts[i])) for i in places]
