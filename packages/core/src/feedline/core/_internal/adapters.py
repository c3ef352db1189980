"""What is inside a dataset, for the packages that adapt, check or replace one."""

from feedline.core._internal.dataset import Dataset
from feedline.core._internal.plan.node import Stage
from feedline.core._internal.plan.traits import WHOLE, Fact, Traits
from feedline.core._internal.sources.foreign import unwrapped
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.ranks import for_rank
from feedline.samplers import Share


def source_of(dataset: Dataset) -> object:
    """Return what `from_source` was given, or `None` if stages follow it.

    Args:
        dataset: Any dataset.
    """
    node = dataset._node
    while isinstance(node, _Substitute):
        node = node.parent
    return unwrapped(node.source) if isinstance(node, SourceNode) else None


def is_in_source_order(dataset: Dataset) -> bool:
    """Return whether a dataset is free of random stages, `shard` and `batch`.

    Args:
        dataset: Any dataset.
    """
    traits = dataset._node.traits
    return not (traits.counters or traits.batch_levels or traits.share != WHOLE)


def sharded(dataset: Dataset, num_shards: int, shard_id: int) -> Dataset:
    """Return a finished pipeline as if `shard` had been called just before `batch`.

    Args:
        dataset: If it has a `shard` already, it stays as it is.
        num_shards: The number of ranks.
        shard_id: This rank, from 0.

    Raises:
        PipelineError: A stage after `batch` works on the batches of all ranks together.
    """
    return Dataset(for_rank(dataset._node, Share.checked(num_shards, shard_id)))


def substitute(dataset: Dataset) -> Dataset:
    """Return the same rows, marked so that `cache(path)` never stores them at `path`.

    Args:
        dataset: What an `Override` gives in the place of real data.
    """
    return Dataset(_Substitute(dataset._node))


class _Substitute(Stage):
    def derive_traits(self) -> Traits:
        return self.parent.traits.after(Fact.SUBSTITUTED)
