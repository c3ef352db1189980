"""How the sources read each column, followed through the stages by their lineage.

A server needs that to read a request as a row was read in training: arrays do not show that a
column was hashed, or which words were its gaps.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.sources.generator import GeneratorSource
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.sources.python import PythonSource
from feedline.core._internal.stages.batching.unbatch import Unbatch
from feedline.core._internal.stages.columns.stack import Stack
from feedline.core._internal.stages.user.results import is_left_alone
from feedline.core._internal.stages.user.user_stage import UserStage
from feedline.schema import ClassLabel, Feature, Hashed, Schema, Tensor, Text, Timestamp
from feedline.schema.gaps import GapRule


class _Traced(NamedTuple):
    feature: Feature
    is_changed: bool = False
    """Whether user code has given the column other values on the way."""


def declared_features(node: Node) -> Mapping[str, Feature]:
    """Return the schema, unless that would start a generator only to learn what its rows show."""
    nodes = list(walk(node))
    generators = [each for each in nodes if isinstance(each, GeneratorSource)]
    declared = [f for each in generators for f in each.row_format.declared.values()]
    if generators and not any(isinstance(f, ClassLabel | Hashed | Timestamp) for f in declared):
        return {}
    schema = node.schema()  # First, since one peek tells what every stage leaves alone.
    traced: dict[Node, dict[str, _Traced]] = {}
    for each in nodes:
        traced[each] = _trace(each, [traced[parent] for parent in each.parents])
    return {**schema, **_still_fitting(node, traced[node])}


def _trace(node: Node, parents: list[dict[str, _Traced]]) -> dict[str, _Traced]:
    if not parents:
        return {name: _Traced(feature) for name, feature in _as_read(node).items()}
    before = {name: each for parent in reversed(parents) for name, each in parent.items()}
    if not before or (isinstance(node, Unbatch) and not node.parent.traits.batch_levels):
        return {}
    traced = {}
    for name, each in before.items():
        if is_left_alone(node, name):
            traced[node.lineage.new_name(name)] = each
        elif isinstance(node, UserStage):
            traced[name] = each._replace(is_changed=True)
    if node.traits.names is not None:
        traced = {name: traced[name] for name in node.traits.names if name in traced}
    if isinstance(node, Stack):
        traced[node.stacking.name] = _Traced(_stacked(node, _still_fitting(node.parent, before)))
    return traced


def _as_read(source: Node) -> dict[str, Feature]:
    if isinstance(source, PythonSource):
        return _hidden_by_arrays(source.row_format.declared)
    assert isinstance(source, SourceNode)
    schema, rules = source.source.schema, source.source.gap_rules()
    return _hidden_by_arrays(schema) | {n: schema[n].with_gaps([r]) for n, r in rules.items()}


def _hidden_by_arrays(schema: Schema) -> dict[str, Feature]:
    """Return the features that say more than a dtype and a shape."""
    return {name: f for name, f in schema.items() if f.gaps or type(f) not in (Tensor, Text)}


def _still_fitting(node: Node, traced: dict[str, _Traced]) -> dict[str, Feature]:
    schema, skipped = node.schema(), node.traits.batch_dimensions_in_schema
    found = {}
    for name, (feature, is_changed) in traced.items():
        if name in schema:
            fitting = _after_user_code(feature, schema[name], skipped) if is_changed else feature
            if fitting is not None:
                found[name] = fitting
    return found


def _after_user_code(before: Feature, now: Feature, skipped: int) -> Feature | None:
    """Return what still holds of a changed column, whose first `skipped` sizes are of batches."""
    if before.with_gaps(()) == now:
        return before
    if before.shape != now.shape[skipped:] or isinstance(before, ClassLabel | Hashed):
        return None
    if type(now) is Tensor and now.dtype == before.dtype:
        return before
    if type(now) is Tensor and now.dtype.kind == "f" and before.dtype.kind in "iuf":
        return Tensor(before.shape, now.dtype).with_gaps(before.gaps)
    return None


def _stacked(stack: Stack, read: dict[str, Feature]) -> Feature:
    """Return the feature of the matrix, with a rule for the gaps of each of its values."""
    parts, skipped = stack.parent.schema(), stack.traits.batch_dimensions_in_schema
    rules: list[GapRule] = []
    for name in stack.stacking.columns:
        feature = read.get(name, Tensor(parts[name].shape[skipped:]))
        # In a matrix, labels and hashes are ids, to which the rules for their text do not apply.
        own = feature.gaps if isinstance(feature, Tensor) and feature.gaps else (GapRule(),)
        rules += own if len(own) > 1 else own * math.prod(size or 0 for size in feature.shape)
    matrix = stack.schema()[stack.stacking.name]
    return Tensor(matrix.shape[skipped:], matrix.dtype).with_gaps(rules)
