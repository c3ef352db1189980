"""Named columns with their features, and the short ways to write a feature."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from feedline.schema._base_feature import Feature, Shape
from feedline.schema._features import Bytes, Tensor, Text
from feedline.schema._timestamp import Timestamp
from feedline.schema.columns import Block, Column
from feedline.schema.errors import DataError, excerpt, listing, unknown_column

FeatureLike: TypeAlias = Any
"""A `Feature`, a NumPy dtype, `str`, `bytes`, or a dict of these."""

JSON_VERSION = 1


class Schema(Feature, Mapping[str, Feature]):
    """An ordered mapping from column names to features. It nests as a feature of its own.

    Args:
        columns: For each column a feature, a NumPy dtype, `str`, `bytes`, or a dict of these.

    Example:
        >>> from feedline.schema import Schema
        >>> schema = Schema({"age": "int32", "name": str})
        >>> schema
        Schema({'age': Tensor((), int32), 'name': Text()})
        >>> Schema.from_json(schema.to_json()) == schema
        True
    """

    def __init__(self, columns: Mapping[str, FeatureLike] | None = None):
        self._columns: dict[str, Feature] = {}
        for name, feature in (columns or {}).items():
            self.add_column(name, feature)

    def add_column(
        self, name: str, dtype_or_feature: FeatureLike, shape: Iterable[int | None] | None = None
    ) -> None:
        """Append a column.

        Args:
            name: Its name, which must be new.
            dtype_or_feature: A feature, a NumPy dtype, `str`, `bytes`, or a dict of these.
            shape: If given, the column is a `Tensor` of this shape and the given dtype.
        """
        if not isinstance(name, str):
            raise TypeError(f"column names are strings, got {name!r}")
        if name in self._columns:
            raise ValueError(f"the schema already has a column {name!r}")
        if shape is not None and isinstance(dtype_or_feature, Feature):
            raise TypeError(f"column {name!r}: shape= goes with a dtype, not with a feature")
        self._columns[name] = (
            as_feature(dtype_or_feature) if shape is None else Tensor(shape, dtype_or_feature)
        )

    def __getitem__(self, name: str) -> Feature:
        if name not in self._columns:
            raise unknown_column(name, self, "schema")
        return self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def get(self, name: str, default: Any = None) -> Any:
        """Return the feature of a column.

        Args:
            name: The name of the column.
            default: What to return if there is no such column.
        """
        return self._columns.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def encode_example(self, value: Any) -> dict[str, Any]:
        """Check one row, and return it in its stored form.

        Args:
            value: A dict with exactly the schema's columns.

        Raises:
            DataError: If a column is missing or unknown, or a value does not fit.
        """
        if not isinstance(value, Mapping) or value.keys() != self._columns.keys():
            found = listing(value) if isinstance(value, Mapping) else excerpt(value)
            raise DataError(f"expected a dict with the keys {listing(self)}, got {found}")
        encoded = {}
        for name, feature in self._columns.items():
            try:
                encoded[name] = feature.encode_example(value[name])
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from error
        return encoded

    def decode_example(self, stored: Any) -> dict[str, Any]:
        return {name: feature.decode_example(stored[name]) for name, feature in self.items()}

    def collate(self, values: list[Any]) -> Block:
        return {n: feature.collate([row[n] for row in values]) for n, feature in self.items()}

    def stored(self) -> "Schema":
        stored = {name: feature.stored() for name, feature in self.items()}
        return self if all(stored[name] is self[name] for name in self) else Schema(stored)

    def decode_column(self, stored: Column) -> Block:
        assert isinstance(stored, dict)
        return {name: self[name].decode_column(column) for name, column in stored.items()}

    def spec(self, leading: Shape = ()) -> dict[str, Any]:
        return {name: feature.spec(leading) for name, feature in self.items()}

    def arguments(self) -> dict[str, Any]:
        # A list, since tools that rewrite JSON may reorder an object's keys.
        return {"columns": [[name, feature.to_dict()] for name, feature in self.items()]}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls({name: Feature.from_dict(feature) for name, feature in arguments["columns"]})

    def to_json(self) -> str:
        """Versioned JSON that `from_json` reads, in this and every later release."""
        import json

        return json.dumps({"version": JSON_VERSION, **self.arguments()})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a schema back.

        Args:
            text: What `to_json` returned.

        Raises:
            DataError: If it is anything else, or comes from a later format version.
        """
        import json

        try:
            saved = json.loads(text)
            version = saved["version"]
            if version == JSON_VERSION:
                return cls.from_arguments(saved)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise DataError(f"this is not a schema's JSON: {error}") from error
        raise DataError(f"the schema has format version {excerpt(version)}; upgrade feedline")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return list(self.items()) == list(other.items())

    __hash__ = Feature.__hash__

    def __repr__(self) -> str:
        return f"Schema({self._columns!r})"


def as_feature(value: FeatureLike) -> Feature:
    """Return the feature that a value stands for.

    Args:
        value: A feature, a feature class, a NumPy dtype, `str`, `bytes`, or a dict of these.

    Raises:
        TypeError: If it is none of those.

    Example:
        >>> from feedline.schema import as_feature
        >>> as_feature(str), as_feature("float32")
        (Text(), Tensor((), float32))
    """
    if isinstance(value, Feature):
        return value
    if isinstance(value, Mapping):
        return Schema(value)
    if isinstance(value, type) and issubclass(value, Feature):
        return value()
    try:
        if value is None:  # NumPy would take it for float64
            raise TypeError
        dtype: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise TypeError(f"{value!r} is not a feature, a NumPy dtype, str or bytes") from None
    if dtype.kind in "UT":
        return Text()
    if dtype.kind == "S":
        return Bytes()
    if dtype.kind == "M" and (unit := np.datetime_data(dtype)[0]) in _TIMESTAMP_UNITS:
        return Timestamp(unit=_TIMESTAMP_UNITS[unit])
    return Tensor((), dtype)


_TIMESTAMP_UNITS = {"generic": "us"} | {unit: unit for unit in ("D", "s", "ms", "us", "ns")}
