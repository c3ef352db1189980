"""The one pass in which every transform learns from its columns."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from feedline.preprocess._inputs import (
    as_block,
    by_gap_rules,
    column_of,
    find_name,
    is_dataset,
    naming_column,
)
from feedline.preprocess._steps import ColumnTransform, Step
from feedline.preprocess._vocabulary import VocabularyStep
from feedline.schema import (
    Block,
    Column,
    DataError,
    Feature,
    Schema,
    Tensor,
    Text,
    Timestamp,
    as_feature,
    feature_of,
)
from feedline.schema.columns import row_count
from feedline.schema.errors import NameFinder
from feedline.schema.gaps import GapRule, is_gap

Output = list[tuple[str, Step]]
"""The steps that fill an output from left to right, each with the column that it reads."""


def fit(
    source: Any, transforms: Mapping[str, Sequence[ColumnTransform]]
) -> tuple[dict[str, Output], Schema]:
    """Return the fitted outputs, and the features of the columns that they read."""
    uses = [
        (output, name, transform)
        for output, listed in transforms.items()
        for transform in listed
        for name in transform.columns
    ]
    names = list(dict.fromkeys(name for _, name, _ in uses))
    outputs: dict[str, Output] = {name: [] for name in transforms}
    with ExitStack() as cleanup:
        blocks = _blocks(source, names)
        cleanup.callback(blocks.close)
        if (first := next(blocks, None)) is None:
            raise DataError("a preprocessor cannot be fitted on no rows")
        features = _features(source, first)
        learners = []
        for _, name, transform in uses:
            with naming_column(name):
                learners.append(cleanup.enter_context(transform.learner(features[name])))
        for block in chain([first], blocks):
            for name, feature in features.items():
                # Rules that would change what training sees belong to a column that was replaced.
                if feature.gaps and by_gap_rules(block[name], feature) is not block[name]:
                    features[name] = feature.with_gaps(())
            for (_, name, _), learner in zip(uses, learners, strict=True):
                with naming_column(name):
                    learner.add(block[name])
        for (output, name, _), learner in zip(uses, learners, strict=True):
            with naming_column(name):
                step = learner.finish()
            outputs[output].append((name, step))
            if step.keeps_shape and None not in features[name].shape:
                lists, rules = Tensor((None,), features[name].dtype), features[name].gaps
                features[name] = lists.with_gaps(rules if len(rules) == 1 else ())
            if isinstance(step, VocabularyStep) and isinstance(features[name], Text):
                features[name] = _with_truths(features[name], step.values)
    return outputs, _with_room_for_gaps(features, outputs)


def _blocks(source: Any, names: list[str]) -> Generator[Block, None, None]:
    if is_dataset(source):
        blocks = source.blocks(names)
    else:
        blocks = source if as_block(source) is None else [source]
    for table in blocks:
        if (block := as_block(table)) is None:
            raise TypeError(
                "fit takes a Dataset, a dict of columns, a DataFrame, or an iterable of those; "
                f"got a {type(table).__name__} in a {type(source).__name__}"
            )
        columns = {name: column_of(block[find_name(name, block)]) for name in names}
        if row_count(columns):
            yield columns


def _features(source: Any, block: Block) -> dict[str, Feature]:
    """Return each column's feature, in the source's order.

    The source's own features are preferred, since they say how to parse a request.
    """
    if hasattr(type(source), "declared_features"):  # A Dataset's schema may rerun a generator.
        declared = source.declared_features()
    else:
        declared = Schema(source.schema) if is_dataset(source) else {}
    features, finder = {}, NameFinder(declared)
    for name, column in block.items():
        seen = _seen_feature(column)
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


def _with_truths(feature: Feature, vocabulary: list[str]) -> Feature:
    """Gaps make a CSV column of truth values into text, which a request may still send as such."""
    (rule,) = feature.gaps or (GapRule(),)
    false, true = ([w for w in vocabulary if w.lower() == word] for word in ("false", "true"))
    if max(len(false), len(true)) != 1:
        return feature
    truths = (*(false or ["false"]), *(true or ["true"]))
    return feature.with_gaps([replace(rule, truths=truths)])


def _seen_feature(column: Column) -> Feature:
    if isinstance(column, np.ndarray) and column.dtype.kind == "O" and column.ndim == 1:
        value = next((value for value in column if not is_gap(value)), None)
        if isinstance(value, date):
            return Timestamp()
        if isinstance(value, Integral) and all(
            isinstance(v, Integral) or is_gap(v) for v in column
        ):
            largest = max(v for v in column if not is_gap(v))
            return as_feature(np.int64 if largest < 2**63 else np.uint64)
        if isinstance(value, str | Real):
            return as_feature(str if isinstance(value, str) else np.float64)
    return feature_of(column)


def _with_room_for_gaps(features: dict[str, Feature], outputs: dict[str, Output]) -> Schema:
    """A request may lack a value that training always had, and only floats can hold a gap."""
    exact = {name for steps in outputs.values() for name, s in steps if not s.accepts_floats()}
    widened = dict(features)
    for name, feature in features.items():
        is_integer = type(feature) is Tensor and not feature.shape and feature.dtype.kind in "iu"
        if is_integer and name not in exact:
            widened[name] = Tensor((), np.float64).with_gaps(feature.gaps)
    return Schema(widened)
