"""Lending the rows of arrays in memory to a stage that only reads them, to save copying them.

The source gives the numbers of the rows in their place, and those pass through the stages between.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.source import Table
from feedline.core._internal.sources.arrays import ArrayTable
from feedline.schema import Block
from feedline.schema.columns import Indices

_MORE_ROWS = 4
"""Rows that are lent take no memory, so a chunk has this many times as many."""


@dataclass(frozen=True)
class BorrowedRows:
    """A column whose row `i` is `array[numbers[i]]`. The array is the user's, and is only read.

    Args:
        array: The whole column of the source.
        numbers: Which of its rows these are.
    """

    array: NDArray[Any]
    numbers: Indices

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "BorrowedRows":
        return BorrowedRows(self.array, self.numbers[rows])


def lending(table: Table, context: Pass) -> Table:
    """Return the table as this pass is to read it."""
    if not context.left_encoded or not isinstance(table, ArrayTable):
        return table
    lent = {name for source, name in context.left_encoded if source == id(table)}
    return _Lending(table, lent) if lent else table


class _Lending(Table):
    def __init__(self, table: ArrayTable, lent: set[str]):
        self._table, self._lent = table, lent
        self.schema, self.form, self.threads = table.schema, table.form, table.threads

    def __len__(self) -> int:
        return len(self._table)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        copied = self._table.gather(indices, [name for name in columns if name not in self._lent])
        return {name: copied.get(name, indices) for name in columns}

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return _MORE_ROWS * self._table.rows_per_gather(columns)
