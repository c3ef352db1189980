"""The rank of each row's values among the distinct ones, and the rows in the order of that."""

from collections.abc import Iterator, Mapping, Sequence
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
    distinct: dict[str, Values]
    """For each column, those values in the order of their ranks."""


def rank_rows(columns: Mapping[str, Any], stage: str, in_order: bool = True) -> Ranks:
    """Rank the rows by their first column, then by their second, and so on.

    Unless they are wanted `in_order`, the ranks only tell which rows are equal.
    """
    whole = {name: _as_values(column) for name, column in columns.items()}
    (codes, count), *others = (_factorized(*item, stage, in_order) for item in whole.items())
    for own, own_count in others:
        codes, count = factorize(codes * own_count + own, in_order)
    examples = np.empty(count, np.int64)
    examples[codes] = np.arange(len(codes))
    return Ranks(codes, count, gather(whole, examples))


def _as_values(column: Values | list[Any]) -> Values:
    """Joining chunks gives a list if their types differ, as they do if only some have a None."""
    if not isinstance(column, list):
        return column
    # Unlike NumPy's scalars, Python's compare integers with floats exactly.
    values = (value.item() if _is_numpy_number(value) else value for value in column)
    return np.fromiter(values, object, len(column))


def _is_numpy_number(value: object) -> bool:
    return isinstance(value, np.generic) and value.dtype.kind in "iuf"


def _factorized(name: str, column: Values, stage: str, in_order: bool) -> tuple[Indices, int]:
    try:
        return factorize(column, in_order)
    except DataError as error:
        raise DataError(
            f"{stage}: in column {name!r}, {error}. Make them all text or all numbers."
        ) from None


class _Coded(NamedTuple):
    """The rows of a table as places in a list of values, in which a value may stand many times."""

    values: Mapping[str, Any]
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

    def reduce(chunk: Chunk) -> tuple[NDArray[Any], Indices, dict[str, Values]]:
        columns = {name: values_in(chunk, name, stage) for name in names}
        codes, count, distinct = rank_rows(columns, stage, in_order=False)
        return _narrow(codes, count), np.bincount(codes), distinct

    parts = list(read_all(table, frozenset(names), reduce, skips_unused=True))
    if not parts:
        return _Coded({name: np.empty(0) for name in names}, np.empty(0, np.int64), [])
    codes, counts, distinct = zip(*parts, strict=True)
    values = concatenate(distinct)
    if are_times and isinstance(values[names[0]], list):
        raise DataError(
            f"{stage}: column {names[0]!r} has one type in some rows and another in others. "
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
        if hasattr(column.dtype, "na_object"):
            return _with_gaps_last(column.tolist())
        text = TextColumn.from_array(column)
        return text.data, text.offsets

    known, chunks = KeyTable(numbers_empty=True), []
    for keys in read_all(table, frozenset([name]), keys_in, skips_unused=True):
        numbers = known.add(keys)
        numbers -= 1
        chunks.append((_narrow(numbers, known.size), 0))
    data, offsets, counts = known.entries()
    if dtype.kind == "T":
        return _Coded({name: TextColumn(data, offsets)}, counts, chunks)
    return _Coded({name: data.view(np.int64).astype(dtype)}, counts, chunks)


def _with_gaps_last(texts: list[Any]) -> tuple[NDArray[np.uint8], Indices]:
    """Return bytes and offsets, in which a gap is a byte that is above all those of UTF-8."""
    keys = [text.encode() if isinstance(text, str) else b"\xff" for text in texts]
    return np.frombuffer(b"".join(keys), np.uint8), np.cumsum([0, *map(len, keys)])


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
        self._ranks, size, self.distinct = rank_rows(coded.values, stage)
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
