"""The public contract of a stage that changes rows."""

import dataclasses
import datetime
import os
import re
import sys
from collections.abc import Mapping, Sequence
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np

from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.workers.modules import is_user_module
from feedline.schema import Block, DataError, Ragged, SparseRows

_DEEPEST = 16


class RowError(DataError):
    """What a `Transform` raises for a row that it cannot use. The message gains the row's place.

    Args:
        index: The number of the row in the block that `apply` was given.
        message: What is wrong with the row.
    """

    def __init__(self, index: int, message: str):
        super().__init__(index, message)
        self.index = index

    def __str__(self) -> str:
        return str(self.args[1])


class Transform:
    """A stage that changes rows, for `Dataset.apply`. A subclass gives `apply`.

    It runs on the pool, on several blocks at once. Its fields are its `repr`, and enter the
    fingerprint of saved states and the key of caches. A frozen dataclass suits it well.

    Example:
        >>> from dataclasses import dataclass
        >>> from feedline.core import from_arrays
        >>> from feedline.core.extend import Transform
        >>> @dataclass(frozen=True)
        ... class Scale(Transform):
        ...     factor: float
        ...     def apply(self, block):
        ...         return block | {"y": block["x"] * self.factor}
        >>> from_arrays({"x": [1, 2]}).apply(Scale(2.0)).to_arrays()["y"]
        array([2., 4.])
    """

    input_columns: Sequence[str] | None = None
    """If it is set, `apply` gets only these columns, and its results join the others."""
    output_columns: Sequence[str] | None = None
    """If it is set, only these of its results are used, and all other columns stay as they are."""
    encoded_columns: Sequence[str] = ()
    """The columns that it can decode itself. Where they come from a source that stores them
    encoded, and no earlier stage has looked at them, each of their values is an `Encoded`."""
    skips_bad_rows = False
    """Whether a row for which it raises `RowError` is left out, and counted in `skipped`."""
    seed: int | None = None
    """If it is set, `apply(block, keys)` gets keys, from which all its randomness must come."""

    def apply(self, block: Block, *keys: Any) -> Block:
        """Return a block with as many rows, each of which depends only on its own input row.

        Args:
            block: A dict of columns, with one row or more. It may change their values.
            keys: With a `seed`, an array with a random uint64 for each row. A row's key depends
                on the seed, the epoch and its position; after `batch`, on its batch's position
                and its place within.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in fields_of(self).items())
        return f"{type(self).__name__}({fields})"


def fields_of(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(getattr(value, "__dict__", {}))


_PRINTED_IN_FULL = (
    *(Enum, np.dtype, os.PathLike, Number, range, slice),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
)


def described(value: Any, depth: int = _DEEPEST) -> Any:
    """Return JSON for the fields of a transform, which is the same in every process."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic | Ragged | SparseRows | bytes):
        return digest_of_rows(value)
    if isinstance(value, re.Pattern):
        return [str(value.pattern), value.flags]
    if isinstance(value, _PRINTED_IN_FULL):
        return str(value)
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if not depth:
        return None
    if hasattr(type(value), "fingerprint"):
        return value.fingerprint()
    if isinstance(value, Mapping):
        return [described(item, depth - 1) for item in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        items = [described(item, depth - 1) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    # What a library keeps in its objects, such as a tokenizer's last options, changes with use.
    is_open = isinstance(value, Transform) or dataclasses.is_dataclass(value)
    if is_open or is_user_module(sys.modules.get(type(value).__module__)):
        return [type(value).__name__, described(fields_of(value), depth - 1)]
    return type(value).__name__
