"""Shortcuts for the lists that requests mostly hold. Each gives what the general rules would."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._categories import ClassLabel, Hashed
from feedline.schema._features import Tensor, Text
from feedline.schema._strings import flatten_list
from feedline.schema.casting import TEXT
from feedline.schema.errors import DataError
from feedline.schema.hashing import hash_spans

_ONLY_TEXT, _ONLY_INTEGERS, _ONLY_TRUTHS = {str}, {int}, {bool}
_FLOATS, _NUMBERS = {float, type(None)}, {int, float, type(None)}


def usual_column(
    cells: Sequence[Any], feature: Feature, rounding: bool, fills_gaps: bool
) -> NDArray[Any] | None:
    """Return the column if the cells are already of the feature's own kind, and else None."""
    kinds, own = set(map(type, cells)), type(feature)
    try:
        if own is Tensor:
            return _numbers(cells, kinds, feature.dtype, rounding, fills_gaps)
        if kinds != _ONLY_TEXT:
            return None
        if own is Text:
            return np.array(cells, TEXT)
        if isinstance(feature, Hashed):
            return hash_spans(*flatten_list(list(cells)), feature.buckets)
        if isinstance(feature, ClassLabel) and feature.names:
            return np.array(list(map(feature.str2int, cells)), np.int64)
    except (ArithmeticError, DataError, UnicodeError):
        pass  # The general rules read more, and word the error.
    return None


def _numbers(
    cells: Sequence[Any], kinds: set[type], dtype: np.dtype[Any], rounding: bool, fills_gaps: bool
) -> NDArray[Any] | None:
    kind = dtype.kind
    if kind in "biu":
        is_own = kinds == (_ONLY_TRUTHS if kind == "b" else _ONLY_INTEGERS)
        return np.array(cells, dtype) if is_own else None
    if kind != "f" or (fills_gaps and type(None) in kinds):
        return None
    if dtype.itemsize == 8:
        return np.array(cells, dtype) if kinds <= (_NUMBERS if rounding else _FLOATS) else None
    if not rounding or not kinds <= _NUMBERS:
        return None
    with np.errstate(over="raise"):
        return np.array(cells, dtype)
