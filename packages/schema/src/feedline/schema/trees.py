"""Walking the features that dicts and sequences hold."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from feedline.schema._base_feature import Feature
from feedline.schema._schema import Schema
from feedline.schema._sequence import Sequence


class Leaf(NamedTuple):
    """A feature that holds no others. Its column is at `path` in the nested dicts of a block."""

    path: tuple[str, ...]
    feature: Feature
    sequences: tuple[Sequence, ...]
    """The sequences around it, outermost first."""


def leaves(
    feature: Feature, path: tuple[str, ...] = (), sequences: tuple[Sequence, ...] = ()
) -> Iterator[Leaf]:
    if isinstance(feature, Schema):
        for name, field in feature.items():
            yield from leaves(field, (*path, name), sequences)
    elif isinstance(feature, Sequence):
        yield from leaves(feature.feature, path, (*sequences, feature))
    else:
        yield Leaf(path, feature, sequences)


def map_leaves(feature: Feature, change: Callable[[Feature], Feature]) -> Any:
    """The same tree with each leaf changed. No part of it is shared, or appears twice."""
    if isinstance(feature, Schema):
        return Schema({name: map_leaves(field, change) for name, field in feature.items()})
    if isinstance(feature, Sequence):
        return Sequence(map_leaves(feature.feature, change), feature.length)
    return change(feature)


def nested(by_path: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    """Nested dicts with each value at its path."""
    root: dict[str, Any] = {}
    for (*parents, name), value in by_path.items():
        level = root
        for parent in parents:
            level = level.setdefault(parent, {})
        level[name] = value
    return root
