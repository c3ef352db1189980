"""Reading the chunks of a source, with a check that they are as long as they were counted."""

import threading
from collections.abc import Generator, Mapping, Sequence

import numpy as np

from feedline.core._internal.plan.source import estimated_row_bytes
from feedline.core._internal.sources.chunked import ChunkedTable
from feedline.core._transient import HasTransients
from feedline.schema import Block, DataError
from feedline.schema.columns import Indices, row_count


class Chunks(HasTransients):
    """The chunks of one source. All nodes that read the source share it."""

    _transients = ("_lock", "_bounds")

    def __init__(self, source: ChunkedTable):
        self.source = source
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._bounds: Indices | None = None

    @property
    def is_counted(self) -> bool:
        return self._bounds is not None or self.source.is_counted

    def bounds(self) -> Indices:
        """Return the first row of each chunk, and then the number of rows. It may take a pass."""
        if self._bounds is None:
            with self._lock:
                if self._bounds is None:
                    self._bounds = bounds_of(self.source.chunk_lengths)
        return self._bounds

    def sizes(self, names: Sequence[str]) -> Indices:
        """Return about how many bytes these columns of each chunk take in memory."""
        lengths = np.diff(self.bounds())
        sizes = self.source.chunk_bytes(names)
        if sizes is None:
            return lengths * estimated_row_bytes(self.source.schema, names)
        return np.asarray(sizes, np.int64)

    def read(self, index: int, names: Sequence[str]) -> Block:
        block = self.source.read_chunk(index, names)
        self._check(index, row_count(block), is_whole=True)
        return block

    def blocks(
        self, first: int, names: Sequence[str]
    ) -> Generator[tuple[Mapping[int, int], Block], None, None]:
        """Yield the blocks from chunk `first` on, each with its number of rows by chunk.

        A whole pass counts the chunks as it goes.
        """
        lengths = [0]
        for origin, block in self.source.blocks_from(first, names):
            found = row_count(block)
            counts = origin if isinstance(origin, Mapping) else {origin: found}
            if sum(counts.values()) != found:
                raise DataError(
                    f"{self.source!r} gave a block of {found:,} rows, but its rows by chunk are "
                    f"{counts}. Make blocks_from count each row once."
                )
            for index, rows in counts.items():
                while first + len(lengths) <= index:
                    self._check(first + len(lengths) - 1, lengths[-1], is_whole=True)
                    lengths.append(0)
                lengths[-1] += rows
                self._check(index, lengths[-1], is_whole=False)
            yield counts, block
        if self.is_counted:
            for index in range(first + len(lengths) - 1, len(self.bounds()) - 1):
                self._check(index, lengths.pop() if lengths else 0, is_whole=True)
                lengths.clear()
        elif first == 0:
            self._bounds = bounds_of(lengths)

    def _check(self, index: int, found: int, is_whole: bool) -> None:
        if not self.is_counted:
            return
        bounds = self.bounds()
        counted = int(bounds[index + 1] - bounds[index]) if index + 1 < len(bounds) else 0
        if found > counted or (is_whole and found < counted):
            raise DataError(
                f"{self.source.chunk_name(index)} has {'' if is_whole else 'at least '}{found:,} "
                f"rows, but {counted:,} were counted. It is damaged, or has changed since."
            )


def bounds_of(lengths: Sequence[int]) -> Indices:
    counts = np.asarray(lengths)
    if counts.ndim != 1 or (counts.size and (counts.dtype.kind not in "iu" or counts.min() < 0)):
        raise DataError("chunk_lengths must be a list of whole numbers, none of them negative")
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
