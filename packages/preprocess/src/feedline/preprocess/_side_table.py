"""The table of a lookup, with an index of its keys."""

from collections.abc import Container, Iterable, Sequence
from typing import Any, Self

import numpy as np

from feedline.preprocess._inputs import column_names, in_columns, naming_columns
from feedline.preprocess._key_index import KeyIndex
from feedline.preprocess._saved_columns import loaded_columns, saved_columns
from feedline.schema import Column, DataError, feature_of
from feedline.schema.columns import Indices, gather, row_count
from feedline.schema.errors import excerpt, listing


class SideTable:
    """The columns of `keys` are named as in the rows that are looked up.

    Defaults are an extra first row of `values`. `rows` says where each key was in the user's table,
    for error messages.
    """

    def __init__(
        self,
        keys: dict[str, Any],
        values: dict[str, Any],
        has_defaults: bool,
        rows: Indices | None = None,
    ):
        self.keys, self.values, self._has_defaults = keys, values, has_defaults
        count, columns = row_count(keys), list(keys.values())
        if row_count(values) != count + has_defaults:
            raise DataError("a lookup must have equally many keys and values")
        with naming_columns(*keys):
            self._index = KeyIndex([feature_of(column) for column in columns], count)
            numbers = self._index.add(columns)
        if len(self._index) != count:
            again = int(np.argmax(numbers != np.arange(1, count + 1)))
            both = [int(numbers[again]) - 1, again]
            first, second = both if rows is None else rows[both]
            raise DataError(
                f"Lookup: rows {first} and {second} of the table both have "
                f"{self._shown(columns, again)}. Keep one row for each key, or add a column to on=."
            )

    def __len__(self) -> int:
        return len(self._index)

    def find(self, keys: Sequence[Column]) -> dict[str, Any]:
        """Return the values for each row's key."""
        if len(keys) > 1:
            row_count(dict(zip(self.keys, keys, strict=True)))
        try:
            numbers = self._index.find(keys)
        except DataError as error:
            raise in_columns(list(self.keys), error) from None
        if not self._has_defaults:
            if not numbers.all():
                key = self._shown(keys, int(numbers.argmin()))
                raise DataError(
                    f"Lookup: the table has no row with {key}. Add one, or pass defaults= for "
                    "such rows; defaults={} gives them gaps."
                )
            numbers -= 1
        return gather(self.values, numbers)

    def keys_past_floats(self) -> list[str]:
        """Return the key's columns that hold integers which a float64 would round."""
        fits = self._index.accepts_floats
        return [name for place, name in enumerate(self.keys) if not fits[place]]

    def _shown(self, keys: Sequence[Any], row: int) -> str:
        values = (key[row] for key in keys)
        shown = (
            str(value) if isinstance(value, np.generic) else excerpt(value) for value in values
        )
        return ", ".join(f"{name}={value}" for name, value in zip(self.keys, shown, strict=True))

    def refuse_clashes(self, names: Container[str]) -> None:
        if clashes := [name for name in self.values if name in names]:
            raise DataError(
                f"Lookup: both the rows and the table have {listing(clashes)}. Give the lookup a "
                "prefix=, or name the columns= that it adds."
            )

    def with_only(self, names: Iterable[str]) -> Self:
        """Return a table of fewer values, which shares this one's index."""
        narrow = object.__new__(type(self))
        vars(narrow).update(vars(self), values={name: self.values[name] for name in names})
        return narrow

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.keys, self.values, self._has_defaults)

    def saved(self) -> dict[str, Any]:
        return {
            "keys": saved_columns(self.keys),
            "columns": saved_columns(self.values),
            "defaults": self._has_defaults,
        }

    @classmethod
    def loaded(cls, saved: dict[str, Any]) -> Self:
        keys, values = loaded_columns(saved["keys"]), loaded_columns(saved["columns"])
        column_names(keys, "a lookup")
        column_names(values, "a lookup")
        return cls(keys, values, bool(saved["defaults"]))
