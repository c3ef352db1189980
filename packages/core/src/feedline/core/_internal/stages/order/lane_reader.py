"""Reading the lanes of `shuffle(chunks=)` from a source that can only read whole chunks."""

import math

import numpy as np

from feedline.core._internal.engine.threads import pool_of
from feedline.core._internal.plan.chunk import Chunk, require_same_names
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.reader import Reader
from feedline.core._internal.plan.task import Future, Task
from feedline.core._internal.stages.order.lanes import Lanes
from feedline.schema.columns import Indices, Parts

# Chunks of equal length end together in all lanes. Their successors are read in this last share.
_LAST_SHARE = 4


class LaneReader(Reader):
    """Holds the current chunk of each lane that it is asked for, and some that come next."""

    def __init__(self, context: Pass, parent: Reader, lanes: Lanes):
        self._parent, self._lanes, self._pool = parent, lanes, pool_of(context)
        ranks = max(context.ranks, 1)
        self._stride = ranks // math.gcd(ranks, lanes.count)
        """A rank reads every `_stride`-th row of the lanes that it reads at all."""
        self._latest: dict[int, tuple[int, int]] = {}
        """For each lane in use, its latest piece and the number of rows that are left of that."""
        self._chunks: dict[int, tuple[Future[Chunk], Task]] = {}
        self._reads_ahead = parent.tasks_ahead() > 0

    def available(self, start: int, stop: int) -> int:
        return min(stop, int(self._lanes.bounds[-1]))

    def plan(self, positions: Indices) -> Task:
        lanes = self._lanes
        pieces, turns = lanes.pieces_at(positions)
        lowest = int(pieces.min())
        last_turns = np.full(int(pieces.max()) - lowest + 1, -1)
        np.maximum.at(last_turns, pieces - lowest, turns)
        used = np.flatnonzero(last_turns >= 0) + lowest
        numbers = np.unique(lanes.chunk_of[used])
        tasks = [self._read(number) for number in numbers.tolist()]
        left = lanes.lengths[used] - last_turns[used - lowest] - 1
        latest = zip(used.tolist(), left.tolist(), strict=True)
        self._latest.update(zip(lanes.lane_of[used].tolist(), latest, strict=True))
        self._move_on()

        def interleave(chunks: list[Chunk]) -> Chunk:
            require_same_names(chunks)
            which = np.searchsorted(numbers, lanes.chunk_of[pieces])
            rows = lanes.rows_in_chunks(pieces, turns)
            block = Parts([chunk.block for chunk in chunks]).take(which, rows)
            source_rows = Parts([chunk.rows for chunk in chunks]).take(which, rows)
            return Chunk(block, source_rows, chunks[0].form)

        return Task.combine(tasks, interleave)._replace(is_heavy=True)

    def _read(self, number: int) -> Task:
        """Return the task of a chunk, which is read once however often its result is asked for."""
        if number not in self._chunks:
            start, stop = self._lanes.bounds[number : number + 2].tolist()
            task = self._parent.plan_range(range(start, stop))

            def read() -> Chunk:
                return task.result().whole()

            if task.user_work:  # It has to wait for the consumer's thread.
                future, self._reads_ahead = Future(read), False
            else:
                future = self._pool.submit(read)
            self._chunks[number] = future, Task(future.result, task.user_work)
        return self._chunks[number][1]

    def _move_on(self) -> None:
        """Drop the chunks that no lane needs any more, and start those that are needed soonest."""
        lanes = self._lanes
        needed, coming = set(), []
        for lane, (piece, left) in self._latest.items():
            if left >= self._stride:
                needed.add(int(lanes.chunk_of[piece]))
            if piece + 1 < len(lanes.lane_of) and lanes.lane_of[piece + 1] == lane:
                is_near = left * _LAST_SHARE <= lanes.lengths[piece]
                coming.append((left, is_near, int(lanes.chunk_of[piece + 1])))
        needed.update(number for _, _, number in coming)
        self._chunks = {number: each for number, each in self._chunks.items() if number in needed}
        if not self._reads_ahead:
            return
        # One thread stays free for the tasks that hand out the rows.
        threads = max(self._pool.size - 1, 1)
        free = threads - sum(not future.is_done for future, _ in self._chunks.values())
        for place, (_, is_near, number) in enumerate(sorted(coming)):
            if free > 0 and number not in self._chunks and (is_near or place < threads):
                self._read(number)
                free -= 1

    def chunk_size(self) -> int:
        return self._parent.chunk_size()

    def tasks_ahead(self) -> int:
        return self._parent.tasks_ahead()
