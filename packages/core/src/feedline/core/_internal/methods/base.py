"""What the groups of methods share."""

import operator
from typing import Any, Generic, TypeVar

from feedline.core._internal.engine.iterator import DatasetIterator
from feedline.core._internal.engine.state import IteratorState
from feedline.core._internal.plan.node import Node

D = TypeVar("D")


class DatasetBase(Generic[D]):
    """`D` is `Dataset`, which these classes cannot import, since it is made of them."""

    _node: Node

    def _then(self, node: Node) -> D:
        """Return the dataset that ends in `node`."""
        raise NotImplementedError

    def _iterator_at(self, state: IteratorState, advances: bool) -> DatasetIterator:
        raise NotImplementedError


def checked_count(value: Any, name: str, least: int = 0, most: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if most is not None and value > most:
        raise ValueError(f"{name} must be at most {most:,}, got {value:,}")
    return operator.index(value)
