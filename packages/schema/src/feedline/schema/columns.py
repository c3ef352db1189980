"""What can be done to any column: count, slice, gather, concatenate and collate.

A column is an ndarray, a `Ragged`, a `SparseRows` or a dict of columns. Between the stages of a
pipeline it may also be a list of rows that have not been collated yet.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.schema._csr import SparseRow, SparseRows
from feedline.schema._kernels import flatten_text, gather_arrays, gather_text, join_arrays
from feedline.schema._ragged import Ragged
from feedline.schema.casting import as_array, cast, common_dtype
from feedline.schema.errors import DataError, excerpt, listing

__all__ = [
    "Block",
    "Column",
    "Indices",
    "as_column",
    "collate",
    "concatenate",
    "flatten_text",
    "gather",
    "gather_text",
    "row_count",
    "rows_of",
    "slice_rows",
]

Column: TypeAlias = Any
Block: TypeAlias = dict[str, Column]
Indices: TypeAlias = NDArray[np.int64]


def row_count(column: Column) -> int:
    """The rows in a column or block. Raises if a block's columns differ in length."""
    if not isinstance(column, dict):
        return len(column)
    counts = {name: row_count(part) for name, part in column.items()}
    if len(set(counts.values())) > 1:
        examples = {count: name for name, count in counts.items()}
        sizes = ", ".join(f"{name!r} has {count}" for count, name in examples.items())
        raise DataError(f"columns must have equally many rows, but {sizes}")
    return next(iter(counts.values()), 0)


def slice_rows(column: Column, start: int, stop: int) -> Column:
    """A view of consecutive rows."""
    if isinstance(column, dict):
        return {name: slice_rows(part, start, stop) for name, part in column.items()}
    return column[start:stop]


def rows_of(column: Column) -> list[Any]:
    """Each row as its own value."""
    if isinstance(column, dict):
        rows = zip(*map(rows_of, column.values()), strict=True)
        return [dict(zip(column, row, strict=True)) for row in rows]
    return list(column)


def gather(column: Column, indices: Indices) -> Column:
    """A copy of the rows `indices` of a column or block."""
    indices = np.ascontiguousarray(indices, np.int64)
    if isinstance(column, dict):
        arrays = {name: part for name, part in column.items() if isinstance(part, np.ndarray)}
        taken = dict(zip(arrays, gather_arrays(list(arrays.values()), indices), strict=True))
        return {n: taken[n] if n in taken else gather(part, indices) for n, part in column.items()}
    if isinstance(column, np.ndarray):
        return gather_arrays([column], indices)[0]
    if isinstance(column, list):
        return [column[i] for i in indices.tolist()]
    return column.take(indices)


def concatenate(parts: Sequence[Column]) -> Column:
    """The rows of all parts in turn. Parts of unlike dtype or shape give a list of rows.

    So joining never changes a row, and no result depends on where blocks happened to be cut.
    """
    first = parts[0]
    if len(parts) == 1:
        return first
    if any(_layout(part) != _layout(first) for part in parts[1:]) or isinstance(first, list):
        return list(chain.from_iterable(map(rows_of, parts)))
    if isinstance(first, dict):
        return {name: concatenate([part[name] for part in parts]) for name in first}
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, SparseRows):
        data, indices = zip(*(part.to_ragged() for part in parts), strict=True)
        return SparseRows.from_ragged(concatenate(data), concatenate(indices), first.size)
    return Ragged.from_lengths(
        concatenate([part.values for part in parts]),
        np.concatenate([np.diff(part.offsets) for part in parts]),
        None if first.shapes is None else np.concatenate([part.shapes for part in parts]),
    )


def _layout(column: Column) -> object:
    if isinstance(column, dict):
        return column.keys()
    if isinstance(column, list):
        return list
    inner = _layout(column.values) if isinstance(column, Ragged) else None
    return type(column), column.dtype, column.shape[1:], inner


def as_column(values: Any) -> Column:
    """A column from an array, a list of rows, a SciPy matrix, or a dict of those."""
    if isinstance(values, Ragged | SparseRows):
        return values
    if isinstance(values, Mapping):
        return {name: as_column(part) for name, part in values.items()}
    if hasattr(values, "tocsr"):
        return SparseRows.from_scipy(values)
    if isinstance(values, list | tuple):
        return collate(list(values))
    array = as_array(values)
    if not array.ndim:
        raise DataError(f"{excerpt(values)} is one value, not a column of rows")
    return array


def collate(
    rows: list[Any], shape: tuple[int | None, ...] | None = None, dtype: np.dtype[Any] | None = None
) -> Column:
    """One column from a list of rows: an array where their shapes agree, else a `Ragged`.

    A declared `shape` with a `None` in it gives a `Ragged` always.
    """
    if not rows:
        sizes = shape or ()
        flat = None in sizes[1:]
        if None not in sizes:
            return np.empty((0, *(size or 0 for size in sizes)), dtype)
        values = np.empty(0 if flat else (0, *(size or 0 for size in sizes[1:])), dtype)
        return Ragged(values, [0], np.empty((0, len(sizes))) if flat else None)
    first = rows[0]
    if isinstance(first, Mapping):
        for row in rows:
            if not isinstance(row, Mapping) or row.keys() != first.keys():
                raise DataError(f"one row has the keys {listing(first)}, another is {excerpt(row)}")
        return {name: collate([row[name] for row in rows]) for name in first}
    if isinstance(first, SparseRow):
        data = collate_ragged([row.data for row in rows])
        return SparseRows.from_ragged(data, collate_ragged([r.indices for r in rows]), first.size)
    if not any(issubclass(kind, _CONTAINERS) for kind in set(map(type, rows))):
        return _collate_scalars(rows)
    if None not in (shape or ())[1:] and (joined := join_arrays(rows)):
        values, offsets = joined
        if None in (shape or ()) or (np.diff(offsets) != len(first)).any():
            return Ragged(values, offsets)
        return values.reshape(len(rows), *first.shape)
    items = [_as_row(row) for row in rows]
    if shape is not None and None in shape:
        return collate_ragged(items, flat=None in shape[1:])
    if all(isinstance(item, np.ndarray) and item.shape == items[0].shape for item in items):
        return np.stack(_promoted(items))
    return collate_ragged(items)


_CONTAINERS = (np.ndarray, list, tuple, Ragged, SparseRows)


def _as_row(row: Any) -> Any:
    if isinstance(row, Ragged | SparseRows):
        return row
    return as_column(row) if isinstance(row, list | tuple) else as_array(row)


def _collate_scalars(rows: list[Any]) -> NDArray[Any]:
    if all(isinstance(row, int | float | complex | str | np.generic) for row in rows):
        return as_array(rows)
    return np.fromiter(rows, object, len(rows))


def _promoted(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    # An empty Python list arrives as float64, which must not decide the dtype of the others.
    dtype = common_dtype(a.dtype for a in ([a for a in arrays if a.size] or arrays[:1]))
    return [cast(array, dtype, rounding=False) for array in arrays]


def collate_ragged(rows: list[Any], flat: bool = False) -> Ragged:
    """A `Ragged` of rows that each have at least one dimension."""
    items = [_as_row(row) for row in rows]
    if not all(isinstance(item, np.ndarray) for item in items):
        values = concatenate(items)
        values = collate(values, (None,)) if isinstance(values, list) else values
        return Ragged.from_lengths(values, [len(item) for item in items])
    if not items:
        return Ragged(np.empty(0), [0])
    model = max(items, key=lambda item: item.ndim)
    items = [item.reshape(0, *model.shape[1:]) if item.shape == (0,) else item for item in items]
    for item in items:
        if item.ndim != model.ndim or not item.ndim:
            raise DataError(f"rows of shapes {model.shape} and {item.shape} cannot share a column")
    items = _promoted(items)
    if flat or any(item.shape[1:] != model.shape[1:] for item in items):
        values = np.concatenate([item.reshape(-1) for item in items])
        return Ragged.from_lengths(values, [i.size for i in items], [i.shape for i in items])
    return Ragged.from_lengths(np.concatenate(items), [len(item) for item in items])
