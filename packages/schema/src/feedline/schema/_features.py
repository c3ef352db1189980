"""Features: what one value of a column is."""

import operator
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.schema.casting import TEXT, as_array, cast
from feedline.schema.columns import Column, collate, flatten_text, rows_of
from feedline.schema.errors import DataError, excerpt, listing
from feedline.schema.hashing import hash_spans

if TYPE_CHECKING:  # Few features have rules, and dataclasses are slow to define.
    from feedline.schema.gaps import GapRule

Shape: TypeAlias = tuple[int | None, ...]


class Spec(NamedTuple):
    """The shape and dtype of a value. `None` is a dimension that varies."""

    shape: Shape
    dtype: np.dtype[Any]


_CODING = "encode_example", "decode_example"


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("feedline.")


class Feature:
    """The type of a column. A subclass is saved to JSON under its class name."""

    shape: Shape = ()
    dtype: np.dtype[Any] = np.dtype(object)
    gaps: tuple["GapRule", ...] = ()
    """How `decode` reads gaps: by one rule, or by one for each value of a row."""
    _kinds: ClassVar[dict[str, type["Feature"]]] = {}

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("dtype"), type | str):
            cls.dtype = Tensor((), cls.dtype).dtype
        base = next(kind for kind in cls.__mro__ if _is_built_in(kind))
        codes_otherwise = any(getattr(cls, name) is not getattr(base, name) for name in _CODING)
        if codes_otherwise and base is not Feature and issubclass(base, _READ_IN_BULK):
            raise TypeError(
                f"readers convert a {base.__name__} column in bulk, and would skip the "
                f"encoding or decoding of {cls.__name__}. Subclass Feature, and give it a dtype."
            )
        # A class that is defined again, as in a notebook, takes the place of the old one.
        if not _is_built_in(Feature._kinds.setdefault(cls.__name__, cls)):
            Feature._kinds[cls.__name__] = cls

    def encode_example(self, value: Any) -> Any:
        """Check one value and return it in its stored form, or raise `DataError`."""
        raise NotImplementedError

    def decode_example(self, stored: Any) -> Any:
        """Turn a stored value into the one that training code gets."""
        return stored

    def collate(self, values: list[Any]) -> Column:
        """One column, as training code gets it, from values that `encode_example` returned."""
        if (stored := self.stored()) is not self:
            return self.decode_column(stored.collate(values))
        return self._column_of(values)

    def _column_of(self, values: list[Any]) -> Column:
        column = collate(values, self.shape, self.dtype)
        if isinstance(column, np.ndarray) and self.dtype not in (column.dtype, object):
            return cast(column, self.dtype)
        return column

    def stored(self) -> "Feature":
        """The feature of what `encode_example` returns, where that is another type or shape."""
        decodes = type(self).decode_example is not Feature.decode_example
        return Tensor(self.shape, self.dtype) if decodes else self

    def decode_column(self, stored: Column) -> Column:
        """`decode_example` for a whole column of the stored feature."""
        if type(self).decode_example is Feature.decode_example:
            return stored
        return self._column_of([self.decode_example(value) for value in rows_of(stored)])

    def spec(self, leading: Shape = ()) -> Any:
        """The `Spec` of a value, or of a batch of them with `leading` dimensions."""
        return Spec((*leading, *self.shape), self.dtype)

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this feature again, as JSON values."""
        return {}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        if cls.arguments is Feature.arguments and signature(cls).parameters:
            raise DataError(f"{cls.__name__} was saved without its arguments; define arguments()")
        return cls(**arguments)

    def to_dict(self) -> dict[str, Any]:
        gaps = {"gap_rules": [rule.to_dict() for rule in self.gaps]} if self.gaps else {}
        return {"type": type(self).__name__, **self.arguments(), **gaps}

    def with_gaps(self, rules: Iterable["GapRule"]) -> Self:
        """A copy whose `gaps` are these rules: none, one, or one for each value of a row."""
        from copy import copy

        feature, given = copy(self), tuple(rules)
        if len(given) > 1 and len(given) != np.prod([size or 0 for size in self.shape]):
            raise DataError(f"{len(given)} rules for gaps do not fit the shape {self.shape}")
        feature.gaps = tuple(map(self._with_plain_default, given)) if any(given) else ()
        return feature

    def _with_plain_default(self, rule: "GapRule") -> "GapRule":
        """The default in a form that JSON keeps, and that reads the same in a request."""
        if (default := rule.default) is None:
            return rule
        if isinstance(self, ClassLabel) and self.names:
            default = self.int2str(int(self.encode_example(default)))
        elif self.dtype.kind in "MT" and not self.shape:
            default = self.encode_example(default)
        return rule.with_default(default)

    @staticmethod
    def from_dict(description: dict[str, Any]) -> "Feature":
        from feedline.schema.gaps import GapRule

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
        return hash((type(self).__name__, self.shape))

    def __repr__(self) -> str:
        arguments = (f"{k}={excerpt(v)}" for k, v in self.arguments().items() if v is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"


class Tensor(Feature):
    """An array of a fixed dtype. A dimension given as `None` may differ from row to row."""

    def __init__(self, shape: Iterable[int | None] | int = (), dtype: DTypeLike = np.float32):
        sizes = shape if isinstance(shape, Iterable) else [shape]
        self.shape = tuple(
            None if size in (None, -1) else _count(size, "a size", 0) for size in sizes
        )
        given = np.dtype(dtype)
        self.dtype = TEXT if given.kind in "UT" else given.newbyteorder("=")
        if given.kind == "S":
            self.dtype = np.dtype(object)
        if self.dtype.kind == "V":
            raise TypeError(f"{given} is a structured dtype; declare a dict of features")

    def encode_example(self, value: Any) -> Any:
        try:
            array = as_array(value)
        except DataError:
            raise
        except ValueError as error:
            raise DataError(f"{excerpt(value)} is not a rectangular array") from error
        if array.shape == (0,) and self.shape[:1] == (None,):
            array = array.reshape([size or 0 for size in self.shape])
        if array.ndim != len(self.shape) or any(
            size not in (None, found) for size, found in zip(self.shape, array.shape, strict=True)
        ):
            raise DataError(f"a value of shape {array.shape} does not fit the shape {self.shape}")
        return cast(array, self.dtype)[()]

    def _column_of(self, values: list[Any]) -> Column:
        return collate(values, self.shape, self.dtype)

    def arguments(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "dtype": dtype_name(self.dtype)}

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {dtype_name(self.dtype)})"


class Text(Feature):
    """A string. Columns are NumPy `StringDType` arrays."""

    dtype = TEXT

    def encode_example(self, value: Any) -> str:
        try:
            if isinstance(value, str | bytes):
                return (value if isinstance(value, bytes) else value.encode()).decode()
        except UnicodeError as error:
            raise DataError(f"{excerpt(value)} is not valid UTF-8; declare Bytes()") from error
        if isinstance(value, np.ndarray) and not value.ndim:
            return self.encode_example(value.item())
        raise DataError(f"{excerpt(value)} is not text")


class Bytes(Feature):
    """A byte string. Columns are object arrays of `bytes`."""

    def encode_example(self, value: Any) -> bytes:
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        return Text().encode_example(value).encode()


class ClassLabel(Feature):
    """One of a fixed set of classes, as an int64 id. Give `names` or `num_classes`."""

    dtype = np.dtype(np.int64)

    def __init__(self, names: Iterable[str] | None = None, num_classes: int | None = None):
        if isinstance(names, str | int):
            raise TypeError("names is a list of strings; for a count, pass num_classes=")
        self.names = None if names is None else [str(name) for name in names]
        self._ids = {name: number for number, name in enumerate(self.names or ())}
        if self.names is None:
            if num_classes is None:
                raise TypeError("ClassLabel needs names= or num_classes=")
            self.num_classes = _count(num_classes, "num_classes", 1)
            return
        self.num_classes = len(self.names)
        if len(self._ids) != self.num_classes or not self.names:
            raise ValueError(f"class names must exist and differ, got {listing(self.names)}")
        if num_classes not in (None, self.num_classes):
            raise ValueError(f"num_classes is {num_classes} but there are {self.num_classes} names")

    def str2int(self, name: str) -> int:
        if self.names is None and name.isdecimal():
            return int(self.encode_example(int(name)))
        if name not in self._ids:
            known = listing(self.names or range(self.num_classes))
            raise DataError(f"{excerpt(name)} is not one of the classes {known}")
        return self._ids[name]

    def int2str(self, number: int) -> str:
        checked = int(self.encode_example(number))
        return self.names[checked] if self.names else str(checked)

    def encode_example(self, value: Any) -> np.int64:
        if isinstance(value, str | bytes):
            return np.int64(self.str2int(Text().encode_example(value)))
        number: np.int64 = _INTEGER.encode_example(value)
        if not 0 <= number < self.num_classes:
            raise DataError(f"class {number} is outside 0 to {self.num_classes - 1}")
        return number

    @cached_property
    def ids_by_value(self) -> dict[Any, int]:
        """The classes whose names spell a number or a truth value."""
        ids: dict[Any, int] = {}
        for name, number in self._ids.items():
            if name.lower() in ("true", "false"):
                ids[name.lower()] = number
            with suppress(ValueError):
                value = int(name) if name.lstrip("-").isdecimal() else float(name)
                if "_" not in name and value == value and (value not in ids or name == str(value)):
                    ids[value] = number
        return ids

    @cached_property
    def _names_hide_ids(self) -> bool:
        ids = range(self.num_classes)
        numbers = ((v, n) for v, n in self.ids_by_value.items() if not isinstance(v, str))
        return any(v != n and v % 1 == 0 and int(v) in ids for v, n in numbers)

    def id_in_data(self, value: Any) -> Any:
        """A number in a file or a request is the class of that name, as it is in CSV.

        Other numbers are ids, unless that would give one number two meanings.
        """
        if isinstance(value, bool | np.bool_) and str(value).lower() in self.ids_by_value:
            return self.ids_by_value[str(value).lower()]
        if not isinstance(value, int | float | np.number | np.bool_):
            return value
        if value in self.ids_by_value:
            return self.ids_by_value[value]
        return self.str2int(str(value)) if self._names_hide_ids and value != -1 else value

    def arguments(self) -> dict[str, Any]:
        return {"names": self.names} if self.names else {"num_classes": self.num_classes}


class Hashed(Feature):
    """A category as an int64 bucket: `(XXH64(utf8, seed=0) * buckets) >> 64`, in every release."""

    dtype = np.dtype(np.int64)

    def __init__(self, buckets: int):
        self.buckets = _count(buckets, "buckets", 1)

    def encode_example(self, value: Any) -> np.int64:
        """The bucket of text or bytes. An integer counts as its digits, and `None` as empty."""
        if value is None:
            value = ""
        data = Bytes().encode_example(str(value) if isinstance(value, int | np.integer) else value)
        return np.int64(hash_spans(data, np.array([0, len(data)]), self.buckets)[0])

    def encode_column(self, texts: Iterable[str]) -> NDArray[np.int64]:
        """The buckets of an array or list of strings, in its shape."""
        array = np.asarray(texts, TEXT)
        return hash_spans(*flatten_text(array), self.buckets).reshape(array.shape)

    def arguments(self) -> dict[str, Any]:
        return {"buckets": self.buckets}


class Timestamp(Feature):
    """A point in time as datetime64, in UTC where the text gives an offset.

    `format` is a `strptime` pattern; without one, text is ISO 8601.
    """

    def __init__(self, format: str | None = None, unit: str = "us"):
        if unit not in ("D", "s", "ms", "us", "ns"):
            raise ValueError(f"unit must be 'D', 's', 'ms', 'us' or 'ns', got {unit!r}")
        self.format, self.unit = format, unit
        self.dtype = np.dtype(f"datetime64[{unit}]")

    def encode_example(self, value: Any) -> Any:
        from datetime import UTC, date, datetime

        nanoseconds = 0
        if isinstance(value, str | bytes):
            text = Text().encode_example(value).strip()
            value, nanoseconds = self._parse(text) if text else (None, 0)
        if value is None:
            return np.array("NaT", self.dtype)[()]
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
        if not isinstance(value, date | np.datetime64):
            raise DataError(f"{excerpt(value)} is not a timestamp")
        moment = cast(np.array(np.datetime64(value)), self.dtype)[()]
        if nanoseconds and self.unit != "ns":
            raise DataError(f"{value} is followed by nanoseconds; declare Timestamp(unit='ns')")
        return moment + np.timedelta64(nanoseconds, "ns") if nanoseconds else moment

    def _parse(self, text: str) -> tuple[Any, int]:
        """The time that `text` names, and the nanoseconds that Python's datetime leaves out."""
        import re
        from datetime import datetime

        try:
            if self.format:
                return datetime.strptime(text, self.format), 0
            finer = re.search(r"[.,]\d{6}(\d{1,3})", text)
            return datetime.fromisoformat(text), int(finer[1].ljust(3, "0")) if finer else 0
        except ValueError:
            expected = f"the format {self.format!r}" if self.format else "ISO 8601"
            raise DataError(f"{excerpt(text)} is not a timestamp in {expected}") from None

    def arguments(self) -> dict[str, Any]:
        return {"format": self.format, "unit": self.unit}


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "str" if dtype.kind == "T" else dtype.name


def _count(value: Any, what: str, least: int) -> int:
    number = operator.index(value)
    if not least <= number < 2**63:
        raise ValueError(f"{what} must be between {least} and 2**63 - 1, got {number}")
    return number


_INTEGER = Tensor((), np.int64)
_READ_IN_BULK = Bytes, ClassLabel, Hashed, Tensor, Text, Timestamp
