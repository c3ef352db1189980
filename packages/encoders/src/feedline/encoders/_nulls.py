"""What a null in a request stands for: the same as in an Arrow or JSON Lines training file."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.schema import Bytes, ClassLabel, Feature, Hashed, Schema, Sequence, Sparse

MOST_IMPLIED = 1 << 22
"""Four bytes can stand for a whole tensor, so a small body could otherwise fill the memory."""


def expand_nulls(values: Iterable[Any], feature: Feature) -> list[Any]:
    """Replace each null list or dict by one full of nulls, or an empty one if its length varies."""
    implied = 0

    def expand(value: Any, feature: Feature, shape: tuple[int | None, ...]) -> Any:
        nonlocal implied
        if isinstance(feature, Sparse):
            return {} if value is None else value
        if isinstance(feature, Schema) and isinstance(value, Mapping | None):
            given = dict.fromkeys(feature) if value is None else value
            return {n: expand(given[n], f, f.shape) for n, f in feature.items() if n in given}
        if shape and value is None:
            if (implied := implied + (shape[0] or 0)) > MOST_IMPLIED:
                raise ValueError(f"its nulls stand for over {MOST_IMPLIED:,} values, the limit")
            value = [None] * (shape[0] or 0)
        item = _item_of(feature)
        if isinstance(value, list | tuple) and (len(shape) > 1 or isinstance(item, Schema)):
            return [expand(part, item, shape[1:]) for part in value] if shape else value
        return value

    return [expand(value, feature, feature.shape) for value in values]


def as_example(value: Any, feature: Feature) -> Any:
    """Prepare a value for `encode_example`: nulls as gaps, classes as ids, keys as numbers."""
    if isinstance(value, Mapping):
        if isinstance(feature, Sparse):
            return {int(key) if isinstance(key, str) else key: item for key, item in value.items()}
        if isinstance(feature, Schema):
            return {n: as_example(value[n], part) for n, part in feature.items() if n in value}
    if isinstance(value, np.ndarray) and value.ndim and isinstance(feature, Sequence):
        value = list(value)
    if isinstance(value, list | tuple):
        item = _item_of(feature)
        return [as_example(part, item) for part in value]
    if value is not None:
        return feature.id_in_data(value) if isinstance(feature, ClassLabel) else value
    if feature.dtype.kind == "f":
        return math.nan
    if feature.dtype.kind in "MT" or isinstance(feature, Hashed | Bytes):
        return ""
    raise ValueError(f"the value is missing, and {feature!r} has no place for a gap")


def _item_of(feature: Feature) -> Feature:
    """A tensor stands for its own rows and values."""
    return feature.feature if isinstance(feature, Sequence) else feature
