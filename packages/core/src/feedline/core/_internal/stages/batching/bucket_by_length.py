"""Batches of rows of similar length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.engine.regroup import Made, Regrouper, Restart
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.batching.batch import in_batches
from feedline.core._internal.stages.batching.lengths import lengths_in
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.regrouping import RegroupingStage
from feedline.core.errors import PipelineError
from feedline.schema.columns import Indices, group_rows

_NEVER = np.iinfo(np.int64).max


class Bucket(RegroupingStage):
    """A batch leaves as soon as its bucket is full. What is left follows at the end."""

    name = "bucket_by_length"

    def __init__(
        self,
        parent: Node,
        column: str,
        boundaries: Sequence[int],
        sizes: Sequence[int],
        drop_remainder: bool,
        axis: int,
    ):
        parent = own_rows(parent, self.name)
        check_rules(self.name, parent.traits)
        parent.traits.require([column], self.name)
        if sorted(set(boundaries)) != list(boundaries) or len(sizes) != len(boundaries) + 1:
            raise PipelineError(
                "the boundaries must rise, and there must be one batch size or one for each of "
                f"the {len(boundaries) + 1} buckets"
            )
        self._column, self._boundaries = column, [int(edge) for edge in boundaries]
        self._sizes, self._drop_remainder = list(sizes), bool(drop_remainder)
        self._axis = axis
        self.lineage = Lineage([column])
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = super().derive_traits()
        return traits.after(batch_levels=traits.batch_levels + 1, leading=(None, *traits.leading))

    def open_parent(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return open_typed(context, self.parent, self.needs(columns), resume, any_lengths=True)

    def regrouper(self, context: Pass) -> "_Buckets":
        return _Buckets(self._buckets_of, np.array(self._sizes), self._drop_remainder)

    def _buckets_of(self, chunk: Chunk) -> Indices:
        lengths = lengths_in(chunk, self._column, self._axis, self.name)
        return np.searchsorted(self._boundaries, lengths, side="right")

    def settings(self) -> list[Any]:
        axis = [self._axis] if self._axis else []
        return [self._column, self._boundaries, self._sizes, self._drop_remainder, *axis]


class _Buckets(Regrouper[tuple[Chunk, Indices]]):
    def __init__(self, buckets_of: Callable[[Chunk], Indices], sizes: Indices, drops_rest: bool):
        self._buckets_of, self._sizes, self._drops_rest = buckets_of, sizes, drops_rest
        self._held: list[Chunk] = []
        self._buckets = self._positions = np.empty(0, np.int64)

    def prepare(self, chunk: Chunk) -> tuple[Chunk, Indices]:
        return chunk, self._buckets_of(chunk)

    def add(self, prepared: tuple[Chunk, Indices], positions: Indices) -> Made | None:
        self._held.append(prepared[0])
        self._buckets = np.concatenate([self._buckets, prepared[1]])
        self._positions = np.concatenate([self._positions, positions])
        # A row leaves at the position of the row that fills its batch.
        order, offsets = group_rows(self._buckets, len(self._sizes))
        buckets = self._buckets[order]
        starts, sizes = offsets[buckets], self._sizes[buckets]
        fillers = starts + ((np.arange(len(order)) - starts) // sizes + 1) * sizes - 1
        is_full = fillers < offsets[buckets + 1]
        leaves_at = np.full(len(order), _NEVER)
        leaves_at[order[is_full]] = self._positions[order[fillers[is_full]]]
        return self._let_go(leaves_at, _NEVER)

    def flush(self, end: int) -> Made | None:
        return None if self._drops_rest else self._let_go(end + self._buckets, end)

    def _let_go(self, leaves_at: Indices, end: int) -> Made | None:
        """Return the batches of the rows that leave together, and go on holding the others."""
        order = np.argsort(leaves_at, kind="stable")
        leaving, staying = np.split(order, [np.count_nonzero(leaves_at != _NEVER)])
        if not len(leaving):
            return None
        rows, positions = join(self._held), self._positions
        self._held = [rows.gather(staying)]
        self._buckets, self._positions = self._buckets[staying], positions[staying]
        times, starts = np.unique(leaves_at[leaving], return_index=True)

        def restart_after(index: int) -> Restart:
            time = int(times[index])
            waiting = positions[(positions <= time) & (leaves_at > time)]
            return Restart(0, min(time + 1, end), waiting.tolist())

        return Made(
            in_batches(rows.gather(leaving), np.append(starts, len(leaving))), restart_after
        )

    def waiting(self) -> Indices:
        return self._positions
