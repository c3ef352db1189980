"""Checking a whole column of values, with the result of `encode_example` on each."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema import (
    Audio,
    ClassLabel,
    Column,
    Feature,
    Ragged,
    Tensor,
    Text,
    TextColumn,
    Timestamp,
)
from feedline.schema.casting import cast


class LabelOrNone(Feature):
    """A label that may also be -1, which a row without a class has."""

    dtype = ClassLabel.dtype

    def __init__(self, label: ClassLabel):
        self.label = label

    def encode_example(self, value: Any) -> np.int64:
        if isinstance(value, int | np.integer) and value == -1:
            return np.int64(value)
        return self.label.encode_example(value)


def is_bulk(feature: Feature) -> bool:
    kinds = Tensor, Audio, Text, Timestamp, LabelOrNone
    return type(feature) in kinds and feature.dtype.kind != "O"


def encode_column(feature: Feature, values: NDArray[Any] | list[Any]) -> Column:
    """Return a column of a feature that `is_bulk`. Unusual values go through it one by one."""
    column = None
    with suppress(ValueError):
        column = (
            _of_list(feature, values) if isinstance(values, list) else _of_array(feature, values)
        )
    if column is None:
        return feature.collate([feature.encode_example(value) for value in values])
    return column


def _of_array(feature: Feature, values: NDArray[Any]) -> Column | None:
    if values.shape[1:] != feature.shape:
        return _of_list(feature, list(values))
    if isinstance(feature, LabelOrNone):
        are_ids = values.dtype.kind in "iu" and values.min() >= -1
        if not are_ids or values.max() >= feature.label.num_classes:
            return None
    return cast(values, feature.dtype)


def _of_list(feature: Feature, values: list[Any]) -> Column | None:
    kinds = set(map(type, values))
    if kinds == {str} and isinstance(feature, Text):
        return TextColumn.from_array(values)
    if kinds == {str} and isinstance(feature, LabelOrNone):
        ids = {name: feature.encode_example(name) for name in set(values)}
        return np.array([ids[name] for name in values])
    if kinds == {np.ndarray} and feature.shape[:1] == (None,):
        filled = [value for value in values if value.shape != (0,)]  # `[]` has no dtype.
        if len({value.dtype for value in filled}) == 1:
            items = np.concatenate(filled)
            if items.shape[1:] == feature.shape[1:]:
                return Ragged.from_lengths(cast(items, feature.dtype), list(map(len, values)))
    return None
