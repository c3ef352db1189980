"""Tables and streams. `from_source` also takes any object that has their required parts."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.form import DICT
from feedline.schema import Block, Schema
from feedline.schema.columns import Indices, row_count, slice_rows
from feedline.schema.gaps import GapRule

CHUNK_BYTES = 1 << 21
_SMALLEST_ROW_BYTES, _USUAL_DIMENSION = 64, 64
_LEAST_COLUMN_BYTES = 1 << 12
_KEPT_ERRORS = 1000


class Stacking(NamedTuple):
    """A request to a source to give several columns as one matrix.

    Args:
        name: The name of the matrix. It may be that of one of the columns.
        columns: The columns, in the order of the matrix.
        dtype: The dtype of the matrix.
        rounding: Whether the user chose the dtype, and so accepts that integers become the
            nearest float.
    """

    name: str
    columns: tuple[str, ...]
    dtype: np.dtype[Any]
    rounding: bool

    def placed(self, columns: Mapping[str, Any], matrix: Any) -> dict[str, Any]:
        """Return the block with the stacked columns replaced by `matrix`.

        Args:
            columns: A block, or anything else that has a value for each column.
            matrix: It takes the place of the first stacked column.
        """
        stacked = set(self.columns)
        result: dict[str, Any] = {}
        for name, column in columns.items():
            if name in stacked:
                result[self.name] = matrix
            elif name != self.name:
                result[name] = column
        return result


@dataclass
class Skipped:
    """The bad rows that the latest pass left out.

    Args:
        count: How many there were.
        places: The errors that the first thousand would have raised.
    """

    count: int = 0
    places: list[Exception] = field(default_factory=list)

    def add(self, error: Exception) -> None:
        """Count a row.

        Args:
            error: Where the row is, and why it is left out.
        """
        self.count += 1
        if len(self.places) < _KEPT_ERRORS:
            self.places.append(error)

    def clear(self) -> None:
        self.count, self.places = 0, []

    def __bool__(self) -> bool:
        return self.count > 0


class Source:
    """What tables and streams share. Their blocks must be fresh: consumers keep and change them."""

    schema: Schema
    form = DICT
    skipped: Skipped | None = None
    encoded_columns: Collection[str] = ()
    """The columns that its blocks hold as their features' `stored()`, such as the files of images.
    They are decoded on the pool, and only for the rows that are used."""

    def place(self, row: int) -> str:
        """Return what messages call a row, such as the name of its file.

        Args:
            row: The number of the row, from 0.
        """
        return f"{self!r}, row {row}"

    def fingerprint(self) -> Any:
        """Return JSON that tells this data from other data, wherever it is stored.

        It is saved in states, which are refused once it has changed.
        """
        raise NotImplementedError

    def short_fingerprint(self) -> Any:
        """Return the fingerprint to use before `shuffle(chunks=)`, which may be cheaper to find."""
        return self.fingerprint()

    def identity(self) -> object:
        """Return a value that changes whenever the rows might.

        `cache(path)` is rebuilt when it does.
        """
        return self

    def gap_rules(self) -> Mapping[str, GapRule]:
        """Return the rules of the columns whose features do not tell how their gaps are read."""
        return {}

    def stacked(self, stacking: Stacking) -> "Source | None":
        """Return a source that writes a matrix itself, or `None` to leave that to `stack`.

        Args:
            stacking: The columns, which the matrix replaces in the new source's schema.
        """
        return None

    def already_decoded(self) -> "Table | None":
        """Return a table of the same rows with `encoded_columns` decoded, if that saves work."""
        return None

    def __repr__(self) -> str:
        return type(self).__name__


class Table(Source):
    """Rows that can be read in any order. A subclass gives `schema`, `__len__` and `gather`."""

    threads = 1
    """How many calls of `gather` may run at once. With 1, they run in the consumer's thread."""
    bytes_on_disk = 0
    """The size of the files that `gather` reads from. An exact shuffle warns if it is too much."""
    chunk_lengths: Sequence[int] | None = None
    """The rows of each file, if `shuffle(chunks=)` is to go by files, as it does when they are
    compressed or remote. By default it cuts a table into chunks of equal length."""

    def __len__(self) -> int:
        raise NotImplementedError

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        """Return some rows as a block.

        Args:
            indices: The numbers of the rows, in the order wanted. They may repeat.
            columns: The names of the columns to give.
        """
        raise NotImplementedError

    def count_up_to(self, stop: int) -> int:
        """Return `min(stop, len(self))`, for tables that can tell without finding all their rows.

        Args:
            stop: How many rows the caller needs to know of.
        """
        return min(stop, len(self))

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        """Return how many rows to ask for at once. By default they take about 2 MiB.

        Args:
            columns: The names of the columns that will be asked for.
        """
        return rows_per_chunk(estimated_row_bytes(self.schema, columns), len(columns))

    def is_quick_in_order(self, columns: Sequence[str]) -> bool:
        """Return whether neighbouring rows take less time to gather than to pass between threads.

        Args:
            columns: The names of the columns that will be asked for.
        """
        return False

    def fingerprint(self) -> Any:
        rows = sampled_rows(len(self))
        sample = self.gather(rows, list(self.schema)) if len(rows) else {}
        return [len(self), digest_of_rows(sample)]


class Stream(Source):
    """Rows that can only be read from the start. A subclass gives `schema` and `blocks`."""

    seed: int | None = None
    """Set by a stream whose order changes with the epoch. Each pass then reads `shuffled(key)`."""

    def shuffled(self, key: int) -> "Stream":
        """Return the stream in the order of one pass.

        Args:
            key: A number that stands for the seed and the epoch.
        """
        raise NotImplementedError

    def blocks(self, columns: Sequence[str]) -> Iterable[Block]:
        """Yield the same rows in the same order, each time it is called.

        Args:
            columns: The names of the columns to give.
        """
        raise NotImplementedError

    def fingerprint(self) -> Any:
        blocks = (block for block in self.blocks(list(self.schema)) if row_count(block))
        return digest_of_rows(slice_rows(next(blocks, {}), 0, 1))


def estimated_row_bytes(schema: Schema, columns: Sequence[str]) -> int:
    return sum(
        schema[name].dtype.itemsize
        * math.prod(size or _USUAL_DIMENSION for size in schema[name].shape)
        for name in columns
    )


def rows_per_chunk(row_bytes: int, columns: int = 1) -> int:
    """Each column of a chunk has a fixed cost, so a very wide table gets larger chunks."""
    size = max(CHUNK_BYTES, _LEAST_COLUMN_BYTES * columns)
    return max(size // max(row_bytes, _SMALLEST_ROW_BYTES), 1)


def sampled_rows(count: int, most: int = 32) -> Indices:
    """Return row numbers that are spread evenly from the first to the last.

    Args:
        count: How many rows there are.
        most: How many to choose at most.
    """
    if not count:
        return np.empty(0, np.int64)
    return np.array(sorted({(count - 1) * i // (most - 1) for i in range(most)}), np.int64)
