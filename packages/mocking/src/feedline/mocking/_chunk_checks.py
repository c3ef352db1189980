"""The contract of chunked tables, as checks that call the source directly."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from feedline.core.extend import ChunkedTable
from feedline.mocking._block_checks import require_same
from feedline.mocking._checks import CheckFailure, Checks
from feedline.mocking._source_checks import StreamChecks
from feedline.schema.columns import row_count, slice_rows


class ChunkChecks(StreamChecks):
    """Its chunks are checked as a stream, and then one by one in any order."""

    def blocks(self, names: Sequence[str]) -> Iterator[Any]:
        if isinstance(self.source, ChunkedTable):
            return (block for _, block in self.source.blocks_from(0, list(names)))
        count = len(self.source.chunk_lengths)
        return (self.source.read_chunk(index, list(names)) for index in range(count))

    def checks(self) -> Checks:
        checks = super().checks() | {"its chunks in reverse": self._in_reverse}
        if getattr(self.source, "threads", 1) > 1:
            checks["read_chunk on several threads at once"] = self._at_once
        return checks

    def _chunks(self) -> list[tuple[int, int]]:
        """Return the number and the first row of each chunk that the reference reaches."""
        starts = np.cumsum([0, *self.source.chunk_lengths])[:-1].tolist()
        return [(index, start) for index, start in enumerate(starts) if start <= self.count]

    def _check_chunk(self, chunk: tuple[int, int]) -> None:
        index, start = chunk
        block = self.copy(self.source.read_chunk(index, list(self.names)), self.names)
        found, counted = row_count(block), self.source.chunk_lengths[index]
        if found != counted:
            raise CheckFailure(f"chunk {index} has {found} rows, but its length is {counted}")
        known = min(found, self.count - start)
        require_same(slice_rows(block, 0, known), slice_rows(self.reference, start, start + known))

    def _in_reverse(self) -> None:
        for chunk in reversed(self._chunks()):
            self._check_chunk(chunk)

    def _at_once(self) -> None:
        with ThreadPoolExecutor(self.source.threads) as pool:
            list(pool.map(self._check_chunk, self._chunks() * 4))
