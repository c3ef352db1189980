"""The shuffle through a buffer, which needs neither random access nor an end."""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Chunk, Task, join
from feedline.core.engine.node import Columns, Mark, Marker, Node, OrderStage, Reader, Relay
from feedline.core.engine.run import Pass, chunks
from feedline.core.engine.window import Window
from feedline.samplers import Share, ShuffleBuffer
from feedline.samplers.keys import checked_seed, derive_key
from feedline.schema.columns import Indices

_INDICES_AT_ONCE = 1 << 14


class BufferShuffle(OrderStage):
    """After `shard`, each rank's rows go through a buffer of their own."""

    name = "buffer_shuffle"
    pins_batches = True

    def __init__(self, parent: Node, size: int, seed: int):
        super().__init__(parent)
        self._size, self._seed = size, checked_seed(seed)
        self.traits = parent.traits.randomised("shuffle", is_table=False)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        ranks, rank = self.traits.share
        lane = Share(ranks, (rank - context.shift) % ranks)
        key = derive_key(context.key("buffer", self._seed), lane.shard_id)
        parent, buffer = context.open(self.parent, columns), ShuffleBuffer(self._size, key)
        if self.parent.traits.is_table and not self.traits.endless:
            return _ByIndex(parent, Window(context, _shuffled_indices(parent, lane, buffer)), ranks)
        shuffled = _shuffled_rows(chunks(parent, lane), buffer, self._size)
        return _ByRow(Window(context, shuffled), parent, ranks)

    def settings(self) -> list[Any]:
        return [self._size, self._seed, self.traits.share.num_shards]

    def __repr__(self) -> str:
        return f"shuffle({self._size}, seed={self._seed})"


def _shuffled_indices(
    table: Reader, lane: Share, buffer: ShuffleBuffer
) -> Generator[Chunk, None, None]:
    ranks, received = lane.num_shards, 0
    while count := lane.count(table.reach(0, (received + _INDICES_AT_ONCE) * ranks)) - received:
        received += count
        yield Chunk({}, buffer.push(count) * ranks + lane.shard_id)
    yield Chunk({}, buffer.drain() * ranks + lane.shard_id)


class _ByIndex(Relay):
    """Only indices go through the buffer, so rows that are skipped are never read."""

    def __init__(self, table: Reader, order: Window, ranks: int):
        super().__init__(table)
        self._order, self._ranks = order, ranks

    def reach(self, start: int, stop: int) -> int:
        self._order.reach(start // self._ranks, -(-stop // self._ranks))
        return self.parent.reach(0, stop)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(self._order.plan(positions // self._ranks).result().whole().rows)

    def marker(self) -> Marker:
        return lambda _: None


def _shuffled_rows(
    source: Iterator[Chunk], buffer: ShuffleBuffer, size: int
) -> Generator[Chunk, None, None]:
    held: list[Chunk] = []
    numbers, received = np.empty(0, np.int64), 0  # the arrival numbers of the rows in `held`
    while fresh := _at_least(source, size // 2):
        count = sum(map(len, fresh))
        pool = join(held + fresh)
        numbers = np.concatenate([numbers, np.arange(received, received + count)])
        received += count
        yield pool.gather(np.searchsorted(numbers, buffer.push(count)))
        staying = np.sort(buffer.held)
        held, numbers = [pool.gather(np.searchsorted(numbers, staying))], staying
    if held:
        yield held[0].gather(np.searchsorted(numbers, buffer.drain()))


def _at_least(source: Iterator[Chunk], rows: int) -> list[Chunk]:
    taken = []
    for chunk in source:
        taken.append(chunk)
        if (rows := rows - len(chunk)) <= 0:
            break
    return taken


class _ByRow(Relay):
    """Puts one rank's shuffled rows back at that rank's positions."""

    def __init__(self, own_rows: Window, source: Reader, ranks: int):
        super().__init__(own_rows)
        self._source, self._ranks = source, ranks

    def reach(self, start: int, stop: int) -> int:
        enough = -(-stop // self._ranks) + 1
        if self.parent.reach(start // self._ranks, enough) == enough:
            return stop
        return self._source.reach(stop, stop)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions // self._ranks)
