"""A pass over chunks in order, in which several threads decode and convert them."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any, Generic, TypeVar

import pyarrow as pa

from feedline.arrow._chunked_file import POOL
from feedline.arrow._columns import FileBatch
from feedline.arrow._runs import Run, bundles_of, has_dictionary
from feedline.core.extend import map_in_order, read_ahead

T = TypeVar("T")
Counts = dict[int, int]
"""How many rows a batch has of each chunk, by the chunk's number."""

_BYTES_AHEAD, _MOST_BUNDLED_BYTES = 256 << 20, 8 << 20
_CONVERTING_THREADS = 4


@dataclass
class InOrder(Generic[T]):
    """Small runs are read several at a time. A large one is read in pieces.

    Args:
        decode: It yields the batches of a run.
        convert: It is applied to each batch.
        threads: How many calls of them may run at once.
        joins_files: Whether `convert` may get the rows of several small files in one batch.
    """

    decode: Callable[[Run], Generator[tuple[Counts, FileBatch], None, None]]
    convert: Callable[[FileBatch], T]
    threads: int
    joins_files: bool

    def results(self, runs: Iterable[Run]) -> Generator[tuple[Counts, T], None, None]:
        for are_large, alike in groupby(runs, attrgetter("is_large")):
            read = self._large if are_large else self._small
            yield from read(list(alike))

    def _large(self, runs: list[Run]) -> Iterator[tuple[Counts, T]]:
        threads = min(self.threads, _CONVERTING_THREADS)
        decoded = (piece for run in runs for piece in self.decode(run))
        with closing(read_ahead(decoded, 1)) as pieces:
            yield from map_in_order(self._converted, pieces, threads)

    def _small(self, runs: list[Run]) -> Iterator[tuple[Counts, T]]:
        bundles = bundles_of(runs) if self.joins_files else [[run] for run in runs]
        fitting = _BYTES_AHEAD // (2 * max(run.size for run in runs) + 1)
        threads = min(self.threads, fitting)
        for results, left in map_in_order(self._together, bundles, threads):
            yield from results
            for own in map_in_order(self._alone, left, threads):
                yield from own

    def _alone(self, run: Run) -> list[tuple[Counts, T]]:
        return list(map(self._converted, self.decode(run)))

    def _together(self, runs: list[Run]) -> tuple[list[tuple[Counts, T]], list[Run]]:
        """Return the results of the first runs of a bundle, and the runs that must be read alone.

        A footer cannot tell how much room repeated text takes, so that is measured here.
        """
        if len(runs) == 1:
            return self._alone(runs[0]), []
        pieces: list[tuple[Counts, FileBatch]] = []
        size, left = 0.0, runs.copy()
        with suppress(Exception):
            while left and size < _MOST_BUNDLED_BYTES:
                for counts, batch in self.decode(left.pop(0)):
                    pieces.append((counts, batch))
                    size += _size_of(batch.data)
            joined = _joined(pieces) if size < _MOST_BUNDLED_BYTES else pieces
            return list(map(self._converted, joined)), left
        # Run by run, the error comes again: after the rows before it, and with its file and row.
        return [], runs

    def _converted(self, piece: tuple[Counts, FileBatch]) -> tuple[Counts, T]:
        return piece[0], self.convert(piece[1])


def _size_of(data: Any) -> float:
    """A dictionary may stand for any amount of text, and those of two files differ."""
    return math.inf if any(map(has_dictionary, data.schema.types)) else data.get_total_buffer_size()


def _joined(pieces: list[tuple[Counts, FileBatch]]) -> list[tuple[Counts, FileBatch]]:
    """Return the batches as one, if they are alike. Its places are not fit for a message."""
    if len(pieces) < 2:
        return pieces
    first, *others = (batch.data.schema.remove_metadata() for _, batch in pieces)
    if not all(first.equals(other, check_metadata=True) for other in others):
        return pieces
    counts: Counts = {}
    for own, _ in pieces:
        counts |= {chunk: counts.get(chunk, 0) + rows for chunk, rows in own.items()}
    data = pa.concat_batches([batch.data for _, batch in pieces], POOL)
    return [(counts, FileBatch(data, pieces[0][1].file, range(data.num_rows)))]
