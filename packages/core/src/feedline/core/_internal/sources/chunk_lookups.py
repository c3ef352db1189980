"""What `ds[i]` has read of a chunked source, which serves the next such call."""

import os
import threading
from collections.abc import Sequence
from contextvars import Context

import numpy as np

from feedline.core._internal.sources.chunk_reading import Chunks
from feedline.core._internal.sources.chunk_tables import CachedChunks
from feedline.core._internal.sources.chunked import ChunkedTable
from feedline.core._internal.store import memory
from feedline.schema import Block
from feedline.schema.columns import Indices, concatenate, gather, row_count


class Lookups:
    """It holds the table for the latest columns. A copy or a forked process begins anew."""

    def __init__(self) -> None:
        self._latest: tuple[object, CachedChunks] | None = None

    def table(self, chunks: Chunks, names: list[str]) -> CachedChunks:
        key, latest = (os.getpid(), names), self._latest
        if latest is None or latest[0] != key:
            latest = self._latest = key, _CachedOrScanned(chunks, names)
        return latest[1]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lookups, ()


class _CachedOrScanned(CachedChunks):
    """A chunk that is too large to keep is read in blocks up to the row, if the source can."""

    def __init__(self, chunks: Chunks, names: list[str]):
        super().__init__(chunks, names, memory.MEMORY_LIMIT, None)
        self._has_blocks = type(chunks.source).blocks_from is not ChunkedTable.blocks_from
        self._scan: _Scan | None = None
        self._scan_lock = threading.Lock()

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        """Even a run of rows must not have a large chunk read whole."""
        return self._gather_by_chunk(indices, self._rows_of)

    def _rows_of(self, index: int, rows: Indices) -> Block:
        if self._sizes[index] <= self._limit or not self._has_blocks:
            return super()._rows_of(index, rows)
        rising, places = np.unique(rows, return_inverse=True)
        with self._scan_lock:
            scan, self._scan = self._scan, None  # One that fails is not used again.
            if scan is None or scan.chunk != index or rising[0] < scan.start:
                scan = _Scan(self.chunks, index, self._names)
            block = scan.take(rising)
            self._scan = scan
        return gather(block, places)


class _Scan:
    """A pass over one chunk, which stands at the block that begins with row `start`."""

    def __init__(self, chunks: Chunks, chunk: int, names: Sequence[str]):
        self._blocks = chunks.blocks(chunk, names)
        self._block: Block = {}
        self.chunk, self.start, self._stop = chunk, 0, 0

    def take(self, rising: Indices) -> Block:
        parts = []
        while len(rising):
            while self._stop <= rising[0]:
                # It outlives the pass, so it must not see the pool of that.
                _, self._block = Context().run(self._blocks.__next__)
                self.start, self._stop = self._stop, self._stop + row_count(self._block)
            own, rising = np.split(rising, [np.searchsorted(rising, self._stop)])
            parts.append(gather(self._block, own - self.start))
        return concatenate(parts)
