"""A pass over all rows for code that wants neither batches nor an element's form."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.core import stages
from feedline.core.engine.chunk import Form, collated, pick
from feedline.core.engine.node import WHOLE, Node
from feedline.core.engine.run import chunks, opened
from feedline.core.errors import PipelineError
from feedline.core.sources.nodes import SourceNode
from feedline.core.stages.batch import unbatched
from feedline.core.stages.columns import ColumnStage
from feedline.core.stages.stack import Stack
from feedline.schema import Block, ClassLabel, Feature, Hashed, Tensor, Timestamp
from feedline.schema.columns import gather
from feedline.schema.gaps import GapRule


def blocks(node: Node, names: tuple[str, ...] | None) -> Iterator[Block]:
    if node.traits.endless:
        raise PipelineError(
            "a pass over all rows of an endless repeat would never end; use the dataset as it "
            "is before repeat"
        )
    if any(stage.traits.share != WHOLE for stage in node.walk()):
        raise PipelineError(
            "this needs all rows, and after shard each rank would get a result of its own; use "
            "the dataset as it is before shard"
        )
    node.traits.require(names or (), "blocks")
    masks = [stage.mask for stage in node.walk() if isinstance(stage, stages.padding.PadRemainder)]
    with opened(node, None if names is None else frozenset(names)) as reader:
        for chunk in chunks(reader, WHOLE):
            for _ in range(node.traits.batch_levels):
                chunk = unbatched(chunk)
            block = collated(chunk.block if names is None else pick(chunk.block, names, "blocks"))
            if masks:
                if masks[-1] not in chunk.block:
                    raise PipelineError(
                        "without their mask, the rows that pad_remainder adds would count as "
                        "data; use the dataset as it is before batch"
                    )
                block = gather(block, np.flatnonzero(chunk.block[masks[-1]]))
            yield block


def declared_features(node: Node) -> Mapping[str, Feature]:
    """The schema, unless that would start a generator only to learn what its rows show anyway."""
    from feedline.core.sources.python import IterableSource

    generators = [each for each in node.walk() if isinstance(each, IterableSource)]
    declared = [f for each in generators for f in each.row_format.declared.values()]
    if generators and not any(isinstance(f, ClassLabel | Hashed | Timestamp) for f in declared):
        return {}
    return {**node.schema(), **_with_gap_rules(node)}


def _with_gap_rules(node: Node) -> dict[str, Feature]:
    """The features of the columns that come from a source with rules for their gaps."""
    if isinstance(node, SourceNode):
        rules, schema = node.source.gap_rules(), node.schema()
        return {name: schema[name]._with_gaps([rule]) for name, rule in rules.items()}
    below: dict[str, Any] = {}
    for parent in node.parents:
        below = _with_gap_rules(parent) | below
    if not below:
        return {}
    if isinstance(node, ColumnStage):
        columns = dict.fromkeys(node.parent.schema()) | below
        below = node.rearrange(columns, node.parent.traits.form or Form())[0]
    schema = node.schema()
    # After user code on batches, the schema includes the batch dimensions.
    skipped = node.traits.batch_levels - len(node.traits.leading)
    if isinstance(node, Stack):
        parts, stacking = node.parent.schema(), node._stacking
        plain = {n: Tensor(parts[n].shape[skipped:]) for n in stacking.columns}
        in_row = [r for n in stacking.columns for r in _rules_in_row(below.get(n, plain[n]))]
        matrix = schema[stacking.name]
        below[stacking.name] = Tensor(matrix.shape[skipped:], matrix.dtype)._with_gaps(in_row)
    carried = {
        name: _carried(below[name], feature, skipped)
        for name, feature in schema.items()
        if below.get(name) is not None
    }
    return {name: feature for name, feature in carried.items() if feature is not None}


def _carried(before: Feature, now: Feature, skipped: int) -> Feature | None:
    """The feature of a column after a stage, with the rules it had before if they still fit."""
    if before._with_gaps(()) == now:
        return before
    if before.shape != now.shape[skipped:] or isinstance(before, ClassLabel | Hashed):
        return None
    if type(now) is Tensor and now.dtype == before.dtype:
        return before
    if type(now) is Tensor and now.dtype.kind == "f" and before.dtype.kind in "iuf":
        return Tensor(before.shape, now.dtype)._with_gaps(before.gaps)
    return None


def _rules_in_row(feature: Feature) -> tuple[GapRule, ...]:
    """In a matrix, labels and hashes are ids, to which the rules for their text do not apply."""
    rules = (isinstance(feature, Tensor) and feature.gaps) or (GapRule(),)
    return rules if len(rules) > 1 else rules * math.prod(size or 0 for size in feature.shape)
