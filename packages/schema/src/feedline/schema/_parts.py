"""Gathering rows that lie in several parts: files, chunks, or the inputs of a stage."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from feedline.schema._gather import Gatherer, Locator, gather
from feedline.schema._grouping import counting_sort, extent, ranks_in_groups
from feedline.schema._rowwise import concatenate, row_count, rows_of
from feedline.schema._slicing import split_rows
from feedline.schema._spans import Indices
from feedline.schema.errors import DataError

_Data = TypeVar("_Data")


class Parts(Generic[_Data]):
    """Columns or blocks that are read as one, without being joined.

    All the work for each part is done here, so a call costs the same for any number of them.
    Threads can share it. Results equal those of `gather(concatenate(parts), ...)`.
    """

    def __init__(self, parts: Sequence[_Data]):
        self._parts = list(parts)
        if not self._parts:
            raise ValueError("there must be at least one part")
        lengths = [row_count(part) for part in self._parts]
        self._gatherer = Gatherer(self._parts, _gather_part_by_part)
        self._locator = Locator(lengths)

    def take(self, which: Indices, indices: Indices) -> _Data:
        """A copy in which row `i` is row `indices[i]` of part `which[i]`."""
        return self._gatherer.take(which, indices)

    def take_joined(self, indices: Indices) -> _Data:
        """A copy of the rows `indices`, which count through the parts laid end to end."""
        return self._gatherer.take_joined(self._locator, indices)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, (self._parts,)


def _gather_part_by_part(parts: list[Any], which: Indices, indices: Indices, as_list: bool) -> Any:
    def read(part: int, own_indices: Indices) -> Any:
        rows = gather(parts[part], own_indices)
        return rows_of(rows) if as_list else rows

    return read_parts(which, indices, read)


def group_rows(which: Indices, count: int) -> tuple[Indices, Indices]:
    """A stable sort of the rows by `which`, whose numbers are below `count`.

    Returns `order` and `offsets`: `order[offsets[k]:offsets[k + 1]]` are the rows of group `k`.
    """
    return counting_sort(which, 0, count)


def interleave(parts: Sequence[_Data], which: Indices) -> _Data:
    """A copy in which row `i` is the next unused row of `parts[which[i]]`."""
    gatherer = Gatherer(list(parts), _gather_part_by_part)
    return gatherer.take(which, ranks_in_groups(which, len(parts)))


def read_parts(which: Indices, indices: Indices, read: Callable[[int, Indices], _Data]) -> _Data:
    """A column or block in which row `i` is row `indices[i]` of part `which[i]`.

    `read(part, own_indices)` is called once for each part that is used, in rising order. If there
    are no rows, it is called for part 0 with no indices.
    """
    which, indices = np.ascontiguousarray(which, np.int64), np.ascontiguousarray(indices, np.int64)
    if len(which) != len(indices):
        raise ValueError("which and indices must be equally long")
    lowest, highest, is_sorted = extent(which)
    if lowest < 0:
        raise IndexError(f"there is no part {lowest}")
    if lowest == highest:
        return _read_exactly(read, lowest, indices)
    if highest - lowest <= 4 * len(which):
        numbers = np.arange(lowest, highest + 1)
    else:  # A counter for each part would cost more than sorting the rows.
        numbers, which = np.unique(which, return_inverse=True)
        lowest = 0
    places = np.empty(len(which), np.int64)
    order, offsets = counting_sort(which, lowest, len(numbers), places)
    used = np.flatnonzero(offsets[1:] != offsets[:-1])
    bounds = np.append(offsets[used], len(which))
    groups = zip(numbers[used].tolist(), split_rows(indices[order], bounds), strict=True)
    parts = [_read_exactly(read, part, own_indices) for part, own_indices in groups]
    if is_sorted:
        return concatenate(parts)
    return Gatherer(parts, _gather_part_by_part).take_joined(Locator(np.diff(bounds)), places)


def _read_exactly(read: Callable[[int, Indices], _Data], part: int, indices: Indices) -> _Data:
    rows = read(part, indices)
    has_columns = not isinstance(rows, dict) or bool(rows)
    if has_columns and row_count(rows) != len(indices):
        raise DataError(f"part {part} gave {row_count(rows)} rows in place of {len(indices)}")
    return rows
