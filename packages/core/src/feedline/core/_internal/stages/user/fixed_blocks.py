"""Blocks that start at fixed positions, for a function whose draws depend on where one starts."""

import numpy as np

from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoints
from feedline.core._internal.plan.task import Future, Task
from feedline.core._internal.stages.parts import plan_parts
from feedline.core._internal.workers.fixed_calls import BLOCK_ROWS
from feedline.schema.columns import Indices


class FixedBlocks(ForwardingReader):
    """A block is `BLOCK_ROWS` rows of one rank. Block `n * ranks + r` is rank `r`'s `n`-th."""

    def __init__(self, parent: Reader, ranks: int):
        super().__init__(parent)
        self._ranks, self._span = ranks, BLOCK_ROWS * ranks
        self._end = 0
        self._latest: tuple[int, Task] | None = None
        """It may serve the next chunk too."""

    def available(self, start: int, stop: int) -> int:
        span = self._span
        end = self.parent.available(start // span * span, -(-stop // span) * span)
        self._end = max(self._end, end)
        return min(stop, end)

    def plan(self, positions: Indices) -> Task:
        """Whole blocks that follow one another are read together, and cut when they are used."""
        start = -(int(positions[0]) // self._ranks) % BLOCK_ROWS
        stop = start + (len(positions) - start) // BLOCK_ROWS * BLOCK_ROWS
        if positions[-1] + self._ranks >= self._end:
            stop = len(positions)  # The last block is whole, however short it is.
        if stop <= start or (positions[1:] - positions[:-1] != self._ranks).any():
            return self._plan_by_block(positions)
        tasks = [self._plan_by_block(positions[:start])] if start else []
        tasks.append(self.parent.plan(positions[start:stop]).then(_whole_blocks))
        if stop < len(positions):
            tasks.append(self._plan_by_block(positions[stop:]))
        return Task.combine(tasks, join) if len(tasks) > 1 else tasks[0]

    def _plan_by_block(self, positions: Indices) -> Task:
        rounds, places = np.divmod(positions, self._span)
        blocks = rounds * self._ranks + places % self._ranks
        numbers, which = np.unique(blocks, return_inverse=True)
        return plan_parts(
            lambda n, own: self._plan(int(numbers[n]), own), which, places // self._ranks
        )

    def _plan(self, number: int, places: Indices) -> Task:
        if self._latest is None or self._latest[0] != number:
            start = number // self._ranks * self._span
            stop = min(start + self._span, self._end)
            task = self.parent.plan(np.arange(start + number % self._ranks, stop, self._ranks))
            self._latest = number, task._replace(result=Future(task.result).result)
        block = self._latest[1]

        def rows() -> Chunk:
            chunk = block.result()
            return Chunk.empty(chunk.error) if chunk.error else chunk.gather(places)

        return block._replace(result=rows)

    def chunk_size(self) -> int:
        return max(self.parent.chunk_size() // BLOCK_ROWS, 1) * BLOCK_ROWS

    def resume_points(self) -> ResumePoints:
        parents = self.parent.resume_points()
        return lambda position: parents(position // self._span * self._span)


def _whole_blocks(chunk: Chunk) -> Chunk:
    """Leave out a block that an error has cut short, since a second try would draw otherwise."""
    if not chunk.error:
        return chunk
    return chunk.slice(0, len(chunk) // BLOCK_ROWS * BLOCK_ROWS).with_error(chunk.error)
