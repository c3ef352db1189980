"""What travels between stages: consecutive elements of a pass, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, overload

import numpy as np

from feedline.core._internal.plan.form import DICT, Form
from feedline.schema import Block, Column, DataError, Ragged, SparseRows
from feedline.schema.casting import as_array
from feedline.schema.columns import Indices, collate, concatenate, gather, materialize, slice_rows
from feedline.schema.errors import listing

_OBJECT_BYTES, _SAMPLED_OBJECTS = 48, 64


@dataclass(slots=True, eq=False, repr=False)
class Chunk:
    """Consecutive elements of a pass. After `batch`, each item of a column is a batch."""

    block: Block
    rows: Indices
    """Each element's row number in its source, for error messages."""
    form: Form = DICT
    error: Exception | None = None
    """What stopped the next element from being made. The ones here are still delivered."""

    @classmethod
    def empty(cls, error: Exception | None = None) -> "Chunk":
        return cls({}, np.empty(0, np.int64), error=error)

    def __len__(self) -> int:
        return len(self.rows)

    def with_block(self, block: Block) -> "Chunk":
        return Chunk(block, self.rows, self.form, self.error)

    def with_error(self, error: Exception | None) -> "Chunk":
        return Chunk(self.block, self.rows, self.form, error)

    def slice(self, start: int, stop: int) -> "Chunk":
        return Chunk(slice_rows(self.block, start, stop), self.rows[start:stop], self.form)

    def gather(self, indices: Indices) -> "Chunk":
        return Chunk(gather(self.block, indices), self.rows[indices], self.form)

    def whole(self) -> "Chunk":
        """Return this chunk, or raise its error, for callers that have no use for a part."""
        if self.error:
            raise self.error
        return self


def as_run(positions: Indices) -> slice | None:
    """Return the slice that stands for these positions, if each follows the one before."""
    if not len(positions):
        return None
    first, last = int(positions[0]), int(positions[-1])
    if last - first != len(positions) - 1:
        return None
    is_run = len(positions) <= 2 or (positions[1:] > positions[:-1]).all()
    return slice(first, last + 1) if is_run else None


def distinct(positions: Indices) -> Indices:
    """As `np.unique`, whose first call spends several milliseconds on importing `numpy.ma`."""
    rising = np.sort(positions)
    return np.append(rising[:1], rising[1:][rising[1:] != rising[:-1]])


def join(chunks: Sequence[Chunk]) -> Chunk:
    """Return the chunks end to end, as far as the first error."""
    failed = next((i for i, chunk in enumerate(chunks) if chunk.error), len(chunks) - 1)
    parts = [chunk for chunk in chunks[: failed + 1] if len(chunk)] or [chunks[0]]
    first, error = parts[0], chunks[failed].error
    if len(parts) == 1:
        return first.with_error(error)
    require_same_names(parts)
    block = concatenate([part.block for part in parts])
    return Chunk(block, np.concatenate([part.rows for part in parts]), first.form, error)


def require_same_names(chunks: Sequence[Chunk]) -> None:
    first = chunks[0]
    for other in chunks:
        if other.block.keys() != first.block.keys():
            raise DataError(
                f"row {first.rows[0]} has the columns {listing(first.block)}, "
                f"but row {other.rows[0]} has {listing(other.block)}"
            )


@overload
def collated(column: Block, name: str = "") -> Block: ...
@overload
def collated(column: Column, name: str = "") -> Column: ...
def collated(column: Column, name: str = "") -> Column:
    """Return a column or a block as users get it: with arrays for lists of rows and for text.

    Args:
        column: A column, or a dict of columns.
        name: What an error calls the column.
    """
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, dict):
        return {key: collated(part, key) for key, part in column.items()}
    if not isinstance(column, list):
        return materialize(column)
    if column and _is_image(column[0]):
        column = [as_array(row) if _is_image(row) else row for row in column]
    try:
        whole: Column = collate(column)
    except DataError as error:
        raise DataError(f"column {name!r}: {error}") from error
    return whole


def _is_image(value: object) -> bool:
    """Pillow's images pass from one `map` to the next as they are, and become arrays only here."""
    return hasattr(type(value), "__array_interface__") and not isinstance(
        value, np.ndarray | np.generic
    )


def size_in_bytes(value: Any) -> int:
    """Return roughly the memory that a value holds.

    Args:
        value: A block, a column or a row.
    """
    if isinstance(value, dict):
        return sum(map(size_in_bytes, value.values()))
    if isinstance(value, list | tuple):
        return _size_of_items(value)
    if isinstance(value, Ragged):
        return size_in_bytes(value.values)
    if isinstance(value, SparseRows):
        return value.data.nbytes + value.indices.nbytes
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        sample = value.reshape(-1)[:: value.size // _SAMPLED_OBJECTS + 1].tolist()
        return size_in_bytes(sample) * value.size // max(len(sample), 1)
    if isinstance(value, str | bytes):
        return _OBJECT_BYTES + len(value)
    return int(getattr(value, "nbytes", _OBJECT_BYTES))


def _size_of_items(items: Sequence[Any]) -> int:
    """The usual results of user code are measured without a Python call for each."""
    kinds = set(map(type, items))
    if kinds <= {str, bytes}:
        return _OBJECT_BYTES * len(items) + sum(map(len, items))
    if kinds == {np.ndarray} and not any(map(attrgetter("dtype.hasobject"), items)):
        return sum(map(attrgetter("nbytes"), items))
    return sum(map(size_in_bytes, items))
