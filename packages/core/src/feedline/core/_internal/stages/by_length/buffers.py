"""Regrouping a stream one buffer of rows at a time, for plans that need many lengths at once."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from feedline.core._internal.engine.regroup import Made, Regrouper, Restart
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.schema.columns import Indices


@dataclass
class _Buffer:
    start: int
    """The position of its first row."""
    chunks: list[Chunk] = field(default_factory=list)
    lengths: list[Indices] = field(default_factory=list)
    items: int = 0


class Buffered(Regrouper[tuple[Chunk, Indices]]):
    """A buffer ends with the row that brings it to `items`. A stage resumes by filling it again.

    A last buffer that is less than half full joins the one before. `regroup` takes a buffer's rows,
    their lengths and its first position.
    """

    def __init__(
        self,
        items: int,
        measure: Callable[[Chunk], Indices],
        regroup: Callable[[Chunk, Indices, int], Chunk],
    ):
        self._items, self._measure, self._regroup = items, measure, regroup
        self._buffers: list[_Buffer] = []

    def prepare(self, chunk: Chunk) -> tuple[Chunk, Indices]:
        return chunk, self._measure(chunk)

    def add(self, prepared: tuple[Chunk, Indices], positions: Indices) -> Made | None:
        (chunk, lengths), first = prepared, int(positions[0])
        buffers = self._buffers = self._buffers or [_Buffer(first)]
        totals = np.cumsum(np.maximum(lengths, 1))  # Empty rows take memory too.
        start = before = 0
        while start < len(chunk):
            last = buffers[-1]
            filler = int(np.searchsorted(totals, before + self._items - last.items))
            stop = min(filler + 1, len(chunk))
            last.chunks.append(chunk.slice(start, stop))
            last.lengths.append(lengths[start:stop])
            last.items += int(totals[stop - 1]) - before
            start, before = stop, int(totals[stop - 1])
            if last.items >= self._items:
                buffers.append(_Buffer(first + stop))
        count = max(len(buffers) - (1 if self._is_half_full(buffers[-1]) else 2), 0)
        self._buffers = buffers[count:]
        return self._made(buffers[:count], buffers[count].start)

    def _is_half_full(self, buffer: _Buffer) -> bool:
        return 2 * buffer.items >= self._items

    def flush(self, end: int) -> Made | None:
        if not self._buffers:
            return None
        first, *others = self._buffers
        for buffer in others:
            first.chunks += buffer.chunks
            first.lengths += buffer.lengths
        return self._made([first], end)

    def _made(self, buffers: list[_Buffer], end: int) -> Made | None:
        parts, edges = [], [0]
        for buffer in buffers:
            lengths = np.concatenate(buffer.lengths)
            parts.append(self._regroup(join(buffer.chunks), lengths, buffer.start))
            edges.append(edges[-1] + len(parts[-1]))
        if not edges[-1]:
            return None
        starts = [*(buffer.start for buffer in buffers), end]

        def restart_after(index: int) -> Restart:
            number = bisect_right(edges, index) - 1
            if index + 1 == edges[number + 1]:
                return Restart(0, starts[number + 1])
            return Restart(index + 1 - edges[number], starts[number])

        return Made(join(parts), restart_after)

    def waiting(self) -> Indices:
        return np.array([buffer.start for buffer in self._buffers], np.int64)
