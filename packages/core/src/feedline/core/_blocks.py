"""A pass over all rows for code that wants neither batches nor an element's form."""

from collections.abc import Iterator, Mapping

import numpy as np

from feedline.core.engine.chunk import collated, pick
from feedline.core.engine.node import WHOLE, Node
from feedline.core.engine.run import chunks, opened
from feedline.core.errors import PipelineError
from feedline.core.stages.batch import unbatched
from feedline.schema import Block, ClassLabel, Feature, Hashed, Timestamp
from feedline.schema.columns import gather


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
    mask = node.traits.mask
    with opened(node, None if names is None else frozenset(names)) as reader:
        for chunk in chunks(reader, WHOLE):
            for _ in range(node.traits.batch_levels):
                chunk = unbatched(chunk)
            block = collated(chunk.block if names is None else pick(chunk.block, names, "blocks"))
            if mask is not None:
                if mask not in chunk.block:
                    raise PipelineError(
                        "without their mask, the rows that pad_remainder adds would count as "
                        "data; use the dataset as it is before batch"
                    )
                block = gather(block, np.flatnonzero(chunk.block[mask]))
            yield block


def declared_features(node: Node) -> Mapping[str, Feature]:
    """The schema, unless that would start a generator only to learn what its rows show anyway."""
    from feedline.core.sources.python import IterableSource

    generators = [each for each in node.walk() if isinstance(each, IterableSource)]
    declared = [f for each in generators for f in each.row_format.declared.values()]
    if generators and not any(isinstance(f, ClassLabel | Hashed | Timestamp) for f in declared):
        return {}
    return {**node.schema(), **node.features_as_read()}
