"""Sparing the columns that a function cannot see, although it gets its rows whole.

`Json` columns always stay, since a result that takes the name of one is `Json` too.
"""

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.form import DICT
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.workers.subscripts import keys_read_by
from feedline.schema import Block, Feature, Json, Schema, Sequence
from feedline.schema.columns import holds_json


def columns_to_read(function: object, parent: Node) -> Columns:
    """Return those of `parent` that the function needs, or `None` for all."""
    keys, traits = keys_read_by(function), parent.traits
    if keys is None or traits.form != DICT or not traits.is_typed or traits.batch_levels:
        return None
    schema = parent.schema()
    if not keys <= schema.keys():
        return None
    return keys.union(name for name, feature in schema.items() if _has_json(feature))


def columns_to_pass(function: object, chunk: Chunk) -> Block:
    """Return those of a chunk of dicts that the function needs."""
    keys = keys_read_by(function)
    if keys is None or not keys <= chunk.block.keys():
        return chunk.block
    return {name: part for name, part in chunk.block.items() if name in keys or holds_json(part)}


def _has_json(feature: Feature) -> bool:
    if isinstance(feature, Schema):
        return any(map(_has_json, feature.values()))
    if isinstance(feature, Sequence):
        return _has_json(feature.feature)
    return isinstance(feature, Json)
