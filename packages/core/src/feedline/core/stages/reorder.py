"""Stages that read a table in another order: the full shuffle, the block shuffle and samplers."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Task, collated, join
from feedline.core.engine.node import (
    WHOLE,
    Columns,
    Mark,
    Marker,
    Node,
    OrderStage,
    Reader,
    Relay,
    ahead_of_user_code,
)
from feedline.core.engine.run import Pass, chunks, opened
from feedline.core.errors import PipelineError
from feedline.core.files import available_memory
from feedline.core.stages.cache import Cache
from feedline.core.stages.columns import Select
from feedline.core.stages.shard import Shard, own_rows
from feedline.samplers import (
    BlockPermutation,
    DistributedSampler,
    Order,
    Permutation,
    PKSampler,
    Sampler,
    Share,
    SubsetSampler,
)
from feedline.samplers.keys import checked_seed, derive_key
from feedline.schema import Block
from feedline.schema.columns import Indices

_BLOCK_BYTES = 1 << 20
_LARGE_ROW_BYTES = 1 << 16


def as_table(node: Node, stage: str, otherwise: str = "") -> Node:
    """`node` if it can be read in any order, else a cache of it."""
    traits = node.traits
    if traits.endless:
        raise PipelineError(f"{stage} needs all the rows, so it must come before an endless repeat")
    if traits.is_table:
        return node
    if "generator" in traits.history:
        raise PipelineError(
            f"{stage} needs random access, which a generator does not have. "
            f"Put cache() before it{otherwise}."
        )
    if traits.counters:
        raise PipelineError(
            f"{stage} would have to cache the stream before it, which would freeze its random "
            f"stages. Put {stage} before them{otherwise}."
        )
    return Cache(node, None)


def count_of(table: Node) -> int:
    length = table.length()
    assert isinstance(length, int)
    return length


def read_columns(node: Node, names: Sequence[str]) -> Block:
    """Whole columns of a table, for stages that choose rows by their values."""
    with opened(Select(node, tuple(names))) as reader:
        parts = list(chunks(reader, WHOLE))
    block: Block = collated(join(parts).block) if parts else dict.fromkeys(names, np.empty(0))
    return block


class Reorder(OrderStage):
    """Position `p` gives the parent's element `order(p)`."""

    pins_batches = True

    def order(self, context: Pass) -> Order:
        raise NotImplementedError

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        parent = context.open(self.parent, columns)
        parent.reach(0, count_of(self.parent))
        return _Reordered(parent, count_of(self), self.order(context))

    def warn_if_it_would_crawl(self, fix: str) -> None:
        """For a random order: a read from the disk for each row pays only if rows are large."""
        size, rows = self.parent.bytes_on_disk(), count_of(self.parent)
        if _BLOCK_BYTES < size < rows * _LARGE_ROW_BYTES and size > available_memory():
            block_rows = 1 << (_BLOCK_BYTES * rows // size).bit_length()
            warnings.warn(
                f"{self.name}() reads rows from all over {size / 1e9:,.1f} GB, more than fits in "
                f"memory, and will be slow. {fix.format(block_rows=block_rows)}",
                stacklevel=2,
            )


class _Reordered(Relay):
    def __init__(self, parent: Reader, length: int, order: Order):
        super().__init__(parent)
        self._length, self._order = length, order

    def reach(self, start: int, stop: int) -> int:
        return min(stop, self._length)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(self._order(positions))

    def marker(self) -> Marker:
        return lambda _: None


class Shuffle(Reorder):
    name = "shuffle"

    def __init__(self, parent: Node, seed: int, block_rows: int | None):
        super().__init__(as_table(parent, "shuffle", ", or pass buffer_size="))
        self._seed, self._block_rows = checked_seed(seed), block_rows
        self.traits = self.parent.traits.randomised("shuffle")

    def order(self, context: Pass) -> Order:
        count, ranks = count_of(self.parent), self.traits.share.num_shards
        if not self._block_rows:
            self.warn_if_it_would_crawl("Pass block_rows={block_rows} to read in blocks.")
        if ranks == 1:
            return self._permutation(context, count)

        # After `shard`, each rank keeps its rows and shuffles them among themselves.
        @cache
        def own_order(lane: int) -> Order:
            return self._permutation(context, Share(ranks, lane).count(count), lane + 1)

        def order(positions: Indices) -> Indices:
            steps, lanes = np.divmod(positions, ranks)
            for lane in np.unique(lanes).tolist():
                steps[lanes == lane] = own_order(lane)(steps[lanes == lane])
            shuffled: Indices = steps * ranks + lanes
            return shuffled

        return order

    def _permutation(self, context: Pass, count: int, lane: int = 0) -> Order:
        if self._block_rows:
            key = derive_key(context.key("blocks", self._seed), lane)
            return BlockPermutation(count, self._block_rows, key).__getitem__
        if lane or any(context.repetitions):
            return Permutation(count, context.key("shuffle", self._seed), lane).__getitem__
        return Permutation(count, self._seed, context.epoch).__getitem__

    def settings(self) -> list[Any]:
        return [self._seed, self._block_rows, self.traits.share.num_shards]

    def __repr__(self) -> str:
        blocks = f", block_rows={self._block_rows}" if self._block_rows else ""
        return f"shuffle(seed={self._seed}{blocks})"


def sample(node: Node, sampler: Any) -> Node:
    if isinstance(sampler, DistributedSampler):
        return Shard(sample(node, sampler.common), sampler.share, even=True)
    if isinstance(sampler, Sequence | Iterator) or hasattr(sampler, "__array__"):
        sampler = SubsetSampler(sampler)
    if not isinstance(sampler, Sampler):
        raise TypeError(
            f"{type(sampler).__name__} is not a sampler, and its order could not be resumed. "
            "Pass a list of indices, or a sampler or a subclass from feedline.samplers."
        )
    node = own_rows(node, "sample")
    if isinstance(sampler, PKSampler) and sampler.classes is None:
        labels = read_columns(node, [sampler.class_column])[sampler.class_column]
        sampler = sampler.with_labels(labels)
    return ahead_of_user_code(node, lambda parent: Sample(parent, sampler))


class Sample(Reorder):
    name = "sample"

    def __init__(self, parent: Node, sampler: Sampler):
        super().__init__(as_table(parent, "sample"))
        self._sampler, traits = sampler, self.parent.traits
        self.traits = traits.randomised("shuffle") if sampler.random else traits

    def length(self) -> int:
        return self._sampler.count(count_of(self.parent))

    def order(self, context: Pass) -> Order:
        count = count_of(self.parent)
        order = self._sampler.order(count, context.key("sample", self._sampler.seed))

        def checked(positions: Indices) -> Indices:
            rows = np.asarray(order(positions))
            if rows.shape != positions.shape or rows.dtype.kind not in "iu":
                raise PipelineError(f"{self!r} must give one integer for each position")
            if rows.min() < 0 or rows.max() >= count:
                raise IndexError(f"{self!r} names a row outside the {count} that there are")
            return rows.astype(np.int64, copy=False)

        return checked

    def repeats_rows(self) -> bool:
        rows = np.sort(self._sampler.indices(count_of(self.parent)))
        return bool((rows[1:] == rows[:-1]).any())

    def settings(self) -> list[Any]:
        return self._sampler.describe()

    def contents(self) -> object:
        return self._sampler

    def __repr__(self) -> str:
        return f"sample({type(self._sampler).__name__})"
