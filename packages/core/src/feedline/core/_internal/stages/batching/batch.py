"""Rows into batches, with equal steps on all ranks."""

import warnings
from typing import Any

import numpy as np

from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk, as_run, collated
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.copies import changed
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length, Node, Stage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint, ResumePoints
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import ENDLESS, WHOLE, Traits
from feedline.core._internal.stages.batching.steps import Steps
from feedline.core.errors import StateError
from feedline.schema import Column, TextColumn
from feedline.schema.columns import Indices, materialize, split_rows

# NumPy grows an array's text by copying, so batches with this much text are made one by one.
_LONG_TEXT_BYTES = 1 << 14


class Batch(Stage):
    """With `any_lengths`, padding follows. If it `keeps_rows`, lists of rows stay lists."""

    name = "batch"
    pins_batches = has_free_settings = True

    def __init__(
        self,
        parent: Node,
        size: int,
        drop_remainder: bool,
        any_lengths: bool = False,
        keeps_rows: bool = False,
    ):
        check_rules(self.name, parent.traits)
        self._size, self._drop_remainder = size, bool(drop_remainder)
        self._any_lengths, self.keeps_rows = any_lengths, keeps_rows
        super().__init__(parent)

    @property
    def steps(self) -> Steps:
        traits = self.parent.traits
        return Steps(self._size, traits.share, traits.is_even, self._drop_remainder)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        size = self._size if self._drop_remainder or traits.is_endless else None
        return traits.of_own_rows().after(
            batch_levels=traits.batch_levels + 1, leading=(size, *traits.leading)
        )

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        first_step, first_row, parent_resume = resume or (0, 0, None)
        within = changed(context, shift=0)
        if self.keeps_rows:
            parent = within.open(self.parent, columns, parent_resume)
        else:
            parent = open_typed(within, self.parent, columns, parent_resume, self._any_lengths)
        if self._size == 1 and self.parent.traits.share != WHOLE and not first_row:
            self.length()  # It raises now, on all ranks alike, if the end cannot be shared out.
        return _Batched(parent, self, first_step, first_row)

    def length(self) -> Length:
        total = self.parent.length()
        return total if total is None or total == ENDLESS else self.steps.number_from(0, int(total))

    def settings(self) -> list[Any]:
        steps = self.steps
        return [steps.size, steps.share.num_shards, steps.is_even, steps.drop_remainder]

    def cache_inputs(self) -> object:
        return self.steps.share.shard_id

    def __repr__(self) -> str:
        return f"batch({self._size}{', drop_remainder=True' if self._drop_remainder else ''})"


class _Batched(ForwardingReader):
    """Its resume point is a step, that step's first row, and the parent's resume point there."""

    def __init__(self, parent: Reader, stage: Batch, first_step: int, first_row: int):
        super().__init__(parent)
        steps, self._keeps_rows = stage.steps, stage.keeps_rows
        self._steps, self._first_step, self._first_row = steps, first_step, first_row
        self._total: int | None = None
        self._end = 0

    def _edge(self, step: Any) -> Any:
        """Return the row at which each step starts."""
        row = self._first_row + (step - self._first_step) * self._steps.rows
        if self._total is None:
            return row
        if self._steps.borrows(self._first_row, self._total) and self._end > self._first_step:
            row = np.where(step == self._end - 1, self._total - self._steps.share.num_shards, row)
        return np.minimum(row, self._total)

    def available(self, start: int, stop: int) -> int:
        # One row for each other rank beyond the last step shows whether it has to lend some.
        spare = self._steps.share.num_shards - 1
        start, last = max(start, self._first_step), max(stop, self._first_step)
        if self._total is None:
            wanted = self._edge(last) + 2 * spare
            found = self.parent.available(max(self._edge(start) - spare, self._first_row), wanted)
            if found == wanted:
                return stop
            self._end = self._first_step + self._steps_left(found)
            self._total = found
        return min(stop, self._end)

    def _steps_left(self, total: int) -> int:
        if total < self._first_row:
            raise StateError(
                f"the state is at row {self._first_row}, but this data ends at {total}"
            )
        left, ranks = total - self._first_row, self._steps.share.num_shards
        if self._first_row and left < ranks and self._steps.borrows(self._first_row, total):
            warnings.warn(
                f"{left} rows are left of this epoch, too few for {ranks} ranks; it ends here",
                stacklevel=2,
            )
            return 0
        return self._steps.number_from(self._first_row, total)

    def plan(self, positions: Indices) -> Task:
        rows, offsets = self._rows_of(positions)
        return self.parent.plan(rows).then(
            lambda chunk: in_batches(chunk, offsets, self._keeps_rows)
        )

    def _rows_of(self, steps: Indices) -> tuple[Indices, Indices]:
        """Return this rank's rows in these steps, and where each step begins among them."""
        ranks, rank = self._steps.share
        if run := as_run(steps):
            edges = self._edge(np.arange(run.start, run.stop + 1))
            start = int(edges[0]) + (rank - int(edges[0])) % ranks
            return np.arange(start, int(edges[-1]), ranks), -((start - edges) // ranks)
        starts, stops = self._edge(steps), self._edge(steps + 1)
        starts = starts + (rank - starts) % ranks
        sizes = -((starts - stops) // ranks)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.repeat(starts - offsets[:-1] * ranks, sizes) + np.arange(offsets[-1]) * ranks
        return rows, offsets

    def chunk_size(self) -> int:
        return max(self.parent.chunk_size() // self._steps.size, 1)

    def resume_points(self) -> ResumePoints:
        parents = self.parent.resume_points()

        def resume_point(step: int) -> ResumePoint:
            row = int(self._edge(step))
            return [step, row, parents(row)]

        return resume_point


def in_batches(chunk: Chunk, offsets: Indices, keeps_rows: bool = False) -> Chunk:
    """Return the complete batches that start at `offsets`."""
    offsets = offsets[offsets <= len(chunk)]
    block = {name: _cut(column, offsets, name, keeps_rows) for name, column in chunk.block.items()}
    return Chunk(block, chunk.rows[offsets[:-1]], chunk.form, chunk.error)


def _cut(column: Column, offsets: Indices, name: str, keeps_rows: bool) -> Column:
    if isinstance(column, dict):
        return {key: _cut(part, offsets, key, keeps_rows) for key, part in column.items()}
    if isinstance(column, TextColumn) and column.nbytes > _LONG_TEXT_BYTES * len(offsets):
        return list(materialize(dict(enumerate(split_rows(column, offsets)))).values())
    batches = split_rows(materialize(column), offsets)
    if isinstance(column, list) and not keeps_rows:
        return [collated(rows, name) for rows in batches]
    return batches
