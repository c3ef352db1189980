"""The values of a vocabulary: counting them, choosing them, and finding their ids."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._counts import Counts
from feedline.preprocess._keys import (
    EXACT_FLOATS,
    Values,
    as_keys,
    few_at_a_time,
    keys_of,
    values_of,
)
from feedline.schema import DataError, Ragged, TextColumn
from feedline.schema.casting import as_array
from feedline.schema.columns import Indices, concatenate, gather, sorted_order
from feedline.schema.key_table import KeyTable

_Counted = tuple[Ragged, NDArray[np.int64]]
"""Keys, and how often each was seen."""


class Categories:
    """Distinct keys with ids from 1. `shared` is their name, if several columns use them."""

    def __init__(self, text: bool, keys: Any, shared: str | bool = False):
        self.text, self.shared = bool(text), shared
        self._table = KeyTable(expected=len(keys[1] if isinstance(keys, tuple) else keys))
        self._table.add(keys)
        self.size = self._table.size

    @classmethod
    def of_values(cls, text: bool, values: Sequence[Any], shared: str | bool = False) -> Self:
        values = list(values)
        categories = cls(text, keys_of(values, bool(text)), shared)
        if categories.size != len(values):
            raise DataError("its vocabulary holds a value twice, or a missing one")
        categories.values = values
        return categories

    def ids_of(self, values: Values) -> NDArray[np.int64]:
        return self._table.find(as_keys(values, self.text))

    def _column(self) -> Values:
        data, offsets, _ = self._table.entries()
        return values_of(data, offsets, self.text)

    @cached_property
    def values(self) -> list[Any]:
        values: list[Any] = self._column().tolist()
        return values

    @cached_property
    def array(self) -> NDArray[Any]:
        try:
            return as_array(self.values) if self.values else np.empty(0, object)
        except DataError:  # No dtype holds bytes that are not UTF-8, or both -1 and 2**63.
            return np.array(self.values, object)

    @cached_property
    def fit_in_floats(self) -> bool:
        if not self.text:
            numbers = np.asarray(self._column())
            lowest, highest = numbers.min(initial=0), numbers.max(initial=0)
            return bool(lowest > -EXACT_FLOATS and highest < EXACT_FLOATS)
        if not self.shared:  # Only a shared vocabulary reads integers, as their digits.
            return False
        digits = (value.removeprefix("-") for value in self.values)
        return not any(len(number) > 15 and number.isdigit() for number in digits)


class CategoryCounter:
    """Counts the values of one column, or of all that share a vocabulary."""

    def __init__(self, min_count: int, max_size: int | None, shared: str | bool):
        self.limits, self.shared = (min_count, max_size), shared
        self.text = False
        """Whether any of its columns holds text. They all say so before the first value comes."""
        self.columns = 0
        self._counts = Counts()

    def add(self, values: Values) -> None:
        for rows in few_at_a_time(len(values)):
            self._counts.add(as_keys(values[rows], self.text))

    @cached_property
    def categories(self) -> Categories:
        least, most = self.limits
        kept: list[_Counted] = []
        for keys, counts in self._counts.totals():
            if most is not None and len(counts) >= most:
                least = max(least, int(np.partition(counts, 1 - most)[1 - most]))
            if least > 1:
                rows = np.flatnonzero(counts >= least)
                keys, counts = keys.take(rows), counts[rows]
            kept.append((keys, counts))
            if most is not None:  # Any number of values may have the same count.
                keys, counts = _joined(kept)
                _, rows = self._chosen(keys, counts)
                kept = [(keys.take(rows), counts[rows])]
        values = gather(*self._chosen(*_joined(kept)))
        if not self.text and len(values) and (math.isinf(values[0]) or math.isinf(values[-1])):
            raise DataError("an infinite number cannot be a category; clip it, or make it NaN")
        return Categories(self.text, as_keys(values, self.text), self.shared)

    def _chosen(self, keys: Ragged, counts: NDArray[np.int64]) -> tuple[Values, Indices]:
        """Return the keys' values, and the rows of those that get ids, in the order of the values.

        A tie goes to the first.
        """
        values = values_of(keys.values, keys.offsets, self.text)
        is_text = isinstance(values, TextColumn)
        order = sorted_order(keys.values, keys.offsets) if is_text else np.argsort(values)
        if (most := self.limits[1]) is not None and len(order) >= most:
            order = order[np.sort(np.argsort(-counts[order], kind="stable")[: most - 1])]
        return values, order

    def close(self) -> None:
        self._counts.close()


def _joined(groups: list[_Counted]) -> _Counted:
    if len(groups) == 1:
        return groups[0]
    keys, counts = (concatenate(list(parts)) for parts in zip(*groups, strict=True))
    return keys, counts
