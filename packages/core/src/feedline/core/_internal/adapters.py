"""What is inside a dataset, for the packages that adapt, check or replace one."""

from dataclasses import replace
from itertools import pairwise

from feedline.core._internal.dataset import Dataset
from feedline.core._internal.plan.chunk import distinct
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage, has_stateful_code
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.traits import WHOLE, Fact, Traits
from feedline.core._internal.sources.foreign import unwrapped
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.order.lanes import equal_chunks
from feedline.core._internal.stages.order.reorder import Reorder, count_of
from feedline.core._internal.stages.order.tables import with_counted_chunks
from feedline.core._internal.stages.ranks import for_rank
from feedline.samplers import Order, Share
from feedline.schema.columns import Indices

_ROWS_PER_PART = 1 << 16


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


def chunks_of(dataset: Dataset) -> list[Dataset] | None:
    """Return datasets that give its rows between them, in order, and each read only one chunk.

    It is `None` for a stream, and where the rows depend on the pass or on those before them.

    Args:
        dataset: Any dataset.
    """
    if not is_in_source_order(dataset):
        return None
    node = with_counted_chunks(dataset._node)
    if not node.traits.is_table or node.traits.is_endless:
        return None
    if has_stateful_code(node):
        return None
    bounds = node.chunk_bounds()
    if bounds is None:
        if node.traits.is_chunked:
            return None
        bounds = equal_chunks(count_of(node), _ROWS_PER_PART)
    return [Dataset(_Chunk(node, *each)) for each in pairwise(distinct(bounds).tolist())]


class _Chunk(Reorder):
    is_scattered = False

    def __init__(self, parent: Node, start: int, stop: int):
        self._start, self._stop = start, stop
        super().__init__(parent)

    def length(self) -> int:
        return self._stop - self._start

    def order(self, context: Pass) -> Order:
        return lambda positions: positions + self._start

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return super().open(replace(context, is_lookup=True), columns, resume)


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
    def chunk_bounds(self) -> Indices | None:
        return self.parent.chunk_bounds()

    def derive_traits(self) -> Traits:
        return self.parent.traits.after(Fact.SUBSTITUTED)
