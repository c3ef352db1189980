"""The one pass in which every transform learns from its columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from typing import Any, NamedTuple

from feedline.preprocess._categories import CategoryCounter
from feedline.preprocess._fitted import Fitted
from feedline.preprocess._frames import seen_feature
from feedline.preprocess._input_features import (
    declared_features,
    for_requests,
    source_features,
    without_defaults,
)
from feedline.preprocess._inputs import as_block, blocks_of, by_gap_rules, naming_columns
from feedline.preprocess._outputs import Output, Part
from feedline.preprocess._side_table import SideTable
from feedline.preprocess._steps import ColumnTransform, Use
from feedline.schema import Block, DataError, Feature, Schema

Transforms = Mapping[str, Sequence[ColumnTransform]]


class _Job(NamedTuple):
    """One step that is to be learnt."""

    output: str
    columns: tuple[str, ...]
    transform: ColumnTransform
    is_target: bool


def fit(source: Any, outputs: Transforms, targets: Transforms, lookups: list[SideTable]) -> Fitted:
    jobs = [
        _Job(name, columns, transform, name in targets)
        for name, listed in chain(outputs.items(), targets.items())
        for transform in listed
        for columns in transform.reads
    ]
    # A request has the groups of the targets too, since turning a prediction back needs them.
    requested = [
        name for job in jobs for name in (job.columns[1:] if job.is_target else job.columns)
    ]
    lookups, inputs = _needed(lookups, requested)
    answers = [job.columns[0] for job in jobs if job.is_target and job.columns[0] not in requested]
    with closing(blocks_of(source, [*inputs, *answers], "fit")) as blocks:
        if (first := next(blocks, None)) is None:
            raise DataError("a preprocessor cannot be fitted on no rows")
        declared = declared_features(source)
        for table in lookups:
            table.refuse_clashes(declared if (frame := as_block(source)) is None else frame)
        features = source_features(source, declared, first)
        parts = _learn(jobs, features, _joined(chain([first], blocks), features, lookups))
    features = for_requests(features, parts, lookups)
    own: dict[str, list[Part]] = {name: [] for name in chain(outputs, targets)}
    for job, part in zip(jobs, parts, strict=True):
        own[job.output].append(part)
    return Fitted(
        Schema({name: feature for name, feature in features.items() if name in inputs}),
        lookups,
        [Output(name, own[name]) for name in outputs],
        Schema({name: without_defaults(f) for name, f in features.items() if name not in inputs}),
        [Output(name, own[name], _shape_of_target(own[name], features)) for name in targets],
    )


def _needed(lookups: list[SideTable], names: list[str]) -> tuple[list[SideTable], list[str]]:
    """Return the lookups with only the columns that are read, and what the source must give.

    A lookup's key may come from an earlier lookup.
    """
    needed: list[SideTable] = []
    for place in reversed(range(len(lookups))):
        table = lookups[place]
        if used := [name for name in table.values if name in names]:
            needed.insert(0, table.with_only(used))
            for earlier in lookups[:place]:
                needed[0].refuse_clashes(earlier.values)
            names = [*(name for name in names if name not in used), *table.keys]
    return needed, list(dict.fromkeys(names))


def _joined(
    blocks: Iterable[Block], features: dict[str, Feature], lookups: list[SideTable]
) -> Iterator[Block]:
    """Yield the blocks with what the lookups add, and drop wrong gap rules from `features`."""
    for block in blocks:
        for name, feature in features.items():
            # Rules that would change what training sees belong to a column that was replaced.
            if feature.gaps and by_gap_rules(block[name], feature) is not block[name]:
                features[name] = feature.with_gaps(())
        for table in lookups:
            block |= table.find([block[name] for name in table.keys])
        yield block


def _learn(jobs: list[_Job], features: dict[str, Feature], blocks: Iterator[Block]) -> list[Part]:
    first = next(blocks)
    features = {n: features[n] if n in features else seen_feature(first[n]) for n in first}
    shared: dict[str | bool, CategoryCounter] = {}
    with ExitStack() as cleanup:
        learners = []
        for job in jobs:
            use = Use([features[name] for name in job.columns], job.is_target, shared)
            with naming_columns(*job.columns):
                learners.append(cleanup.enter_context(job.transform.learner(use)))
        for name, counter in shared.items():
            if counter.columns < 2:
                raise DataError(f"only one column has shared={name!r}; give it to the others too")
        for block in chain([first], blocks):
            for job, learner in zip(jobs, learners, strict=True):
                with naming_columns(*job.columns):
                    learner.add([block[name] for name in job.columns])
        parts = []
        for job, learner in zip(jobs, learners, strict=True):
            with naming_columns(*job.columns):
                parts.append(Part(job.columns, learner.finish()))
    return parts


def _shape_of_target(parts: list[Part], features: dict[str, Feature]) -> tuple[int, ...] | None:
    """A target of one column keeps that column's shape, since losses expect that of a label."""
    (columns, step), *others = parts
    if others or step.gives_lists:
        return None
    if (feature := features.get(columns[0])) is None:  # It comes from a lookup.
        return () if step.width == 1 else None
    return tuple(size or 0 for size in feature.shape)
