"""Categories as int64: by a list of names, or by a hash."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._features import Bytes, Tensor, Text, checked_count
from feedline.schema._strings import flatten_list
from feedline.schema._text import TextColumn, flatten_text
from feedline.schema.casting import TEXT
from feedline.schema.errors import DataError, excerpt, listing
from feedline.schema.hashing import hash_spans

_INTEGER = Tensor((), np.int64)


class ClassLabel(Feature):
    """One of a fixed set of classes, as an int64 id.

    Args:
        names: The name of each class, in the order of the ids.
        num_classes: How many classes there are, if they have no names.

    Example:
        >>> from feedline.schema import ClassLabel
        >>> label = ClassLabel(["cat", "dog"])
        >>> label.str2int("dog"), label.int2str(0)
        (1, 'cat')
    """

    dtype = np.dtype(np.int64)
    _read_in_bulk = True

    def __init__(self, names: Iterable[str] | None = None, num_classes: int | None = None):
        if isinstance(names, str | int):
            raise TypeError("names is a list of strings; for a count, pass num_classes=")
        self.names = None if names is None else [str(name) for name in names]
        self._ids = {name: number for number, name in enumerate(self.names or ())}
        if self.names is None:
            if num_classes is None:
                raise TypeError("ClassLabel needs names= or num_classes=")
            self.num_classes = checked_count(num_classes, "num_classes", 1)
            return
        self.num_classes = len(self.names)
        if len(self._ids) != self.num_classes or not self.names:
            raise ValueError(f"class names must exist and differ, got {listing(self.names)}")
        if num_classes not in (None, self.num_classes):
            raise ValueError(f"num_classes is {num_classes} but there are {self.num_classes} names")

    def str2int(self, name: str) -> int:
        """Return the id of a class.

        Args:
            name: Its name; or its id in digits, if the classes have no names.

        Raises:
            DataError: If there is no such class.
        """
        if self.names is None and name.isdecimal():
            return int(self.encode_example(int(name)))
        if name not in self._ids:
            known = listing(self.names or range(self.num_classes))
            raise DataError(f"{excerpt(name)} is not one of the classes {known}")
        return self._ids[name]

    def int2str(self, number: int) -> str:
        """Return the name of a class; or its id in digits, if the classes have no names.

        Args:
            number: Its id.

        Raises:
            DataError: If there is no such class.
        """
        checked = int(self.encode_example(number))
        return self.names[checked] if self.names else str(checked)

    def encode_example(self, value: Any) -> np.int64:
        """Return the id of a class.

        Args:
            value: Its name or its id.

        Raises:
            DataError: If there is no such class.
        """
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
        """Whether the name of some class spells the id of another."""
        ids = range(self.num_classes)
        return any(
            not isinstance(value, str) and value != own_id and value % 1 == 0 and int(value) in ids
            for value, own_id in self.ids_by_value.items()
        )

    def id_in_data(self, value: Any) -> Any:
        """Return the id for a number that was found in a file or a request.

        A number means the class of that name, as it does in CSV. Other numbers are ids, unless
        that would give one number two meanings.

        Args:
            value: A number or a truth value. Anything else is returned as it is.
        """
        if isinstance(value, bool | np.bool_) and str(value).lower() in self.ids_by_value:
            return self.ids_by_value[str(value).lower()]
        if not isinstance(value, int | float | np.number | np.bool_):
            return value
        if value in self.ids_by_value:
            return self.ids_by_value[value]
        return self.str2int(str(value)) if self._names_hide_ids and value != -1 else value

    def _plain(self, default: Any) -> Any:
        return self.int2str(int(self.encode_example(default))) if self.names else default

    def arguments(self) -> dict[str, Any]:
        return {"names": self.names} if self.names else {"num_classes": self.num_classes}


class Hashed(Feature):
    """A category as an int64 bucket: `(XXH64(utf8, seed=0) * buckets) >> 64`, in every release.

    Text and bytes are hashed as they are. An integer or a whole float counts as its digits, a
    truth value as `True` or `False`, and a missing value (`None`, NaN, masked) as empty text.
    So an id has one bucket, even where gaps made its column one of floats.

    Args:
        buckets: How many buckets there are.

    Example:
        >>> from feedline.schema import Hashed
        >>> len(set(Hashed(1000).encode_column(["7", b"7", 7, 7.0])))
        1
    """

    dtype = np.dtype(np.int64)
    _read_in_bulk = True

    def __init__(self, buckets: int):
        self.buckets = checked_count(buckets, "buckets", 1)

    def encode_example(self, value: Any) -> np.int64:
        """Return the bucket of one value.

        Args:
            value: Text, bytes, a whole number, or `None`.

        Raises:
            DataError: For a float that is not whole, or so large that it may have been rounded.
        """
        return np.int64(hash_spans(*flatten_list([_hashed_bytes(value)], True), self.buckets)[0])

    def encode_column(self, texts: Iterable[Any]) -> NDArray[np.int64]:
        """Return the bucket of each value, in the shape that the values have.

        Args:
            texts: An array, a list or a `TextColumn` of values that `encode_example` takes.

        Raises:
            DataError: If `encode_example` would, for any of the values.
        """
        if isinstance(texts, TextColumn):
            return hash_spans(texts.data, texts.offsets, self.buckets)
        # As objects, a list's large integers are not rounded to the floats beside them.
        array = np.asarray(texts, None if hasattr(texts, "dtype") else object)
        mask = getattr(texts, "mask", None)
        if isinstance(mask, np.ndarray | np.bool_) and mask.any():
            buckets = np.full(array.shape, self.encode_example(None))
            buckets[~mask] = self.encode_column(array[~mask])
            return buckets
        return hash_spans(*_hashed_spans(array.reshape(-1)), self.buckets).reshape(array.shape)

    def arguments(self) -> dict[str, Any]:
        return {"buckets": self.buckets}


def _hashed_bytes(value: Any) -> bytes:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = None if getattr(value, "mask", False) else value[()]
    if isinstance(value, float | np.floating):
        value = _digits(np.array([value]))[0]
    elif isinstance(value, int | np.integer | np.bool_):
        value = str(value)
    return b"" if value is None else Bytes().encode_example(value)


def _hashed_spans(values: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """What `_hashed_bytes` gives for each value, end to end, and the offsets."""
    if values.dtype.kind == "f":
        return flatten_text(_digits(values))
    if values.dtype.kind in "biuU" or values.dtype == TEXT:
        return flatten_text(values)
    items = list(values)
    if set(map(type, items)) == {str}:
        return flatten_list(items)
    return flatten_list(list(map(_hashed_bytes, items)), True)


def _digits(floats: NDArray[Any]) -> NDArray[Any]:
    """The digits of whole floats, and empty text for NaN."""
    missing = np.isnan(floats)
    whole = np.where(missing, 0, floats)
    # From here on, a float also stands for the integer next to it.
    limit = 2 ** min(np.finfo(floats.dtype).nmant + 1, 53)
    refused = (np.abs(whole) >= limit) | (whole != np.trunc(whole))
    if refused.any():
        raise DataError(
            f"{floats[refused][0]} cannot be hashed: a {floats.dtype} must be a whole number "
            f"below {limit}. Read the column as text or as integers."
        )
    digits = whole.astype(np.int64).astype(TEXT)
    digits[missing] = ""
    return digits
