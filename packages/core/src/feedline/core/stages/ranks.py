"""Sharding a finished pipeline, as if `shard` had been called just before `batch`."""

import copy

from feedline.core.engine.node import Node, Transform
from feedline.core.errors import PipelineError
from feedline.core.stages.batch import Batch
from feedline.core.stages.buffer import BufferShuffle
from feedline.core.stages.chain import Repeat
from feedline.core.stages.limit import Skip, Take
from feedline.core.stages.reorder import Shuffle
from feedline.core.stages.several import Several
from feedline.core.stages.shard import Prefetch, Shard
from feedline.samplers import Share

# After `batch`, these treat every rank's batches alike and hold nothing that they have read.
_KEEP_STEPS_EQUAL = (Transform, Prefetch, Repeat, Take, Skip, Shuffle, BufferShuffle, Several)


def for_rank(node: Node, share: Share) -> Node:
    """This rank's part of `node`, or `node` itself if it has been sharded already."""
    if share.num_shards == 1 or "shard" in node.traits.history:
        return node
    if not node.traits.batch_levels:
        return Shard(node, share, even=True)
    if isinstance(node, Batch):
        return Batch(for_rank(node.parent, share), node._steps.size, node._steps.drop_remainder)
    if not isinstance(node, _KEEP_STEPS_EQUAL):
        stage = repr(node) or repr(node.parents[0])
        raise PipelineError(
            f"the loader cannot shard this dataset, since {stage} works on the batches of all "
            f"ranks together. Call shard({share.num_shards}, rank) yourself, or do that step "
            "before batch."
        )
    moved = copy.copy(node)
    moved.parents = tuple(for_rank(parent, share) for parent in node.parents)
    moved.traits = node.traits.after("shard", even=True, rank=share.shard_id)
    return moved
