"""The values of a vocabulary: counting them, choosing them, and finding their ids."""

import heapq
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._counts import Counts
from feedline.preprocess._key_table import KeyTable
from feedline.preprocess._keys import EXACT_FLOATS, Values, as_keys, keys_of, values_of
from feedline.schema import DataError
from feedline.schema.casting import as_array

_ROWS_AT_ONCE = 1 << 16


class Categories:
    """Distinct values with ids from 1. `shared` is their name, if several columns use them."""

    def __init__(self, text: bool, values: Sequence[Any], shared: str | bool = False):
        self.text, self.values, self.shared = bool(text), list(values), shared
        self._table = KeyTable()
        self._table.add(keys_of(self.values, self.text))
        if self._table.size != len(self.values):
            raise DataError("its vocabulary holds a value twice, or a missing one")

    def write_ids(self, values: Values, out: NDArray[np.int64]) -> None:
        self._table.look_up(as_keys(values, self.text), out)

    @cached_property
    def array(self) -> NDArray[Any]:
        try:
            return as_array(self.values) if self.values else np.empty(0, object)
        except DataError:  # No dtype holds bytes that are not UTF-8, or both -1 and 2**63.
            return np.array(self.values, object)

    @cached_property
    def fit_in_floats(self) -> bool:
        if self.text:  # Only a shared vocabulary reads integers, as their digits.
            numbers = (value.removeprefix("-") for value in self.values)
            return bool(self.shared) and not any(len(n) > 15 and n.isdigit() for n in numbers)
        return bool(max(map(abs, self.values), default=0) < EXACT_FLOATS)


class CategoryCounter:
    """Counts the values of one column, or of all that share a vocabulary."""

    def __init__(self, min_count: int, max_size: int | None, shared: str | bool):
        self.limits, self.shared = (min_count, max_size), shared
        self.text = False
        """Whether any of its columns holds text. They all say so before the first value comes."""
        self.columns = 0
        self._counts = Counts()

    def add(self, values: Values) -> None:
        for start in range(0, len(values), _ROWS_AT_ONCE):
            self._counts.add(as_keys(values[start : start + _ROWS_AT_ONCE], self.text))

    @cached_property
    def categories(self) -> Categories:
        _, most = self.limits
        if most is None:
            values = sorted(chain.from_iterable(values for _, values in self._frequent()))
        else:
            ranked = (zip((-n).tolist(), values, strict=True) for n, values in self._frequent())
            values = sorted(v for _, v in heapq.nsmallest(most - 1, chain.from_iterable(ranked)))
        if not self.text and values and np.isinf([float(values[0]), float(values[-1])]).any():
            raise DataError("an infinite number cannot be a category; clip it, or make it NaN")
        return Categories(self.text, values, self.shared)

    def _frequent(self) -> Iterator[tuple[NDArray[np.int64], list[Any]]]:
        """Yield the counts and the values of those that may be kept, in groups."""
        for keys, counts in self._counts.totals():
            least, most = self.limits
            if most is not None and len(counts) >= most:
                least = max(least, int(np.partition(counts, 1 - most)[1 - most]))
            rows = np.flatnonzero(counts >= least)
            yield counts[rows], values_of(keys.take(rows), self.text)

    def close(self) -> None:
        self._counts.close()
