"""The two kinds of source. `from_source` also takes any object that has their required parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from feedline.core.digest import digest_of_rows
from feedline.core.engine.chunk import Form
from feedline.schema import Block, Schema
from feedline.schema.columns import Indices, row_count, slice_rows
from feedline.schema.gaps import GapRule

_CHUNK_BYTES = 1 << 20


class Stacking(NamedTuple):
    """A request to give `columns` as the one matrix `name`."""

    name: str
    columns: tuple[str, ...]
    dtype: np.dtype[Any]
    rounding: bool
    """Whether the user chose the dtype, and so accepts that integers become the nearest float."""

    def placed(self, columns: Mapping[str, Any], matrix: Any) -> dict[str, Any]:
        """`columns`, with `matrix` standing where the first of its own columns stood."""
        taken = set(self.columns)
        result: dict[str, Any] = {}
        for name, column in columns.items():
            if name in taken:
                result[self.name] = matrix
            elif name != self.name:
                result[name] = column
        return result


@dataclass
class Skipped:
    """The bad rows that the latest pass left out."""

    count: int = 0
    places: list[Exception] = field(default_factory=list)
    """The errors that the first thousand would have raised."""

    def clear(self) -> None:
        self.count, self.places = 0, []

    def __bool__(self) -> bool:
        return self.count > 0


class Source:
    """What tables and streams share. Their blocks must be fresh: consumers keep and change them."""

    schema: Schema
    form = Form()
    skipped: Skipped | None = None

    def fingerprint(self) -> Any:
        """JSON that tells this data from other data, wherever it is stored. Saved in states."""
        raise NotImplementedError

    def identity(self) -> object:
        """A value that changes whenever the rows might. `cache(path)` is rebuilt when it does."""
        return self

    def gap_rules(self) -> Mapping[str, GapRule]:
        """The columns whose gaps are read in a way that their features do not tell."""
        return {}

    def stacked(self, stacking: Stacking) -> "Source | None":
        """A source that writes the matrix itself, in the place of its first column."""
        return None

    def __repr__(self) -> str:
        return type(self).__name__


class Table(Source):
    """Rows that can be read in any order. A subclass gives `schema`, `__len__` and `gather`."""

    threads = 1
    """How many calls of `gather` may run at once. With 1, they run in the consumer's thread."""
    bytes_on_disk = 0
    """The size of the files that `gather` reads from. An exact shuffle warns if it is too much."""

    def __len__(self) -> int:
        raise NotImplementedError

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        raise NotImplementedError

    def count_up_to(self, stop: int) -> int:
        """`min(stop, len(self))`, for tables that can tell without finding all their rows."""
        return min(stop, len(self))

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        features = (self.schema[name] for name in columns)
        row_bytes = sum(f.dtype.itemsize * np.prod([n or 64 for n in f.shape]) for f in features)
        return max(int(_CHUNK_BYTES // max(row_bytes, 32)), 1)

    def fingerprint(self) -> Any:
        rows = sampled_rows(len(self))
        return [
            len(self),
            digest_of_rows(self.gather(rows, list(self.schema)) if len(rows) else {}),
        ]


class Stream(Source):
    """Rows that can only be read from the start. A subclass gives `schema` and `blocks`."""

    seed: int | None = None
    """Set by a stream whose order changes with the epoch. Each pass then reads `shuffled(key)`."""

    def shuffled(self, key: int) -> "Stream":
        raise NotImplementedError

    def blocks(self, columns: Sequence[str]) -> Iterable[Block]:
        """The same rows in the same order, each time it is called."""
        raise NotImplementedError

    def fingerprint(self) -> Any:
        blocks = (block for block in self.blocks(list(self.schema)) if row_count(block))
        return digest_of_rows(slice_rows(next(blocks, {}), 0, 1))


def sampled_rows(count: int, most: int = 32) -> Indices:
    """Rows spread evenly from the first to the last."""
    return np.array(
        sorted({(count - 1) * i // (most - 1) for i in range(most * bool(count))}), np.int64
    )
