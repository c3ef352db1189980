"""A stream behind the interface of a table, so that each order stage is written once."""

from collections import deque
from collections.abc import Generator

import numpy as np

from feedline.core.engine.chunk import Chunk, Task, join
from feedline.core.engine.node import Reader
from feedline.core.engine.run import Pass
from feedline.schema.columns import Indices


class Window(Reader):
    """Holds the chunks between the last `start` and the furthest position reached."""

    def __init__(self, context: Pass, chunks: Generator[Chunk, None, None]):
        self._chunks = chunks
        self._held: deque[tuple[int, Chunk]] = deque()
        self._end = self._next = 0
        self._finished = False
        self._failure: Exception | None = None
        context.resources.watch(self)

    def reach(self, start: int, stop: int) -> int:
        while True:
            while self._held and self._held[0][0] + len(self._held[0][1]) <= start:
                self._held.popleft()
            if self._end >= stop or self._finished:
                # A failed stream has not ended: the error belongs to whoever needs the next row.
                return stop if self._failure else min(stop, self._end)
            try:
                chunk = next(self._chunks)
                self._held.append((self._end, chunk))
                self._end += len(chunk)
            except StopIteration:
                self._finished = True
            except Exception as error:
                self._finished, self._failure = True, error

    def plan(self, positions: Indices) -> Task:
        self._next = int(positions[-1]) + 1
        parts = []
        for first, chunk in self._held:
            low, high = np.searchsorted(positions, (first, first + len(chunk))).tolist()
            if low < high:
                start, stop = int(positions[low]) - first, int(positions[high - 1]) + 1 - first
                consecutive = stop - start == high - low
                parts.append(
                    chunk.slice(start, stop)
                    if consecutive
                    else chunk.gather(positions[low:high] - first)
                )
        if self._next > self._end:
            parts.append(Chunk({}, positions[:0], error=self._failure))
        return Task.done(join(parts))

    def grain(self) -> int:
        """The rest of the current chunk, which can be handed out without a copy."""
        for first, chunk in self._held:
            if first + len(chunk) > self._next:
                return min(len(chunk), first + len(chunk) - self._next)
        return 1

    def close(self) -> None:
        self._held.clear()
        if not self._chunks.gi_running:  # type: ignore[attr-defined]
            self._chunks.close()
