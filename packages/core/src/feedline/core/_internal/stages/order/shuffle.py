"""The exact shuffle, and the shuffle by blocks."""

from functools import cache
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import distinct
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.node import Node, RowStage, Stage
from feedline.core._internal.plan.rewrites import ahead_of_user_code
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.order.chunk_shuffle import ChunkShuffle
from feedline.core._internal.stages.order.reorder import Reorder, count_of
from feedline.core._internal.stages.order.tables import as_table
from feedline.core._internal.stages.user.flat_map import Flatten
from feedline.samplers import BlockPermutation, Order, Permutation, Share
from feedline.samplers.keys import checked_seed, derive_key
from feedline.schema.columns import Indices


def shuffle(node: Node, seed: int, block_rows: int | None) -> Node:
    return ahead_of_user_code(
        node, lambda base: Shuffle(as_table(base, "shuffle"), seed, block_rows), _can_pass
    )


def shuffle_chunks(node: Node, seed: int, lanes: int) -> Node:
    def add_stage(base: Node) -> Node:
        return ChunkShuffle(as_table(base, "shuffle", keeps_chunks=True), seed, lanes)

    return ahead_of_user_code(node, add_stage, _can_pass)


def _can_pass(stage: Stage) -> bool:
    """Leaving out the rows that fail gives as good a shuffle afterwards as before."""
    return isinstance(stage, RowStage) or (isinstance(stage, Flatten) and stage.only_skips)


class Shuffle(Reorder):
    name = "shuffle"

    def __init__(self, parent: Node, seed: int, block_rows: int | None):
        self._seed, self._block_rows, self._counter = checked_seed(seed), block_rows, EpochCounter()
        super().__init__(parent)

    @property
    def is_exact(self) -> bool:
        return not self._block_rows

    def derive_traits(self) -> Traits:
        return self.parent.traits.randomised(self._counter, Fact.SHUFFLED)

    def order(self, context: Pass) -> Order:
        count, ranks = count_of(self.parent), self.traits.share.num_shards
        if not self._block_rows:
            fix = "Pass chunks=64 to read a few files at a time, or block_rows={block_rows}."
            self.warn_if_it_would_crawl(fix)
        if ranks == 1:
            return self._permutation(context, count)

        # After `shard`, each rank keeps its rows and shuffles them among themselves.
        @cache
        def own_order(rank: int) -> Order:
            return self._permutation(context, Share(ranks, rank).count(count), rank + 1)

        def order(positions: Indices) -> Indices:
            steps, owners = np.divmod(positions, ranks)
            for rank in distinct(owners).tolist():
                steps[owners == rank] = own_order(rank)(steps[owners == rank])
            shuffled: Indices = steps * ranks + owners
            return shuffled

        return order

    def _permutation(self, context: Pass, count: int, variant: int = 0) -> Order:
        if self._block_rows:
            key = derive_key(context.key("blocks", self._seed), variant)
            return BlockPermutation(count, self._block_rows, key).__getitem__
        if variant or any(context.repetitions):
            return Permutation(count, context.key("shuffle", self._seed), variant).__getitem__
        return Permutation(count, self._seed, context.epoch).__getitem__

    def settings(self) -> list[Any]:
        return [self._seed, self._block_rows, self.traits.share.num_shards]

    def __repr__(self) -> str:
        blocks = f", block_rows={self._block_rows}" if self._block_rows else ""
        return f"shuffle(seed={self._seed}{blocks})"
