"""The one pass in which every transform learns from its columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from typing import Any

from feedline.preprocess._categories import CategoryCounter
from feedline.preprocess._fitted import Fitted
from feedline.preprocess._frames import seen_feature
from feedline.preprocess._input_features import (
    declared_features,
    for_requests,
    source_features,
    without_defaults,
)
from feedline.preprocess._inputs import as_block, blocks_of, by_gap_rules
from feedline.preprocess._outputs import Output
from feedline.preprocess._side_table import SideTable
from feedline.preprocess._steps import Part
from feedline.preprocess._transform import ColumnTransform, Use
from feedline.schema import Block, DataError, Feature, Schema

Transforms = Mapping[str, Sequence[ColumnTransform]]


def fit(source: Any, outputs: Transforms, targets: Transforms, lookups: list[SideTable]) -> Fitted:
    # A request has the groups of the targets too, since turning a prediction back needs them.
    requested = [name for names in _reads(outputs) for name in names]
    requested += [name for names in _reads(targets) for name in names[1:]]
    answers = [names[0] for names in _reads(targets) if names[0] not in requested]
    lookups, inputs = _needed(lookups, requested)
    with closing(blocks_of(source, [*inputs, *answers], "fit")) as blocks:
        if (first := next(blocks, None)) is None:
            raise DataError("a preprocessor cannot be fitted on no rows")
        declared = declared_features(source)
        for table in lookups:
            table.refuse_clashes(declared if (frame := as_block(source)) is None else frame)
        features = source_features(source, declared, first)
        own = _learn(outputs, targets, features, _joined(chain([first], blocks), features, lookups))
    features = for_requests(features, list(chain.from_iterable(own.values())), lookups)
    return Fitted(
        Schema({name: feature for name, feature in features.items() if name in inputs}),
        lookups,
        [Output(name, own[name]) for name in outputs],
        Schema({name: without_defaults(f) for name, f in features.items() if name not in inputs}),
        [Output(name, own[name], _shape_of_target(own[name], features)) for name in targets],
    )


def _reads(transforms: Transforms) -> list[tuple[str, ...]]:
    return [names for listed in transforms.values() for each in listed for names in each.reads]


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


def _learn(
    outputs: Transforms, targets: Transforms, features: dict[str, Feature], blocks: Iterator[Block]
) -> dict[str, list[Part]]:
    """Return the parts of each output and target."""
    first = next(blocks)
    features = {n: features[n] if n in features else seen_feature(first[n]) for n in first}
    shared: dict[str | bool, CategoryCounter] = {}
    with ExitStack() as cleanup:
        fitters = {
            name: [each._fitter(Use(features, name in targets, shared, cleanup)) for each in listed]
            for name, listed in chain(outputs.items(), targets.items())
        }
        for group, counter in shared.items():
            if counter.columns < 2:
                raise DataError(f"only one column has shared={group!r}; give it to the others too")
        for block in chain([first], blocks):
            for fitter in chain.from_iterable(fitters.values()):
                fitter.add(block)
        return {
            name: [part for fitter in own for part in fitter.finish()]
            for name, own in fitters.items()
        }


def _shape_of_target(parts: list[Part], features: dict[str, Feature]) -> tuple[int, ...] | None:
    """A target of one column keeps that column's shape, since losses expect that of a label."""
    (columns, step), *others = parts
    if others or step.gives_lists:
        return None
    if (feature := features.get(columns[0])) is None:  # It comes from a lookup.
        return () if step.width == 1 else None
    return tuple(size or 0 for size in feature.shape)
