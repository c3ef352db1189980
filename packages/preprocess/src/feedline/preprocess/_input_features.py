"""The features of the columns that a preprocessor reads, by which requests are decoded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from feedline.preprocess._categories import Categories
from feedline.preprocess._frames import seen_feature
from feedline.preprocess._inputs import as_block, is_dataset
from feedline.preprocess._side_table import SideTable
from feedline.preprocess._steps import Part
from feedline.schema import Block, Feature, Schema, Tensor, Text, TextColumn
from feedline.schema.errors import NameFinder
from feedline.schema.gaps import GapRule


def declared_features(source: Any) -> Mapping[str, Feature]:
    if hasattr(type(source), "declared_features"):  # A Dataset's schema may rerun a generator.
        features: Mapping[str, Feature] = source.declared_features()
        return features
    return Schema(source.schema) if is_dataset(source) else {}


def source_features(
    source: Any, declared: Mapping[str, Feature], block: Block
) -> dict[str, Feature]:
    """Return each column's feature, in the source's order.

    The source's own features are preferred, since they say how to parse a request.
    """
    features, finder = {}, NameFinder(declared)
    for name, column in block.items():
        seen = seen_feature(column)
        own = declared.get(finder.find(name) or name, seen)
        fits = own.dtype == seen.dtype and len(own.shape) == len(seen.shape)
        features[name] = own if fits else seen
    table = as_block(source)
    columns = declared if table is None else table.keys()
    places = {str(name): place for place, name in enumerate(columns)}
    finder = NameFinder(places)
    return dict(
        sorted(features.items(), key=lambda item: places.get(finder.find(item[0]) or "", 0))
    )


def for_requests(
    features: dict[str, Feature], parts: Sequence[Part], lookups: Sequence[SideTable]
) -> dict[str, Feature]:
    """Return features that also take what a request may hold and training did not."""
    features = dict(features)
    exact = {name for table in lookups for name in table.keys_past_floats()}
    for columns, step in parts:
        exact.update(name for place, name in enumerate(columns) if not step.accepts_floats(place))
        if (feature := features.get(columns[0])) is None:
            continue
        if step.reads_lists and None not in feature.shape:
            rules = feature.gaps if len(feature.gaps) == 1 else ()
            features[columns[0]] = Tensor((None,), feature.dtype).with_gaps(rules)
        elif step.categories and isinstance(feature, Text):
            features[columns[0]] = _with_truths(feature, step.categories)
    for name, feature in features.items():
        is_integer = type(feature) is Tensor and not feature.shape and feature.dtype.kind in "iu"
        if is_integer and name not in exact:  # Only floats can hold a gap.
            features[name] = Tensor((), np.float64).with_gaps(feature.gaps)
    return features


def without_defaults(feature: Feature) -> Feature:
    return feature.with_gaps(replace(rule, default=None) for rule in feature.gaps)


def _with_truths(feature: Feature, vocabulary: Categories) -> Feature:
    """Gaps make a CSV column of truth values into text, which a request may still send as such."""
    false, true = (_known_spellings(word, vocabulary) for word in ("false", "true"))
    if max(len(false), len(true)) != 1:
        return feature
    (rule,) = feature.gaps or (GapRule(),)
    truths = (*(false or ["false"]), *(true or ["true"]))
    return feature.with_gaps([replace(rule, truths=truths)])


def _known_spellings(word: str, vocabulary: Categories) -> list[str]:
    spellings = _in_every_case(word)
    return [spellings[place] for place in vocabulary.ids_of(spellings).nonzero()[0]]


@cache
def _in_every_case(word: str) -> TextColumn:
    letters = zip(word.upper(), word, strict=True)
    return TextColumn.from_array(list(map("".join, product(*letters))))
