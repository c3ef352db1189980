"""Rows into batches, with equal steps on all ranks, and batches back into rows."""

import warnings
from collections.abc import Generator, Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from feedline.core._collate import cut
from feedline.core.engine.chunk import Chunk, Task, collated
from feedline.core.engine.node import (
    ENDLESS,
    WHOLE,
    Columns,
    Mark,
    Marker,
    Node,
    OrderStage,
    Reader,
    Relay,
    Stage,
)
from feedline.core.engine.run import Pass, chunks, first_elements
from feedline.core.engine.window import Window
from feedline.core.errors import PipelineError, StateError
from feedline.core.stages.shard import own_rows
from feedline.samplers import Share
from feedline.schema import DataError, Feature, Schema, feature_of
from feedline.schema.columns import Column, Indices, concatenate, row_count


def require_equal_rows(parent: Node, stage: str) -> None:
    if earlier := parent.traits.uneven_after:
        raise PipelineError(
            f"{earlier} between shard and {stage} leaves the ranks with different numbers of "
            f"steps, and training would hang. Put {earlier} before shard, or pass even=False."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Steps:
    """A step is `size` rows for each rank, taken from consecutive positions."""

    size: int
    share: Share
    even: bool
    drop_remainder: bool

    @property
    def rows(self) -> int:
        return self.size * self.share.num_shards

    def count(self, first_row: int, total: int) -> int:
        """The number of steps from `first_row` on."""
        full, tail = divmod(max(total - first_row, 0), self.rows)
        if not self.even:
            own = self.share.count(total) - self.share.count(total - tail)
            return full + (own >= (self.size if self.drop_remainder else 1))
        if self.borrows(first_row, total) and (self.size == 1 or not full):
            raise PipelineError(
                f"{total - first_row} rows in batches of {self.size} cannot give each of "
                f"{self.share.num_shards} ranks the same number of batches. Pass "
                "drop_remainder=True to batch, or even=False to shard."
            )
        return full + (tail > 0 and not self.drop_remainder)

    def borrows(self, first_row: int, total: int) -> bool:
        """Whether the last step takes rows from the one before, to have one for each rank."""
        tail = max(total - first_row, 0) % self.rows
        return self.even and not self.drop_remainder and 0 < tail < self.share.num_shards


class Batch(OrderStage):
    name = "batch"
    pins_batches = True

    def __init__(self, parent: Node, size: int, drop_remainder: bool):
        require_equal_rows(parent, "batch")
        super().__init__(parent)
        traits = parent.traits
        self._steps = Steps(size, traits.share, traits.even, bool(drop_remainder))
        fixed = size if drop_remainder or traits.endless else None
        self.traits = traits.after(
            share=WHOLE, batch_levels=traits.batch_levels + 1, leading=(fixed, *traits.leading)
        )

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        first_step, first_row, parent_mark = mark or (0, 0, None)
        parent = replace(context, shift=0).open(self.parent, columns, parent_mark)
        if self._steps.size == 1 and self._steps.share != WHOLE and not first_row:
            self.length()  # Raises now, on all ranks alike, if the end cannot be shared out.
        return _Batched(parent, self._steps, first_step, first_row)

    def length(self) -> int | float | None:
        total = self.parent.length()
        return total if total is None or total == ENDLESS else self._steps.count(0, int(total))

    def contents(self) -> object:
        return astuple(self._steps)

    def describe(self, pinned: bool = False) -> list[Any]:
        steps = self._steps
        settings = [steps.size, steps.share.num_shards, steps.even, steps.drop_remainder]
        return [self.name, settings if pinned else [], self.parent.describe(True)]

    def __repr__(self) -> str:
        return f"batch({self._steps.size}{', drop_remainder=True' * self._steps.drop_remainder})"


class _Batched(Relay):
    def __init__(self, parent: Reader, steps: Steps, first_step: int, first_row: int):
        super().__init__(parent)
        self._steps, self._first_step, self._first_row = steps, first_step, first_row
        self._total: int | None = None
        self._end = 0

    def _edge(self, step: Any) -> Any:
        """The row at which each step starts."""
        row = self._first_row + (step - self._first_step) * self._steps.rows
        if self._total is None:
            return row
        if self._steps.borrows(self._first_row, self._total) and self._end > self._first_step:
            row = np.where(step == self._end - 1, self._total - self._steps.share.num_shards, row)
        return np.minimum(row, self._total)

    def reach(self, start: int, stop: int) -> int:
        # One row for each other rank beyond the last step shows whether it has to lend some.
        spare = self._steps.share.num_shards - 1
        start, last = max(start, self._first_step), max(stop, self._first_step)
        if self._total is None:
            wanted = self._edge(last) + 2 * spare
            found = self.parent.reach(max(self._edge(start) - spare, self._first_row), wanted)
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
        return self._steps.count(self._first_row, total)

    def plan(self, positions: Indices) -> Task:
        ranks, rank = self._steps.share
        starts, stops = self._edge(positions), self._edge(positions + 1)
        starts = starts + (rank - starts) % ranks
        sizes = -((starts - stops) // ranks)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        if (positions[1:] - positions[:-1] == 1).all():
            rows = np.arange(starts[0], stops[-1], ranks)
        else:
            rows = np.repeat(starts - offsets[:-1] * ranks, sizes) + np.arange(offsets[-1]) * ranks
        return self.parent.plan(rows).then(lambda chunk: in_batches(chunk, offsets))

    def grain(self) -> int:
        return max(self.parent.grain() // self._steps.size, 1)

    def marker(self) -> Marker:
        marker = self.parent.marker()

        def mark(step: int) -> Mark:
            row = int(self._edge(step))
            return [step, row, marker(row)]

        return mark


def in_batches(chunk: Chunk, offsets: Indices) -> Chunk:
    """The complete batches that start at `offsets`."""
    offsets = offsets[offsets <= len(chunk)]
    return Chunk(_cut(chunk.block, offsets), chunk.rows[offsets[:-1]], chunk.form, chunk.error)


def _cut(column: Column, offsets: Indices, name: str = "") -> Column:
    if isinstance(column, dict):
        return {key: _cut(part, offsets, key) for key, part in column.items()}
    batches = cut(column, offsets)
    return [collated(rows, name) for rows in batches] if isinstance(column, list) else batches


class Unbatch(Stage):
    name = "unbatch"
    pins_batches = True

    def __init__(self, parent: Node):
        super().__init__(own_rows(parent, self.name))
        traits = self.parent.traits
        levels = max(traits.batch_levels - 1, 0)
        self.traits = traits.streamed(
            self.name,
            batch_levels=levels,
            leading=traits.leading[1:],
            typed=traits.typed and bool(traits.leading),
        )
        # Ranks have equally many batches, but not equally many rows in them.
        if "shard" in traits.history and traits.even and not any(traits.leading[:1]):
            self.traits = self.traits.after(uneven_after=self.name)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        return Window(context, _rows(chunks(context.open(self.parent, columns), WHOLE)))

    def length(self) -> None:
        return None

    def schema(self) -> Schema:
        return self.parent.schema() if self.parent.traits.leading else self._probed

    def features_as_read(self) -> dict[str, Feature]:
        return self.parent.features_as_read() if self.parent.traits.batch_levels else {}

    @cached_property
    def _probed(self) -> Schema:
        return Schema({n: feature_of(c) for n, c in first_elements(self, 16).block.items()})


def _rows(batches: Iterator[Chunk]) -> Generator[Chunk, None, None]:
    for chunk in batches:
        yield unbatched(chunk)


def unbatched(chunk: Chunk) -> Chunk:
    sizes: dict[str, list[int]] = {}
    block = _flatten(chunk.block, sizes)
    (first_name, first), *others = sizes.items()
    for name, counts in others:
        if counts != first:
            raise DataError(f"unbatch: {first_name!r} and {name!r} differ in their first dimension")
    return Chunk(block, np.repeat(chunk.rows, first), chunk.form)


def _flatten(column: Column, sizes: dict[str, list[int]], name: str = "") -> Column:
    if isinstance(column, Mapping):
        return {
            key: _flatten(part, sizes, f"{name}/{key}".lstrip("/")) for key, part in column.items()
        }
    batches = list(column)
    if not all(isinstance(batch, dict) or getattr(batch, "shape", ()) for batch in batches):
        raise DataError(f"unbatch: column {name!r} has no first dimension to take apart")
    sizes[name] = [row_count(batch) for batch in batches]
    return concatenate(batches)
