"""Batches under a budget of tokens, with equal steps on all ranks.

A table takes two stages, so that a state can tell the order of all ranks' rows, which must stay,
from the number of ranks, which may change.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.reader import (
    ForwardingReader,
    Reader,
    ResumePoint,
    ResumePoints,
    no_resume_points,
)
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.batching.batch import in_batches
from feedline.core._internal.stages.by_length.groups import (
    Budget,
    LengthGroups,
    in_whole_steps,
    rows_of_batches,
)
from feedline.core._internal.stages.by_length.planned import Lengths, require_planned_lengths
from feedline.samplers import Share
from feedline.schema.columns import Indices


class ByLength(Stage):
    """The rows of a table that `has_fixed_rows`, in the order of an epoch's batches."""

    name = "by_length"
    pins_batches = True
    _transients = (*Stage._transients, "groups")

    def __init__(self, parent: Node, budget: Budget, seed: int):
        self.budget, self._seed, self._counter = budget, seed, EpochCounter()
        self._lengths = Lengths(parent, [budget.column], budget.lengths)
        self.lineage = Lineage([budget.column])
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        return self.parent.traits.randomised(self._counter, Fact.SHUFFLED)

    @cached_property
    def groups(self) -> LengthGroups:
        return LengthGroups(self._lengths.unordered(is_scattered=True), self.budget.max_tokens)

    def key(self, context: Pass) -> int:
        return context.key(self.name, self._seed)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        context = replace(context, is_scattered=True)
        lengths = self._lengths.of_pass(context)
        parent = open_typed(context, self.parent, self.needs(columns), None, any_lengths=True)
        parent.available(0, len(lengths))
        return _InOrder(parent, self.groups.rows(lengths, self.key(context)), lengths, self.budget)

    def settings(self) -> list[Any]:
        return [*self.budget, self._seed]

    def evidence(self) -> Any:
        return self._lengths.evidence()

    def __repr__(self) -> str:
        return ""


class _InOrder(ForwardingReader):
    def __init__(self, parent: Reader, rows: Indices, lengths: NDArray[Any], budget: Budget):
        super().__init__(parent)
        self._rows, self._lengths, self._budget = rows, lengths, budget

    def available(self, start: int, stop: int) -> int:
        return min(stop, len(self._rows))

    def plan(self, positions: Indices) -> Task:
        rows = self._rows[positions]
        return self.parent.plan(rows).then(partial(self._checked, rows))

    def _checked(self, rows: Indices, chunk: Chunk) -> Chunk:
        planned = self._lengths[rows[: len(chunk)]]
        require_planned_lengths(chunk, self._budget.lengths(chunk), planned, "batch_by_length")
        return chunk

    def resume_points(self) -> ResumePoints:
        return no_resume_points


class BatchByLength(Stage):
    """Follows `order`, perhaps with a `shard` between them."""

    name = "batch_by_length"
    pins_batches = has_free_settings = True

    def __init__(self, order: ByLength):
        self._order = order
        super().__init__(order)

    def derive_traits(self) -> Traits:
        return self.parent.traits.of_own_rows().after(batch_levels=1, leading=(None,))

    def length(self) -> int:
        traits = self.parent.traits
        edges = in_whole_steps(self._order.groups.edges(0), _multiple_for(traits))
        return traits.share.count(len(edges) - 1)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        parent = replace(context, shift=0).open(self.parent, columns)
        edges = self._order.groups.edges(self._order.key(context))
        multiple = _multiple_for(self.parent.traits)
        step, row, earlier_multiple, origin = resume or (0, 0, multiple, 0)
        # The same ranks go on with the batches that they have split. Others split what is left.
        origin = origin if earlier_multiple == multiple else row
        edges = in_whole_steps(np.append(origin, edges[edges > origin]), multiple)
        share = self.parent.traits.share
        return _Batches(parent, edges[edges >= row], share, step, [multiple, origin])

    def settings(self) -> list[Any]:
        return [self.parent.traits.share.num_shards, self.parent.traits.is_even]

    def __repr__(self) -> str:
        return f"batch_by_length({self._order.budget.column!r}, {self._order.budget.max_tokens})"


def _multiple_for(rows: Traits) -> int:
    """Return the number that has to divide the batches of all ranks together."""
    return rows.share.num_shards if rows.is_even else 1


class _Batches(ForwardingReader):
    """The ranks take turns at the batches between `edges`.

    Its resume point is a step, that step's first row, the number that divides the batches, and the
    row from which they were counted for that.
    """

    def __init__(
        self, parent: Reader, edges: Indices, share: Share, first_step: int, splitting: list[int]
    ):
        super().__init__(parent)
        self._edges, self._share = edges, share
        self._first_step, self._splitting = first_step, splitting

    def available(self, start: int, stop: int) -> int:
        return min(stop, self._first_step + self._share.count(len(self._edges) - 1))

    def plan(self, positions: Indices) -> Task:
        batches = (positions - self._first_step) * self._share.num_shards + self._share.shard_id
        rows, offsets = rows_of_batches(self._edges, batches)
        return self.parent.plan(rows).then(lambda chunk: in_batches(chunk, offsets))

    def chunk_size(self) -> int:
        batches, rows = len(self._edges) - 1, int(self._edges[-1] - self._edges[0])
        return max(self.parent.chunk_size() * batches // max(rows, 1), 1)

    def resume_points(self) -> ResumePoints:
        def resume_point(step: int) -> ResumePoint:
            batch = min((step - self._first_step) * self._share.num_shards, len(self._edges) - 1)
            return [step, int(self._edges[batch]), *self._splitting]

        return resume_point
