"""Gathering rows that lie close together in a chunked source."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from feedline.core._internal.engine.threads import ThreadPool
from feedline.core._internal.plan.chunk import as_run
from feedline.core._internal.plan.source import Table, rows_per_chunk
from feedline.core._internal.plan.task import Future
from feedline.core._internal.sources.chunk_reading import Chunks
from feedline.schema import Block
from feedline.schema.columns import Indices, concatenate, gather, read_parts, row_count, slice_rows


class ChunkTable(Table):
    def __init__(self, chunks: Chunks):
        self.chunks, source = chunks, chunks.source
        self.schema, self.form, self.threads = source.schema, source.form, source.threads

    def __len__(self) -> int:
        return int(self.chunks.bounds()[-1])

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return rows_per_chunk(int(self.chunks.sizes(columns).sum()) // max(len(self), 1))

    def _gather_by_chunk(self, indices: Indices, read: Callable[[int, Indices], Block]) -> Block:
        bounds = self.chunks.bounds()
        if len(indices):
            first, last = np.searchsorted(bounds, [indices.min(), indices.max()], side="right") - 1
            if first == last:
                return read(int(first), indices - bounds[first])
        which = np.searchsorted(bounds, indices, side="right") - 1
        return read_parts(which, indices - bounds[which], read)


class UncachedChunks(ChunkTable):
    """For a stage that asks for a whole chunk at a time, and keeps it as long as it needs it."""

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        def read(index: int, rows: Indices) -> Block:
            block = self.chunks.read(index, columns)
            is_whole = len(rows) == row_count(block) and as_run(rows)
            return slice_rows(block, 0, len(rows)) if is_whole else gather(block, rows)

        return self._gather_by_chunk(indices, read)


class CachedChunks(ChunkTable):
    """Keeps the chunks that were used last, up to `limit` bytes. With a pool, it reads ahead."""

    def __init__(self, chunks: Chunks, names: Sequence[str], limit: int, pool: ThreadPool | None):
        super().__init__(chunks)
        self._names, self._sizes, self._limit = names, chunks.sizes(names).tolist(), limit
        self._filled = np.flatnonzero(np.diff(chunks.bounds()))
        self._pool = pool if self.threads > 1 else None
        self._lock, self._held_bytes = threading.Lock(), 0
        self._held: OrderedDict[int, Future[Block]] = OrderedDict()

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if (run := as_run(indices)) is None:
            return self._gather_by_chunk(indices, self._rows_of)
        bounds, start, stop = self.chunks.bounds(), run.start, run.stop
        first, last = np.searchsorted(bounds, [start, stop - 1], side="right") - 1
        parts = [
            slice_rows(self._read(index), max(start - low, 0), min(stop, high) - low)
            for index, (low, high) in enumerate(pairwise(bounds[first : last + 2].tolist()), first)
            if low < high
        ]
        # With an empty part, even a single one is copied, so the chunk stays as it is.
        return concatenate([*parts, slice_rows(parts[0], 0, 0)])

    def _rows_of(self, index: int, rows: Indices) -> Block:
        return gather(self._read(index), rows)

    def _read(self, index: int) -> Block:
        with self._lock:
            ahead = [self._future(each, self._pool) for each in self._following(index)]
            wanted = self._future(index, None)
        wanted.run()
        for future in ahead:  # Every thread of the pool may be waiting here for the same chunk.
            if not wanted.is_done:
                future.run()
        try:
            return wanted.wait()
        except BaseException:
            with self._lock:  # A later pass tries again.
                self._drop(index)
            raise

    def _following(self, index: int) -> list[int]:
        if self._pool is None:
            return []
        first = int(np.searchsorted(self._filled, index, side="right"))
        following: list[int] = self._filled[first : first + self.threads - 1].tolist()
        return following

    def _future(self, index: int, pool: ThreadPool | None) -> Future[Block]:
        if index not in self._held:
            while self._held and self._held_bytes + self._sizes[index] > self._limit:
                self._drop(next(iter(self._held)))
            read = partial(self.chunks.read, index, self._names)
            self._held[index] = Future(read) if pool is None else pool.submit(read)
            self._held_bytes += self._sizes[index]
        self._held.move_to_end(index)
        return self._held[index]

    def _drop(self, index: int) -> None:
        if self._held.pop(index, None) is not None:
            self._held_bytes -= self._sizes[index]
