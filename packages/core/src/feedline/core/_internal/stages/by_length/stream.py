"""Batches of a stream under a budget of tokens, planned for one buffer of rows at a time."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.batching.batch import in_batches
from feedline.core._internal.stages.by_length.buffers import Buffered
from feedline.core._internal.stages.by_length.groups import (
    Budget,
    LengthGroups,
    in_whole_steps,
    rows_of_batches,
)
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.regrouping import RegroupingStage
from feedline.core._internal.stages.repeatable import require_repeatable
from feedline.samplers.keys import derive_key
from feedline.schema.columns import Indices

# They decide the batches, and so must never change.
_LEAST_BATCHES_IN_BUFFER, _STEPS_IN_BUFFER = 128, 8


class BatchStreamByLength(RegroupingStage):
    """For equal steps, each rank reads all rows, plans alike, and keeps its own batches."""

    name = "batch_stream_by_length"

    def __init__(self, parent: Node, budget: Budget, seed: int):
        self._budget, self._seed, self._counter = budget, seed, EpochCounter()
        self.lineage = Lineage([budget.column])
        super().__init__(parent if parent.traits.is_even else own_rows(parent, self.name))

    def derive_traits(self) -> Traits:
        traits = super().derive_traits().of_own_rows().randomised(self._counter, Fact.SHUFFLED)
        return traits.after(batch_levels=1, leading=(None,))

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        ranks = max(context.ranks, self.parent.traits.share.num_shards)
        return super().open(replace(context, ranks=ranks, shift=0), columns, resume)

    def require_same_choices(self, ranks: int) -> None:
        require_repeatable(self.parent, self.needs(frozenset()), self._budget.lengths, ranks)

    def open_parent(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return open_typed(context, self.parent, self.needs(columns), resume, any_lengths=True)

    def regrouper(self, context: Pass) -> Buffered:
        ranks = self.parent.traits.share.num_shards
        batches = max(_LEAST_BATCHES_IN_BUFFER, _STEPS_IN_BUFFER * ranks)
        regroup = partial(self._own_batches, context.key(self.name, self._seed))
        return Buffered(batches * self._budget.max_tokens, self._budget.lengths, regroup)

    def _own_batches(self, key: int, rows: Chunk, lengths: Indices, start: int) -> Chunk:
        key, traits = derive_key(key, start), self.parent.traits
        groups = LengthGroups(lengths, self._budget.max_tokens)
        edges = in_whole_steps(groups.edges(key), traits.share.num_shards)
        own = np.arange(traits.share.shard_id, len(edges) - 1, traits.share.num_shards)
        places, offsets = rows_of_batches(edges, own)
        return in_batches(rows.gather(groups.rows(lengths, key)[places]), offsets)

    def settings(self) -> list[Any]:
        return [*self._budget, self._seed, self.parent.traits.share.num_shards]

    def __repr__(self) -> str:
        return f"batch_by_length({self._budget.column!r}, {self._budget.max_tokens})"
