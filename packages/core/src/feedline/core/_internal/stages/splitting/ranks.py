"""The rank of each row's values among the distinct ones, and the rows in the order of that."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.driver import read_all
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.large_chunks import in_large_chunks
from feedline.core._internal.stages.splitting._kernels import place_rows
from feedline.core._internal.stages.splitting.values import Values, single_values, times_in
from feedline.schema import DataError, TextColumn
from feedline.schema.columns import Indices, concatenate, factorize, gather
from feedline.schema.key_table import KeyTable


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


class _Coded(NamedTuple):
    """The rows of a table as places in a list of values, in which a value may stand many times."""

    values: list[Values]
    """That list, for each column."""
    counts: Indices
    """How many rows each place has."""
    chunks: list[tuple[NDArray[Any], int]]
    """For each chunk, its rows' places in a narrow type, and the number to add to those."""


def _narrow(codes: Indices, count: int) -> NDArray[Any]:
    return codes.astype(np.min_scalar_type(count))


def _coded_by_chunk(table: Node, names: Sequence[str], stage: str, are_times: bool) -> _Coded:
    """Each chunk is reduced to its own distinct values, which works for any columns."""
    values_in = times_in if are_times else single_values

    def reduce(chunk: Chunk) -> tuple[NDArray[Any], Indices, list[Values]]:
        columns = [values_in(chunk, name, stage) for name in names]
        codes, count, distinct = rank_rows(columns, in_order=False)
        return _narrow(codes, count), np.bincount(codes), distinct

    parts = list(read_all(table, frozenset(names), reduce, skips_unused=True))
    if not parts:
        return _Coded([np.empty(0) for _ in names], np.empty(0, np.int64), [])
    codes, counts, distinct = zip(*parts, strict=True)
    values = [concatenate(column) for column in zip(*distinct, strict=True)]
    for name, column in zip(names, values, strict=True):
        if isinstance(column, list):
            raise DataError(
                f"{stage}: column {name!r} has one type in some rows and another in others. "
                "Declare its type, as with output_types= of map."
            )
    firsts = accumulate(map(len, counts), initial=0)
    return _Coded(values, np.concatenate(counts), list(zip(codes, firsts, strict=False)))


def _coded_at_once(table: Node, name: str, stage: str, dtype: np.dtype[Any]) -> _Coded:
    """Text and integers go into one hash table, which spares learning them anew in each chunk."""

    def keys_in(chunk: Chunk) -> Any:
        column: Any = single_values(chunk, name, stage)
        if dtype.kind != "T":
            return column.astype(np.int64, casting="same_kind", copy=False)
        text = TextColumn.from_array(column)
        return text.data, text.offsets

    known, chunks = KeyTable(numbers_empty=True), []
    for keys in read_all(table, frozenset([name]), keys_in, skips_unused=True):
        numbers = known.add(keys)
        numbers -= 1
        chunks.append((_narrow(numbers, known.size), 0))
    data, offsets, counts = known.entries()
    if dtype.kind == "T":
        return _Coded([TextColumn(data, offsets)], counts, chunks)
    return _Coded([data.view(np.int64).astype(dtype)], counts, chunks)


class TableRanks:
    """The ranks of all rows of a table, in a byte or two for each where the values are few."""

    def __init__(self, table: Node, names: Sequence[str], stage: str, are_times: bool = False):
        is_one_key = len(names) == 1 and table.traits.is_typed and not are_times
        dtype = table.schema()[names[0]].dtype if is_one_key else None
        if dtype is not None and dtype.kind in "Tiu":
            coded = _coded_at_once(in_large_chunks(table), names[0], stage, dtype)
        else:
            coded = _coded_by_chunk(in_large_chunks(table), names, stage, are_times)
        self._chunks = coded.chunks
        self._ranks, size, self.distinct = rank_rows(coded.values)
        self.counts: Indices = np.zeros(size, np.int64)
        """How many rows have each rank."""
        np.add.at(self.counts, self._ranks, coded.counts)

    def _by_chunk(self, ranks: Indices) -> Iterator[Indices]:
        for codes, first in self._chunks:
            yield ranks[first:].take(codes)

    def of_rows(self) -> Indices:
        return np.concatenate([np.empty(0, np.int64), *self._by_chunk(self._ranks)])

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
