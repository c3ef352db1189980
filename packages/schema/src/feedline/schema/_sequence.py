"""The feature of lists."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from feedline.schema._base_feature import Feature, Shape
from feedline.schema._features import Tensor
from feedline.schema._ragged import Ragged
from feedline.schema._schema import FeatureLike, Schema, as_feature
from feedline.schema._text import materialize
from feedline.schema.columns import Column, Indices, concatenate, row_count, rows_of
from feedline.schema.errors import DataError, excerpt


class Sequence(Feature):
    """A list of values of one feature. A sequence of dicts is held as a dict of sequences.

    Args:
        feature: The feature of an item, or a dtype, `str`, `bytes` or dict that stands for one.
        length: The number of items, if it is the same in every row.

    Example:
        >>> from feedline.schema import Sequence
        >>> Sequence({"x": "int8"}).encode_example([{"x": 1}, {"x": 2}])
        {'x': array([1, 2], dtype=int8)}
    """

    def __init__(self, feature: FeatureLike, length: int | None = None):
        self.feature = as_feature(feature)
        (self.length,) = Tensor((length,)).shape
        self.shape, self.dtype = (self.length, *self.feature.shape), self.feature.dtype

    def fields(self) -> Schema | None:
        """The equivalent dict of sequences, if the items are dicts."""
        items = self.feature.fields() if isinstance(self.feature, Sequence) else self.feature
        if not isinstance(items, Schema):
            return None
        return Schema({name: Sequence(field, self.length) for name, field in items.items()})

    def encode_example(self, value: Any) -> Column:
        """Check one list, and return its items as a column.

        Args:
            value: The items. Dicts may also be given as one dict of lists.

        Raises:
            DataError: If the value does not fit.
        """
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise DataError(f"{excerpt(value)} is not a sequence")
        if isinstance(value, Mapping):
            for name, part in value.items():
                if isinstance(part, str | bytes):
                    raise DataError(f"{excerpt(part)} in the field {name!r} is not a sequence")
            row_count(value := dict(value))
        if self._is_one_tensor(value):
            with suppress(DataError):  # The items, one by one, tell which of them is wrong.
                return np.array(Tensor(self.shape, self.dtype).encode_example(value))
        items = rows_of(value)
        if self.length not in (None, len(items)):
            raise DataError(f"a sequence of {len(items)} items should have {self.length}")
        return self.feature.stored().collate([self.feature.encode_example(item) for item in items])

    def _is_one_tensor(self, value: Any) -> bool:
        """Whether the items are numbers of one type, which change alike together and alone."""
        item = self.feature
        if type(item) is not Tensor or None in item.shape or item.dtype.kind not in "biuf":
            return False
        if type(value) is np.ndarray:
            return value.dtype.kind in "biuf"
        return type(value) is list and set(map(type, value)) in ({int}, {float})

    def decode_example(self, stored: Any) -> Column:
        return self.feature.decode_column(self.feature.stored().collate(rows_of(stored)))

    def stored(self) -> "Sequence":
        item = self.feature.stored()
        return self if item is self.feature else Sequence(item, self.length)

    def decode_column(self, stored: Column) -> Column:
        if (fields := self.fields()) is not None:
            return fields.decode_column(stored)
        if isinstance(stored, Ragged):
            items, lengths = stored.values, stored.lengths
        else:
            assert isinstance(stored, np.ndarray)
            lengths = np.full(len(stored), stored.shape[1])
            items = stored.reshape(lengths.sum(), *stored.shape[2:])
        decoded = self.feature.decode_column(items)
        return stored if decoded is items else self.group(decoded, lengths)

    def group(self, items: Column, lengths: Indices) -> Column:
        """Make a column of sequences from a column of their items.

        Args:
            items: The items of all rows, end to end.
            lengths: How many of them each row takes.
        """
        if self.length is not None:
            items = materialize(items)  # A TextColumn has only one dimension.
        if self.length is None or not isinstance(items, np.ndarray):
            return Ragged.from_lengths(items, lengths)
        return items.reshape(len(lengths), self.length, *items.shape[1:])

    def __getitem__(self, name: str) -> Feature:
        """The feature of a field of the items."""
        if not isinstance(self.feature, Schema | Sequence):
            raise TypeError(f"the items of {self!r} have no fields")
        return self.feature[name]

    def collate(self, values: list[Any]) -> Column:
        if (fields := self.fields()) is not None:
            return fields.collate(values)
        if self.stored() is not self:
            return super().collate(values)
        if None not in self.shape:
            return self._collated(values)
        items = concatenate(values) if values else self.feature.collate([])
        items = self.feature.collate(items) if isinstance(items, list) else items
        return Ragged.from_lengths(items, [len(value) for value in values])

    def spec(self, leading: Shape = ()) -> Any:
        return self.feature.spec((*leading, self.length))

    def arguments(self) -> dict[str, Any]:
        return {"feature": self.feature.to_dict(), "length": self.length}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(Feature.from_dict(arguments["feature"]), arguments["length"])

    def __repr__(self) -> str:
        length = "" if self.length is None else f", length={self.length}"
        return f"Sequence({self.feature!r}{length})"
