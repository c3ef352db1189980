"""Columns that are already in memory."""

from collections.abc import Sequence
from mmap import mmap
from typing import Any

import numpy as np

from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.plan.chunk import as_run
from feedline.core._internal.plan.source import Table, rows_per_chunk
from feedline.core._internal.sources.frames import column_from, named_columns
from feedline.schema import Block, DataError, Ragged, Schema, SparseRows, TextColumn, feature_of
from feedline.schema.columns import Indices, Parts, gather, row_count


class ArrayTable(Table):
    """Refers to the caller's arrays. Only the rows that are gathered are copied."""

    def __init__(self, data: Any):
        self.columns: dict[str, Any] = {}
        for name, values in named_columns(data):
            if name in self.columns:
                raise DataError(f"two columns are named {name!r}")
            try:
                self.columns[name] = column_from(values)
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from error
        if not self.columns:
            raise DataError("from_arrays needs at least one column")
        self._length = row_count(self.columns)
        self.schema = Schema({name: feature_of(part) for name, part in self.columns.items()})
        self.threads = available_cpus()

    def __len__(self) -> int:
        return self._length

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block = {name: self.columns[name] for name in columns}
        if (run := as_run(indices)) is None or not 0 <= run.start < run.stop <= self._length:
            return gather(block, indices)
        return {name: _rows_in_run(column, run, indices) for name, column in block.items()}

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return self.rows_that_fit({name: self.columns[name] for name in columns})

    def rows_that_fit(self, columns: Block) -> int:
        """Return how many rows of some of its columns make a chunk, whatever they are called."""
        return rows_per_chunk(_size(columns) // max(self._length, 1), len(columns))

    def is_quick_in_order(self, columns: Sequence[str]) -> bool:
        wanted = [self.columns[name] for name in columns]
        return all(_holds_numbers(column) and not _is_mapped(column) for column in wanted)

    def identity(self) -> object:
        return self.columns

    def __repr__(self) -> str:
        return f"from_arrays({self._length:,} rows)"


class JoinedArrays(Table):
    """Several such tables end to end, from which one kernel gathers."""

    def __init__(self, tables: Sequence[ArrayTable]):
        self._tables, self.schema, self.threads = tables, tables[0].schema, tables[0].threads
        self._length = sum(map(len, tables))
        self._parts: dict[tuple[str, ...], Parts[Block]] = {}

    def __len__(self) -> int:
        return self._length

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if (names := tuple(columns)) not in self._parts:
            self._parts[names] = Parts([{n: t.columns[n] for n in names} for t in self._tables])
        return self._parts[names].take_joined(indices)

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return max(self._tables, key=len).rows_per_gather(columns)


def _rows_in_run(column: Any, run: slice, indices: Indices) -> Any:
    if isinstance(column, TextColumn):
        return column[run]  # Nothing writes to its bytes, and users get copies of them.
    return column[run].copy() if _holds_numbers(column) else gather(column, indices)


def _holds_numbers(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biufmM"


def _is_mapped(array: Any) -> bool:
    """Whether reading it may wait for a disk, as with `np.load(path, mmap_mode="r")`."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap)


def _size(column: Any) -> int:
    """Return the bytes of its arrays, without a look at each string or object."""
    if isinstance(column, np.ndarray):
        return column.nbytes
    if isinstance(column, dict):
        return sum(map(_size, column.values()))
    if isinstance(column, SparseRows):
        return 2 * column.data.nbytes  # Asking for its indices would widen them all.
    return _size(column.values) if isinstance(column, Ragged) else int(column.nbytes)
