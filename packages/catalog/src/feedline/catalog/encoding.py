"""From the rows that users' generators give to their stored form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.schema import ClassLabel, Feature, Schema, SparseRow
from feedline.schema.trees import map_leaves

_MUTABLE = (np.ndarray, dict, SparseRow)


def row_encoder(schema: Schema) -> Callable[[Any], Any]:
    """Return a function like `schema.encode_example`, which copies and takes -1 as a label."""
    lenient = map_leaves(schema, lambda f: _LabelOrNone(f) if isinstance(f, ClassLabel) else f)
    return lambda row: _copied(lenient.encode_example(row))


def _copied(value: Any) -> Any:
    """Copy the arrays, since a generator may fill the same ones again for its next row."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        copy = dict(value)
        for name, inner in value.items():
            if isinstance(inner, _MUTABLE):
                copy[name] = _copied(inner)
        return copy
    return SparseRow(value.data.copy(), value.indices.copy(), value.size)


class _LabelOrNone(Feature):
    dtype = ClassLabel.dtype

    def __init__(self, label: ClassLabel):
        self._label = label

    def encode_example(self, value: Any) -> np.int64:
        kind = type(value)
        is_number = kind is int or issubclass(kind, np.integer)
        if is_number and -1 <= value < self._label.num_classes:
            return value if kind is np.int64 else np.int64(value)
        return self._label.encode_example(value)
