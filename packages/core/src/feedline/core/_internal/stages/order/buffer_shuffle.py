"""The shuffle through a buffer, which needs neither random access nor an end."""

from collections import deque
from collections.abc import Generator
from typing import Any

import numpy as np

from feedline.core._internal.engine.driver import Driver, Span, as_it_is
from feedline.core._internal.engine.window import GeneratorWindow, Pulled, Window
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.lineage import Columns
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
from feedline.core.errors import StateError
from feedline.samplers import Share, ShuffleBuffer
from feedline.samplers.keys import checked_seed, derive_key
from feedline.schema.columns import Indices

_INDICES_AT_ONCE = 1 << 14


class BufferShuffle(Stage):
    """After `shard`, each rank's rows go through a buffer of their own."""

    name = "buffer_shuffle"
    pins_batches = True

    def __init__(self, parent: Node, size: int, seed: int):
        self._size, self._seed, self._counter = size, checked_seed(seed), EpochCounter()
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        return self.parent.traits.randomised(self._counter, Fact.SHUFFLED).streamed()

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        ranks, rank = self.traits.share
        share = Share(ranks, (rank - context.shift) % ranks)
        key = derive_key(context.key("buffer", self._seed), share.shard_id)
        parent, buffer = context.open(self.parent, columns), ShuffleBuffer(self._size, key)
        if self.parent.traits.is_table and not self.traits.is_endless:
            order = GeneratorWindow(context, _shuffled_indices(parent, share, buffer))
            return _ByIndex(parent, order, ranks)
        source = _Input(Driver(context, parent, as_it_is, share), resume)
        own_rows = GeneratorWindow(context, _shuffled_rows(source, buffer, self._size))
        return _ByRow(own_rows, parent, source, ranks, self._size)

    def settings(self) -> list[Any]:
        return [self._size, self._seed, self.traits.share.num_shards]

    def __repr__(self) -> str:
        return f"shuffle(buffer_size={self._size}, seed={self._seed})"


def _shuffled_indices(
    table: Reader, share: Share, buffer: ShuffleBuffer
) -> Generator[Pulled, None, None]:
    ranks, rank = share
    received = 0
    while (
        count := share.count(table.available(0, (received + _INDICES_AT_ONCE) * ranks)) - received
    ):
        received += count
        yield Pulled(Chunk({}, buffer.push(count) * ranks + rank))
    yield Pulled(Chunk({}, buffer.drain() * ranks + rank))


class _ByIndex(ForwardingReader):
    """Only indices go through the buffer, so rows that are skipped are never read."""

    def __init__(self, table: Reader, order: Window, ranks: int):
        super().__init__(table)
        self._order, self._ranks = order, ranks

    def available(self, start: int, stop: int) -> int:
        self._order.available(start // self._ranks, -(-stop // self._ranks))
        return self.parent.available(0, stop)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(self._order.plan(positions // self._ranks).result().whole().rows)

    def resume_points(self) -> ResumePoints:
        return no_resume_points


class _Input:
    """A stream that is replayed from its start, and has to pass the resume point that it had."""

    def __init__(self, driver: Driver[Chunk], expected: ResumePoint):
        self._driver, self._expected = driver, expected
        self.spans: deque[Span] = deque()

    def read(self, rows: int) -> list[Chunk]:
        """Return the next chunks, with at least this many rows unless the stream ends."""
        chunks = []
        while piece := self._driver.next():
            span, chunk = piece
            self._check(span)
            self.spans.append(span)
            if len(chunk):
                chunks.append(chunk.with_error(None))
                if (rows := rows - len(chunk)) <= 0:
                    break
        return chunks

    def _check(self, span: Span) -> None:
        if self._expected is None or (span.stop < self._expected[0] and not span.is_last):
            return
        (position, expected), self._expected = self._expected, None
        if span.stop < position or span.resume_points(position) != expected:
            raise StateError(
                f"the first {position} rows before shuffle are not those that the state was saved "
                "with, so resuming could repeat some and lose others. Restore the code and the "
                "data, or start a new epoch with iterator(epoch=)."
            )


def _shuffled_rows(
    source: _Input, buffer: ShuffleBuffer, size: int
) -> Generator[Pulled, None, None]:
    held: list[Chunk] = []
    numbers, received = np.empty(0, np.int64), 0  # the arrival numbers of the rows in `held`
    while fresh := source.read(size // 2):
        count = sum(map(len, fresh))
        pool = join(held + fresh)
        numbers = np.concatenate([numbers, np.arange(received, received + count)])
        received += count
        yield Pulled(pool.gather(np.searchsorted(numbers, buffer.push(count))))
        staying = np.sort(buffer.held)
        held, numbers = [pool.gather(np.searchsorted(numbers, staying))], staying
    if held:
        yield Pulled(held[0].gather(np.searchsorted(numbers, buffer.drain())))


class _ByRow(ForwardingReader):
    """Puts one rank's shuffled rows back at that rank's positions.

    Its resume point says how far the input had been read, with the input's own resume point there.
    """

    def __init__(self, own_rows: Window, parent: Reader, source: _Input, ranks: int, size: int):
        super().__init__(own_rows)
        self._unshuffled, self._spans, self._ranks, self._size = parent, source.spans, ranks, size

    def _read_for(self, position: int) -> int:
        return (position // self._ranks + self._size) * self._ranks

    def available(self, start: int, stop: int) -> int:
        enough = -(-stop // self._ranks) + 1
        found = self.parent.available(start // self._ranks, enough)
        while len(self._spans) > 1 and self._spans[0].stop < self._read_for(start):
            self._spans.popleft()
        return stop if found == enough else self._unshuffled.available(stop, stop)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions // self._ranks)

    def resume_points(self) -> ResumePoints:
        spans = list(self._spans)

        def resume_point(position: int) -> ResumePoint:
            if not position or not spans:
                return None
            read = min(self._read_for(position), spans[-1].stop)
            own = next(span for span in spans if span.stop >= read).resume_points(read)
            return None if own is None else [read, own]

        return resume_point
