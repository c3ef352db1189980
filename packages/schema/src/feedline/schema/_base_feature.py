"""A feature says what one value of a column is. This is the base class of all features."""

from collections.abc import Iterable
from copy import copy
from inspect import signature
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from feedline.schema.casting import TEXT, cast
from feedline.schema.columns import Column, collate, rows_of
from feedline.schema.errors import DataError, excerpt
from feedline.schema.gaps import GapRule

Shape: TypeAlias = tuple[int | None, ...]


class Spec(NamedTuple):
    """The shape and dtype of a value, or of a batch.

    Args:
        shape: The size of each dimension. `None` is one that varies.
        dtype: The NumPy dtype.
    """

    shape: Shape
    dtype: np.dtype[Any]


_CODING = "encode_example", "decode_example"


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("feedline.")


class Feature:
    """The type of a column. A subclass is saved to JSON under its class name.

    A subclass gives `shape`, `dtype` and `encode_example`. If its constructor takes arguments, it
    also gives `arguments`.

    Example:
        >>> from feedline.schema import Feature
        >>> class Percent(Feature):
        ...     dtype = float
        ...     def encode_example(self, value):
        ...         return float(value.removesuffix("%")) / 100
        >>> Percent().encode_example("25%")
        0.25
    """

    shape: Shape = ()
    dtype: np.dtype[Any] = np.dtype(object)
    gaps: tuple[GapRule, ...] = ()
    """How `decode` reads gaps: by one rule, or by one for each value of a row."""
    _read_in_bulk: ClassVar[bool] = False
    _kinds: ClassVar[dict[str, type["Feature"]]] = {}

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("dtype"), type | str):
            cls.dtype = plain_dtype(cls.dtype)
        base: Any = next(kind for kind in cls.__mro__ if _is_built_in(kind))
        overrides_coding = any(getattr(cls, name) is not getattr(base, name) for name in _CODING)
        if overrides_coding and base._read_in_bulk:
            raise TypeError(
                f"readers convert a {base.__name__} column in bulk, and would skip the "
                f"encoding or decoding of {cls.__name__}. Subclass Feature, and give it a dtype."
            )
        # A class that is defined again, as in a notebook, takes the place of the old one.
        if not _is_built_in(Feature._kinds.setdefault(cls.__name__, cls)):
            Feature._kinds[cls.__name__] = cls

    def encode_example(self, value: Any) -> Any:
        """Check one value, and return it in its stored form.

        Args:
            value: The value in one row.

        Raises:
            DataError: If the value does not fit.
        """
        raise NotImplementedError

    def decode_example(self, stored: Any) -> Any:
        """Turn a stored value into the one that training code gets.

        Args:
            stored: What `encode_example` returned.
        """
        return stored

    def collate(self, values: list[Any]) -> Column:
        """Make one column, as training code gets it, from the values of its rows.

        Args:
            values: What `encode_example` returned for each row.
        """
        if (stored := self.stored()) is not self:
            return self.decode_column(stored.collate(values))
        return self._column_of(values)

    def _collated(self, values: list[Any]) -> Column:
        column: Column = collate(values, self.shape, self.dtype)
        return column

    def _column_of(self, values: list[Any]) -> Column:
        column = self._collated(values)
        if isinstance(column, np.ndarray) and self.dtype not in (column.dtype, object):
            return cast(column, self.dtype)
        return column

    def stored(self) -> "Feature":
        """Return the feature of what `encode_example` returns, which may be this one."""
        if type(self).decode_example is Feature.decode_example:
            return self
        tensor = Feature._kinds["Tensor"]  # Its module imports this one.
        return tensor.from_arguments({"shape": self.shape, "dtype": self.dtype})

    def decode_column(self, stored: Column) -> Column:
        """Do what `decode_example` does, for a whole column.

        Args:
            stored: A column of the feature that `stored()` returns.
        """
        if type(self).decode_example is Feature.decode_example:
            return stored
        return self._column_of([self.decode_example(value) for value in rows_of(stored)])

    def spec(self, leading: Shape = ()) -> Any:
        """Return the `Spec` of a value, or of a batch of them.

        Args:
            leading: The batch dimensions, which go before the shape of a value.
        """
        return Spec((*leading, *self.shape), self.dtype)

    def arguments(self) -> dict[str, Any]:
        """Return what the constructor needs to make this feature again, as JSON values."""
        return {}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        """Make a feature of this class again.

        Args:
            arguments: What `arguments` returned.
        """
        if cls.arguments is Feature.arguments and signature(cls).parameters:
            raise DataError(f"{cls.__name__} was saved without its arguments; define arguments()")
        return cls(**arguments)

    def to_dict(self) -> dict[str, Any]:
        """Describe this feature in JSON values, for `from_dict`."""
        gaps = {"gap_rules": [rule.to_dict() for rule in self.gaps]} if self.gaps else {}
        return {"type": type(self).__name__, **self.arguments(), **gaps}

    def with_gaps(self, rules: Iterable[GapRule]) -> Self:
        """Return a copy that reads missing values by other rules.

        Args:
            rules: No rule, one for the column, or one for each value of a row.

        Raises:
            DataError: If the number of rules does not fit the shape.
        """
        feature, given = copy(self), tuple(rules)
        if len(given) > 1 and len(given) != np.prod([size or 0 for size in self.shape]):
            raise DataError(f"{len(given)} rules for gaps do not fit the shape {self.shape}")
        feature.gaps = tuple(map(self._with_plain_default, given)) if any(given) else ()
        return feature

    def _with_plain_default(self, rule: GapRule) -> GapRule:
        """The default in a form that JSON keeps, and that reads the same in a request."""
        return rule if rule.default is None else rule.with_default(self._plain(rule.default))

    def _plain(self, default: Any) -> Any:
        is_time_or_text = self.dtype.kind in "MT" and not self.shape
        return self.encode_example(default) if is_time_or_text else default

    @staticmethod
    def from_dict(description: dict[str, Any]) -> "Feature":
        """Make a feature of any class from its description.

        Args:
            description: What `to_dict` returned.

        Raises:
            DataError: If no feature class of that name has been imported.
        """
        arguments = dict(description)
        kind, rules = arguments.pop("type"), arguments.pop("gap_rules", ())
        if kind not in Feature._kinds:
            raise DataError(
                f"unknown feature type {excerpt(kind)}: import the package that defines it"
            )
        feature = Feature._kinds[kind].from_arguments(arguments)
        return feature.with_gaps(map(GapRule.from_dict, rules)) if rules else feature

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Feature) and self.to_dict() == other.to_dict())

    def __hash__(self) -> int:
        return hash((type(self).__name__, self.shape, self.dtype))

    def __repr__(self) -> str:
        arguments = (f"{k}={excerpt(v)}" for k, v in self.arguments().items() if v is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return the dtype in which feedline holds values of this one."""
    given = np.dtype(dtype)
    if given.kind == "V":
        raise TypeError(f"{given} is a structured dtype; declare a dict of features")
    if given.kind in "UT":
        return TEXT
    return np.dtype(object) if given.kind == "S" else given.newbyteorder("=")
