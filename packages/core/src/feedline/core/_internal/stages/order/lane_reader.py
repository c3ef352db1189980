"""Reading the lanes of `shuffle(chunks=)` from a source that can only read whole chunks."""

import math
from functools import partial
from typing import NamedTuple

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


class _Progress(NamedTuple):
    """A lane's latest piece, how many of its rows are left, and the order of all its rows."""

    piece: int
    left: int
    order: Future[Indices]


class LaneReader(Reader):
    """Holds the current chunk of each lane that it is asked for, and some that come next."""

    def __init__(self, context: Pass, parent: Reader, lanes: Lanes):
        self._parent, self._lanes, self._pool = parent, lanes, pool_of(context)
        ranks = max(context.ranks, 1)
        self._stride = ranks // math.gcd(ranks, lanes.count)
        """A rank reads every `_stride`-th row of the lanes that it reads at all."""
        self._latest: dict[int, _Progress] = {}
        self._chunks: dict[int, tuple[Future[Chunk], Task]] = {}
        self._reads_ahead = parent.tasks_ahead() > 0

    def available(self, start: int, stop: int) -> int:
        return min(stop, int(self._lanes.bounds[-1]))

    def plan(self, positions: Indices) -> Task:
        lanes = self._lanes
        pieces, last_turns, which, turns = lanes.locate(positions)
        numbers, chunk_places = np.unique(lanes.chunk_of[pieces], return_inverse=True)
        tasks = [self._read(number) for number in numbers.tolist()]
        lefts = (lanes.lengths[pieces] - last_turns - 1).tolist()
        orders = list(map(self._go_to, pieces.tolist(), lefts))
        self._move_on()

        def interleave(chunks: list[Chunk]) -> Chunk:
            if len(orders) == 1:
                return chunks[0].gather(orders[0].result()[turns])
            require_same_names(chunks)
            rows = Parts([order.result() for order in orders]).take(which, turns)
            own_chunks = chunk_places[which]
            block = Parts([chunk.block for chunk in chunks]).take(own_chunks, rows)
            source_rows = Parts([chunk.rows for chunk in chunks]).take(own_chunks, rows)
            return Chunk(block, source_rows, chunks[0].form)

        return Task.combine(tasks, interleave)._replace(is_heavy=True)

    def _go_to(self, piece: int, left: int) -> Future[Indices]:
        """Note how far the piece's lane has come, and return the order of the piece's rows."""
        lane = int(self._lanes.lane_of[piece])
        latest = self._latest.get(lane)
        if latest is not None and latest.piece == piece:
            order = latest.order
        else:
            order = Future(partial(self._lanes.rows_in_chunk, piece, slice(None)))
        self._latest[lane] = _Progress(piece, left, order)
        return order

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
        current, coming = set(), []
        for lane, (piece, left, _) in self._latest.items():
            if left >= self._stride:
                current.add(int(lanes.chunk_of[piece]))
            if piece + 1 < len(lanes.lane_of) and lanes.lane_of[piece + 1] == lane:
                is_near = left * _LAST_SHARE <= lanes.lengths[piece]
                coming.append((left, is_near, int(lanes.chunk_of[piece + 1])))
        needed = current.union(number for _, _, number in coming)
        self._chunks = {number: each for number, each in self._chunks.items() if number in needed}
        if not self._reads_ahead:
            return
        # One thread stays free for the tasks that hand out the rows, or the chunks they wait for.
        threads = max(self._pool.size - 1, 1)
        ahead = self._chunks.keys() - current
        free = threads - sum(not self._chunks[number][0].is_done for number in ahead)
        for place, (_, is_near, number) in enumerate(sorted(coming)):
            if free > 0 and number not in self._chunks and (is_near or place < threads):
                self._read(number)
                free -= 1

    def chunk_size(self) -> int:
        return self._parent.chunk_size()

    def tasks_ahead(self) -> int:
        return self._parent.tasks_ahead()
