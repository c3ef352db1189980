"""The columns that a user's function returns: their names, and their features."""

from collections.abc import Iterable
from typing import Any

from feedline.core._internal.engine.learning import features_in, first_elements
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.form import DICT, Form
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.stages.batching.unbatch import Unbatch
from feedline.core._internal.stages.cache import Cache
from feedline.core._internal.stages.user.user_stage import UserStage
from feedline.core._internal.workers.declared import is_bare_dtype
from feedline.schema import Block, Feature, Schema, Tensor


def as_element(result: Any, given: Chunk) -> tuple[Block, Form]:
    """Return the columns and the form of whole elements that a function made of `given`."""
    before = given.form
    if isinstance(result, dict):
        return result, DICT
    if not isinstance(result, tuple):
        return {"value": result}, Form("value")
    numbered = {f"column_{i + 1}": part for i, part in enumerate(result)}
    if before.kind == "pair":
        keeps_names = len(result) == len(given.block)
        return dict(zip(given.block, result, strict=True)) if keeps_names else numbered, before
    if len(result) != 2:
        return numbered, Form("tuple")
    label = before.label if isinstance(before.label, str) else "label"
    features, labels = result
    named = labels if isinstance(labels, dict) else {label: labels}
    if isinstance(features, dict) and features.keys().isdisjoint(named):
        return features | named, Form("labelled", tuple(named) if named is labels else label)
    return {"features": features, "label" if label == "features" else label: labels}, Form("pair")


def in_place_of(block: dict[str, Any], inputs: tuple[str, ...], outputs: dict[str, Any]) -> Block:
    """Return the block with `outputs` in the places of `inputs`, and any further ones last."""
    successor = dict(zip(inputs, outputs, strict=False))
    placed: dict[str, Any] = {}
    for name, column in block.items():
        if name in successor:
            placed[successor[name]] = None
        elif name not in inputs:
            placed.setdefault(name, column)
    return placed | outputs


def learnt_schema(node: Stage) -> Schema:
    """Return what the first rows show. Columns that user code leaves alone keep their features."""
    features = features_in(first_elements(node))
    if node.traits.batch_levels:
        size = (node.parent.traits.leading or (None,))[0]
        return Schema({name: _with_batch_size(f, size) for name, f in features.items()})
    for name, known in known_features(node, features or node.traits.names or ()).items():
        if _describes(known, features.get(name, known)):
            features[name] = known
    return Schema(features)


def _describes(known: Feature, seen: Feature) -> bool:
    """Whether rows that were seen to be one thing fit what was known of them before."""
    if isinstance(known.spec(), dict) or isinstance(seen.spec(), dict):
        return True
    sizes = zip(known.shape, seen.shape, strict=False)
    return known.dtype == seen.dtype and all(size in (None, own) for size, own in sizes)


def known_features(node: Node, names: Iterable[str]) -> dict[str, Feature]:
    """Return the features of those columns that were declared, or that come from typed rows."""
    known: dict[str, Feature] = {}
    earlier_names = {name: name for name in names}
    while earlier_names and isinstance(node, Stage) and not _has_own_schema(node):
        declared = node.declared if isinstance(node, UserStage) else {}
        for name, own in list(earlier_names.items()):
            if own in declared and not is_bare_dtype(declared[own]):
                known[name] = declared[own]
            if own not in declared and is_left_alone(node, own):
                earlier_names[name] = node.lineage.old_name(own)
            else:
                del earlier_names[name]
        node = node.parent
    schema = node.schema() if earlier_names else Schema()
    return known | {name: schema[own] for name, own in earlier_names.items() if own in schema}


def _has_own_schema(node: Stage) -> bool:
    return node.traits.is_typed or node.has_schema or isinstance(node, Cache | Unbatch)


def is_left_alone(stage: Node, name: str) -> bool:
    """Whether the stage gives this column as it gets it. For user code, its first rows tell."""
    if stage.lineage.writes is not None or not isinstance(stage, UserStage):
        return not stage.lineage.may_write(name)
    if stage.unchanged is None and stage.gives_one_for_each:
        first_elements(stage)
    return name in (stage.unchanged or ())


def _with_batch_size(feature: Feature, size: int | None) -> Feature:
    if isinstance(feature, Schema):
        return Schema({name: _with_batch_size(part, size) for name, part in feature.items()})
    if size is None and feature.shape:
        return Tensor((None, *feature.shape[1:]), feature.dtype)
    return feature
