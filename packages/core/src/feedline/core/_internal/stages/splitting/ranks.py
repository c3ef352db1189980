"""The rank of each row's values among the distinct ones, and the rows in the order of that."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.driver import read_all
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.large_chunks import in_large_chunks
from feedline.core._internal.stages.splitting._kernels import place_rows
from feedline.core._internal.stages.splitting.values import Values, single_values, times_in
from feedline.schema.columns import Indices, concatenate, factorize, gather


class Ranks(NamedTuple):
    of_rows: NDArray[Any]
    """Each row's rank among the distinct values."""
    size: int
    """The number of distinct values."""
    distinct: list[Values]
    """For each column, those values in the order of their ranks."""


def rank_rows(columns: Sequence[Values], in_order: bool = True) -> Ranks:
    """Rank the rows by their first column, then by their second, and so on.

    Unless they are wanted `in_order`, the ranks only tell which rows are equal.
    """
    codes, count = factorize(columns[0], in_order)
    for column in columns[1:]:
        own, own_count = factorize(column, in_order)
        codes, count = factorize(codes * own_count + own, in_order)
    examples = np.empty(count, np.int64)
    examples[codes] = np.arange(len(codes))
    return Ranks(codes, count, [gather(column, examples) for column in columns])


class TableRanks:
    """The ranks of all rows of a table, in a byte or two for each where the values are few.

    Each chunk is reduced to its distinct values, so no column is held whole.
    """

    def __init__(self, table: Node, names: Sequence[str], stage: str, are_times: bool = False):
        values_in = times_in if are_times else single_values

        def reduce(chunk: Chunk) -> tuple[NDArray[Any], Indices, list[Values]]:
            columns = [values_in(chunk, name, stage) for name in names]
            codes, count, distinct = rank_rows(columns, in_order=False)
            return codes.astype(np.min_scalar_type(count)), np.bincount(codes), distinct

        parts = list(read_all(in_large_chunks(table), frozenset(names), reduce, skips_unused=True))
        nothing = np.empty(0, np.int64)
        self._codes, counts, values = zip(
            *parts or [(nothing, nothing, [nothing] * len(names))], strict=True
        )
        self._ranks, size, self.distinct = rank_rows(
            [concatenate(column) for column in zip(*values, strict=True)]
        )
        self._firsts = np.cumsum([0, *map(len, counts)]).tolist()
        """Where each chunk's distinct values begin in `_ranks`."""
        self.counts: Indices = np.zeros(size, np.int64)
        """How many rows have each rank."""
        np.add.at(self.counts, self._ranks, np.concatenate(counts))

    def _by_chunk(self, ranks: Indices) -> Iterator[Indices]:
        for codes, first in zip(self._codes, self._firsts, strict=False):
            yield ranks[first:].take(codes)

    def of_rows(self) -> Indices:
        return np.concatenate(list(self._by_chunk(self._ranks)))

    def sorted_rows(self, places: Indices | None = None) -> tuple[NDArray[Any], Indices]:
        """Return the rows in a stable order of their ranks, and where each rank's rows begin.

        With `places`, the rows of rank `r` come at the place `places[r]` among the ranks.
        """
        edges = np.zeros(len(self.counts) + 1, np.int64)
        edges[1:][slice(None) if places is None else places] = self.counts
        np.cumsum(edges, out=edges)
        rows = np.empty(edges[-1], np.int32 if edges[-1] < 2**31 else np.int64)
        free, first = edges[:-1].copy(), 0
        for ranks in self._by_chunk(self._ranks if places is None else places[self._ranks]):
            place_rows(ranks, first, free, rows)
            first += len(ranks)
        return rows, edges
