"""A pass over chunks in order, in which several threads decode and convert them."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Generic, TypeVar

import pyarrow as pa

from feedline.arrow._columns import FileBatch
from feedline.arrow._runs import Run, bundles_of, has_dictionary
from feedline.core.extend import map_in_order, read_ahead

if TYPE_CHECKING:
    from feedline.arrow._chunks import Chunks

T = TypeVar("T")
Counts = dict[int, int]
"""How many rows a batch has of each chunk, by the chunk's number."""

_BYTES_AHEAD = 256 << 20
_CONVERTING_THREADS = 4


@dataclass
class InOrder(Generic[T]):
    """Small runs are read several at a time. A large one is read in pieces.

    Args:
        chunks: What to read.
        names: The columns.
        convert: It is applied to each batch, on any thread.
        as_codes: Whether text that is stored as a dictionary and codes may stay that way.
        joins_files: Whether `convert` may get the rows of several small files in one batch.
    """

    chunks: "Chunks"
    names: Sequence[str]
    convert: Callable[[FileBatch], T]
    as_codes: bool
    joins_files: bool

    def from_chunk(self, first: int) -> Generator[tuple[Counts, T], None, None]:
        runs = self.chunks.runs(first, self.names)
        for are_large, alike in groupby(runs, attrgetter("is_large")):
            read = self._large if are_large else self._small
            yield from read(list(alike))

    def _large(self, runs: list[Run]) -> Iterator[tuple[Counts, T]]:
        threads = min(self.chunks.threads, _CONVERTING_THREADS)
        with closing(read_ahead(self._decoded(runs), 1)) as pieces:
            yield from map_in_order(self._converted, pieces, threads)

    def _small(self, runs: list[Run]) -> Iterator[tuple[Counts, T]]:
        # Remote files are better fetched side by side than one after another.
        can_bundle = self.joins_files and not self.chunks.is_remote
        bundles = bundles_of(runs) if can_bundle else [[run] for run in runs]
        fitting = _BYTES_AHEAD // (2 * max(run.size for run in runs) + 1)
        threads = min(self.chunks.threads, fitting, len(bundles))
        for results in map_in_order(self._read_bundle, bundles, threads):
            yield from results

    def _read_bundle(self, runs: list[Run]) -> Iterable[tuple[Counts, T]]:
        if len(runs) == 1:
            return list(map(self._converted, self._decoded(runs)))
        with suppress(Exception):
            return list(map(self._converted, _joined(list(self._decoded(runs)))))
        # Run by run, the error comes again: after the rows before it, and with its file and row.
        return map(self._converted, self._decoded(runs))

    def _decoded(self, runs: Iterable[Run]) -> Generator[tuple[Counts, FileBatch], None, None]:
        chunks = self.chunks
        for _, run in chunks.by_verdict(runs):
            with closing(chunks.read(run, self.names, False, self.as_codes)) as batches:
                yield from ((chunks.counts(run, b), b) for b in batches if len(b.rows))

    def _converted(self, piece: tuple[Counts, FileBatch]) -> tuple[Counts, T]:
        return piece[0], self.convert(piece[1])


def _joined(pieces: list[tuple[Counts, FileBatch]]) -> list[tuple[Counts, FileBatch]]:
    """Return the batches as one, if they are alike. Its places are not fit for a message."""
    if len(pieces) < 2:
        return pieces
    first, *others = (batch.data.schema.remove_metadata() for _, batch in pieces)
    are_alike = all(first.equals(other, check_metadata=True) for other in others)
    if not are_alike or any(map(has_dictionary, first.types)):
        return pieces
    counts: Counts = {}
    for own, _ in pieces:
        counts |= {chunk: counts.get(chunk, 0) + rows for chunk, rows in own.items()}
    data = pa.concat_batches([batch.data for _, batch in pieces])
    return [(counts, FileBatch(data, pieces[0][1].file, range(data.num_rows)))]
