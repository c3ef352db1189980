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
        self._rows_per_step, self._end = steps.rows, 0
        self._total: int | None = None
        self._borrowing_step: int | None = None

    def _edge(self, step: int) -> int:
        """Return the row at which a step starts."""
        if self._total is not None and step == self._borrowing_step:
            return self._total - self._steps.share.num_shards
        row = self._first_row + (step - self._first_step) * self._rows_per_step
        return row if self._total is None else min(row, self._total)

    def _edges(self, steps: Indices) -> Indices:
        """Return the `_edge` of each."""
        rows = self._first_row + (steps - self._first_step) * self._rows_per_step
        if self._total is None:
            return rows
        if self._borrowing_step is not None:
            rows[steps == self._borrowing_step] = self._edge(self._borrowing_step)
        return np.minimum(rows, self._total)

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
            if self._end > self._first_step and self._steps.borrows(self._first_row, found):
                self._borrowing_step = self._end - 1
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
        if run := as_run(positions):
            return self.plan_range(range(run.start, run.stop))
        ranks, rank = self._steps.share
        starts, stops = self._edges(positions), self._edges(positions + 1)
        starts = starts + (rank - starts) % ranks
        sizes = -((starts - stops) // ranks)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.repeat(starts - offsets[:-1] * ranks, sizes) + np.arange(offsets[-1]) * ranks
        return self._in_batches(self.parent.plan(rows), offsets)

    def plan_range(self, positions: range) -> Task:
        if positions.step != 1 and len(positions) > 1:
            return super().plan_range(positions)
        ranks, rank = self._steps.share
        first, last, size = positions[0], positions[-1], self._steps.size
        start = self._edge(first)
        start += (rank - start) % ranks
        rows = range(start, self._edge(last + 1), ranks)
        offsets = np.arange(len(positions) + 1) * size
        # Only the last two steps of a pass can have fewer rows.
        offsets[-2], offsets[-1] = len(range(start, self._edge(last), ranks)), len(rows)
        return self._in_batches(self.parent.plan_range(rows), offsets)

    def _in_batches(self, rows: Task, offsets: Indices) -> Task:
        return rows.then(lambda chunk: in_batches(chunk, offsets, self._keeps_rows))

    def chunk_size(self) -> int:
        return max(self.parent.chunk_size() // self._steps.size, 1)

    def resume_points(self) -> ResumePoints:
        parents = self.parent.resume_points()

        def resume_point(step: int) -> ResumePoint:
            row = self._edge(step)
            return [step, row, parents(row)]

        return resume_point


def in_batches(chunk: Chunk, offsets: Indices, keeps_rows: bool = False) -> Chunk:
    """Return the complete batches that start at `offsets`."""
    if offsets[-1] > len(chunk):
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
