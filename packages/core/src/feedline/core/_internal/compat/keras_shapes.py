"""Telling Keras on TensorFlow which sizes change from batch to batch.

It looks at two batches, and refuses any later one that differs from them where they agree. It has
no way to be told otherwise, so for that look it gets stand-ins whose changing sizes are unknown.
"""

import inspect
from typing import Any

import keras
import numpy as np

from feedline.core._internal.plan.node import Node, walk
from feedline.schema import Feature, Schema

_FRAMES_TO_THE_ADAPTER = 4


def is_asked_for_shapes() -> bool:
    frame = inspect.currentframe()
    for _ in range(_FRAMES_TO_THE_ADAPTER):
        frame = frame and frame.f_back
        if frame and frame.f_code.co_name == "get_tf_dataset":
            return True
    return False


def with_unknown_sizes(batch: Any, node: Node) -> Any:
    traits = node.traits
    if traits.is_typed and traits.form is not None and len(traits.leading) == 1:
        return _by_features(batch, traits.form.arrange(dict(node.schema())))
    if any(each.name == "pad" for each in walk(node)):
        return keras.tree.map_structure(_by_custom, batch)
    return batch


def _by_features(batch: Any, features: Any) -> Any:
    if isinstance(features, dict | Schema):
        return {name: _by_features(part, features[name]) for name, part in batch.items()}
    if isinstance(features, tuple):
        return tuple(map(_by_features, batch, features))
    assert isinstance(features, Feature)
    return _stand_in(batch, [size is None for size in features.shape])


def _by_custom(column: Any) -> Any:
    """The first rows of user code prove nothing. Of several sizes, the last counts channels."""
    sizes = np.ndim(column) - 1
    return _stand_in(column, [True] * (sizes - 1) + [sizes == 1] if sizes > 0 else [])


def _stand_in(column: Any, is_unknown: list[bool]) -> Any:
    if not (any(is_unknown) and isinstance(column, np.ndarray) and column.dtype.kind in "biuf"):
        return column
    sizes = zip(column.shape[1:], is_unknown, strict=True)
    shape = len(column), *(None if unknown else size for size, unknown in sizes)
    return keras.KerasTensor(shape, column.dtype.name)
