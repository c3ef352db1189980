"""Sharding a finished pipeline, as if `shard` had been called just before `batch`."""

from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.stages.batching.batch import Batch
from feedline.core._internal.stages.by_length.stream import BatchStreamByLength
from feedline.core._internal.stages.by_length.table import BatchByLength
from feedline.core._internal.stages.combine.multi_input import MultiInput
from feedline.core._internal.stages.order.buffer_shuffle import BufferShuffle
from feedline.core._internal.stages.order.repeat import Repeat
from feedline.core._internal.stages.order.shard import Shard
from feedline.core._internal.stages.order.shuffle import Shuffle
from feedline.core._internal.stages.order.skip import Skip
from feedline.core._internal.stages.order.take import Take
from feedline.core._internal.stages.prefetch import Prefetch
from feedline.core.errors import PipelineError
from feedline.samplers import Share

# After `batch`, these treat every rank's batches alike and hold nothing that they have read.
_KEEP_STEPS_EQUAL = (
    Batch,
    BatchByLength,
    BatchStreamByLength,
    RowStage,
    Prefetch,
    Repeat,
    Take,
    Skip,
    Shuffle,
    BufferShuffle,
    MultiInput,
)


def sharded(node: Node, share: Share, is_even: bool) -> Node:
    """Add `shard`. Nobody chooses the number of batches by length, so it goes before those."""
    base = node
    while isinstance(base, RowStage | Prefetch):
        base = base.parent
    is_by_length = isinstance(base, BatchByLength | BatchStreamByLength)
    if is_by_length and is_even and node.traits.shard is None and share.num_shards > 1:
        return for_rank(node, share)
    return Shard(node, share, is_even)


def for_rank(node: Node, share: Share) -> Node:
    """Return this rank's part of `node`, or `node` itself if it has been sharded already."""
    if share.num_shards == 1 or node.traits.shard is not None:
        return node
    if not node.traits.batch_levels:
        return Shard(node, share, is_even=True)
    if not isinstance(node, _KEEP_STEPS_EQUAL):
        stage = repr(node) or repr(node.parents[0])
        raise PipelineError(
            f"the loader cannot shard this dataset, since {stage} works on the batches of all "
            f"ranks together. Call shard({share.num_shards}, rank) yourself, or do that step "
            "before batch."
        )
    return node.with_parents(*[for_rank(parent, share) for parent in node.parents])
