"""The one pass in which every transform learns from its columns."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from feedline.preprocess._steps import Step, Transform, is_gap
from feedline.preprocess._vocabulary import Lookup
from feedline.schema import (
    Block,
    ClassLabel,
    Column,
    DataError,
    Feature,
    Hashed,
    Schema,
    Tensor,
    Text,
    Timestamp,
    as_feature,
    feature_of,
)
from feedline.schema.columns import as_column, row_count
from feedline.schema.errors import NameFinder, unknown_column
from feedline.schema.gaps import GapRule, read_gaps

Output = list[tuple[str, Step]]
"""The steps that fill an output from left to right, each with the column that it reads."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"column {name!r}: {error}") from None


def as_block(table: Any) -> Any:
    """The columns by name of a dict, a DataFrame, an Arrow table or a structured array."""
    if hasattr(table, "keys"):
        return table
    if isinstance(table, np.ndarray):
        if not table.dtype.names:
            raise TypeError(
                "a preprocessor finds its columns by name, and a plain array has no names. Pass a "
                "dict such as dict(zip(names, array.T)), or decode the request with "
                "schema=preprocessor.input_schema."
            )
        return {name: table[name] for name in table.dtype.names}
    if _is_stream(table):
        return None
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    return None if names is None else {name: table[name] for name in names}


def spelling(name: str, known: Any) -> str:
    """The column's name in `known`, where it may be in another letter case."""
    own = name if name in known else NameFinder(map(str, known.keys())).find(name)
    if own is None:
        raise unknown_column(name, map(str, known.keys()), "Preprocessor")
    return own


def column_of(values: Any) -> Column:
    if isinstance(values, list | tuple) and any(value is None for value in values):
        return np.array(values, object)
    if (items := _items_among_nulls(values)) is not None:
        return np.fromiter(items, object, len(items))
    return as_column(values)


def _items_among_nulls(series: Any) -> list[Any] | None:
    """The values of an Arrow, Polars or pandas column whose nulls NumPy would not keep apart."""
    nulls = getattr(series, "null_count", None) or getattr(series, "hasnans", False)
    if not (nulls() if callable(nulls) else nulls):
        return None
    is_arrow = hasattr(series, "to_pylist")
    kind = str(series.type if is_arrow else series.dtype).lower()
    if kind.startswith(("float", "double", "halffloat", "timestamp", "date")):
        return None
    items = series.to_pylist() if is_arrow else series.to_list()
    return [None if type(item).__name__ == "NAType" else item for item in items]


def by_gap_rules(column: Column, feature: Feature) -> Column:
    """The column with its source's `na_values` and `defaults` applied. Ids are left alone."""
    if isinstance(column, np.ndarray) and not isinstance(feature, ClassLabel | Hashed):
        return read_gaps(feature.gaps, column, feature.dtype.kind in "TO")
    return column


def fit(
    source: Any, transforms: Mapping[str, Sequence[Transform]]
) -> tuple[dict[str, Output], Schema]:
    """The fitted outputs, and the features of the columns that they read."""
    uses = [(out, n, t) for out, listed in transforms.items() for t in listed for n in t.columns]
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
            with blaming(name):
                learners.append(cleanup.enter_context(transform.learner(features[name])))
        for block in chain([first], blocks):
            for name, feature in features.items():
                # Rules that would change what training sees belong to a column that was replaced.
                if feature.gaps and by_gap_rules(block[name], feature) is not block[name]:
                    features[name] = feature.with_gaps(())
            for (_, name, _), learner in zip(uses, learners, strict=True):
                with blaming(name):
                    learner.add(block[name])
        for (output, name, _), learner in zip(uses, learners, strict=True):
            with blaming(name):
                step = learner.finish()
            outputs[output].append((name, step))
            if step.keeps_shape and None not in features[name].shape:
                lists, rules = Tensor((None,), features[name].dtype), features[name].gaps
                features[name] = lists.with_gaps(rules if len(rules) == 1 else ())
            if isinstance(step, Lookup) and isinstance(features[name], Text):
                features[name] = _with_truths(features[name], step.values)
    return outputs, _with_room_for_gaps(features, outputs)


def _is_stream(source: Any) -> bool:
    return hasattr(type(source), "blocks")


def _blocks(source: Any, names: list[str]) -> Generator[Block, None, None]:
    if _is_stream(source):
        blocks = source.blocks(names)
    else:
        blocks = source if as_block(source) is None else [source]
    for table in blocks:
        if (block := as_block(table)) is None:
            raise TypeError(
                "fit takes a Dataset, a dict of columns, a DataFrame, or an iterable of those; "
                f"got a {type(table).__name__} in a {type(source).__name__}"
            )
        columns = {name: column_of(block[spelling(name, block)]) for name in names}
        if row_count(columns):
            yield columns


def _features(source: Any, block: Block) -> dict[str, Feature]:
    """In the source's order. Its own features are preferred: they say how to parse a request."""
    if hasattr(type(source), "declared_features"):  # A Dataset's schema may rerun a generator.
        declared = source.declared_features()
    else:
        declared = Schema(source.schema) if _is_stream(source) else {}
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
    return Schema(
        {
            name: Tensor((), np.float64).with_gaps(feature.gaps)
            if type(feature) is Tensor
            and not feature.shape
            and feature.dtype.kind in "iu"
            and name not in exact
            else feature
            for name, feature in features.items()
        }
    )
