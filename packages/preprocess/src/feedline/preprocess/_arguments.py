"""Checking the arguments of `Preprocessor.fit`, before any row is read."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.preprocess._lookup import Lookup
from feedline.preprocess._outputs import mixed_output
from feedline.preprocess._side_table import SideTable
from feedline.preprocess._transform import ColumnTransform
from feedline.schema.errors import excerpt, listing

Transforms = Mapping[str, ColumnTransform | Sequence[ColumnTransform]]
_Listed = dict[str, list[ColumnTransform]]


def checked_transforms(transforms: Any, targets: Any) -> tuple[_Listed, _Listed]:
    if not isinstance(transforms, Mapping) or not transforms:
        raise TypeError("transforms is a dict such as {'x': Standardize(['age', 'price'])}")
    if not isinstance(targets, Mapping | None):
        raise TypeError("targets is a dict such as {'y': Standardize('price')}")
    outputs, answers = _listed(transforms), _listed(targets or {})
    if both := [name for name in answers if name in outputs]:
        raise ValueError(f"an output and a target cannot both be called {listing(both)}")
    named = outputs | answers
    for group in (g for listed in named.values() for t in listed for g in t.group if g in named):
        raise ValueError(
            f"the column {group!r} says which group a row is in, so it must pass through. Give the "
            f"output {group!r} another name."
        )
    for name, listed in answers.items():
        if not all(transform.suits_targets for transform in listed):
            raise TypeError(
                f"target {name!r} must be one that can be turned back: Standardize or LogScale "
                f"for numbers, or Vocabulary for classes. Got {listed}"
            )
    return outputs, answers


def _listed(transforms: Mapping[str, Any]) -> _Listed:
    listed = {n: list(t) if isinstance(t, list | tuple) else [t] for n, t in transforms.items()}
    for name, own in listed.items():
        if not (isinstance(name, str) and own and all(isinstance(t, ColumnTransform) for t in own)):
            hint = ". A Lookup goes in lookups=" if any(isinstance(t, Lookup) for t in own) else ""
            raise TypeError(f"output {name!r} needs a transform or a list of them, got {own}{hint}")
        if len({transform.dtype for transform in own}) > 1:
            raise mixed_output(name)
    return listed


def checked_lookups(lookups: Any) -> list[SideTable]:
    listed = lookups if isinstance(lookups, list | tuple) else [lookups]
    if not all(isinstance(lookup, Lookup) for lookup in listed):
        raise TypeError(f"lookups is a list of Lookup, got {excerpt(lookups)}")
    return [lookup.side_table for lookup in listed]
