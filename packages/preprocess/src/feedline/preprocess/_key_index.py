"""Numbers for the distinct keys of one or several columns, for joins and groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._keys import (
    Values,
    as_keys,
    fit_in_floats,
    one_in_each_row,
    refuse_rounded,
)
from feedline.preprocess._values import as_times
from feedline.schema import Column, DataError, Feature, feature_of
from feedline.schema.errors import excerpt
from feedline.schema.gaps import is_gap
from feedline.schema.key_table import KeyTable

_NAT = np.iinfo(np.int64).min


class KeyIndex:
    """Numbers keys from 1 in the order of their arrival. A key with a gap in it has the number 0.

    Each column's values are numbered. The number of a key's first columns and that of its next
    one then make one int64, which is numbered in turn. It starts with room for `expected` keys.
    """

    def __init__(self, features: Sequence[Feature], expected: int = 0):
        for feature in features:
            if feature.shape or feature.dtype.kind not in "biufMTO":
                raise DataError(f"a key must be one text, number or time in a row, not {feature!r}")
        self._dtypes = [feature.dtype for feature in features]
        tables = [KeyTable() for _ in range(2 * len(features) - 2)] + [KeyTable(expected=expected)]
        self._values, self._pairs = tables[: len(features)], tables[len(features) :]
        self._whole = tables[-1]
        self.accepts_floats = [True] * len(features)
        """For each column, whether its known values stay distinct as float64."""

    def __len__(self) -> int:
        return self._whole.size

    def add(self, columns: Sequence[Column]) -> NDArray[np.int64]:
        """Return the number of each row's key, which is a new one if the key is."""
        return self._numbers(columns, adds=True)

    def find(self, columns: Sequence[Column]) -> NDArray[np.int64]:
        """Return the number of each row's key, or 0. Several threads may do so at once."""
        return self._numbers(columns, adds=False)

    def _numbers(self, columns: Sequence[Column], adds: bool) -> NDArray[np.int64]:
        found = []
        for place, column in enumerate(map(one_in_each_row, columns)):
            dtype, table = self._dtypes[place], self._values[place]
            keys = _keys_of(column, dtype)
            if adds:
                self.accepts_floats[place] &= fit_in_floats(column)
            if not self.accepts_floats[place]:
                refuse_rounded(column)
            if adds and dtype.kind == "M":
                table.add(keys[keys != _NAT])
            found.append(table.add(keys) if adds and dtype.kind != "M" else table.find(keys))
        numbers, *others = found
        for own, table in zip(others, self._pairs, strict=True):
            pairs = numbers << 32 | own
            if adds:
                table.add(pairs[(numbers > 0) & (own > 0)])
            numbers = table.find(pairs)
        return numbers


class Groups:
    """The columns that tell groups apart, with a row for each, and the groups' numbers from 1."""

    def __init__(self, keys: list[Any]):
        if not keys:
            raise DataError("its groups have no column")
        self.keys, self.index = keys, KeyIndex([feature_of(key) for key in keys], len(keys[0]))
        numbers = self.index.add(keys)
        if len(self.index) != len(numbers):
            raise DataError("it has a group twice, or one with a gap")


def _keys_of(values: Values, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "M":
        times = as_times(values)
        if times.dtype == dtype:
            return times.view(np.int64)
        converted = times.astype(dtype)  # A time that this unit cannot hold equals no key.
        return np.where(converted.astype(times.dtype) == times, converted.view(np.int64), _NAT)
    text = dtype.kind in "TO"
    try:
        return as_keys(values, text)
    except DataError:
        given = values.tolist()
        value = next((v for v in given if not is_gap(v) and isinstance(v, str) != text), given[0])
        raise DataError(
            f"the known keys are {'text' if text else 'numbers'}, and {excerpt(value)} is not. "
            "Read both with one type, as by types= of the reader."
        ) from None
