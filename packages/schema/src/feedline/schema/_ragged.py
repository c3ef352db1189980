"""A column whose rows differ in length or shape, and the making of a column from its rows."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.schema._gather import gather
from feedline.schema._json_column import holds_json
from feedline.schema._rowwise import concatenate
from feedline.schema._slicing import join_arrays, join_numbers, split_rows
from feedline.schema._spans import Buffers, Indices, SpanColumn, SpanRow, layout
from feedline.schema._strings import text_array
from feedline.schema._text import materialize
from feedline.schema.casting import as_array, cast, common_dtype
from feedline.schema.errors import DataError, excerpt, listing
from feedline.schema.padding import pad


class Ragged(SpanColumn):
    """Rows of different lengths: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    Args:
        values: The items of all rows, end to end: an array, or another column.
        offsets: Where each row starts in `values`, from 0, and where the last one ends.
        shapes: The shape of each row, where more than the first dimension varies. `values` is
            then flat.

    Example:
        >>> from feedline.schema import Ragged
        >>> Ragged([1, 2, 3], [0, 2, 2, 3]).tolist()
        [[1, 2], [], [3]]
    """

    __slots__ = ("offsets", "shapes", "values")

    def __init__(self, values: Any, offsets: ArrayLike, shapes: ArrayLike | None = None):
        is_swapped = isinstance(values, np.ndarray) and not values.dtype.isnative
        needs_conversion = is_swapped or isinstance(values, list | tuple)
        self.values: Any = as_array(values) if needs_conversion else values
        self.offsets: Indices = np.ascontiguousarray(offsets, np.int64)
        self.shapes: Indices | None = None if shapes is None else np.asarray(shapes, np.int64)
        ends = self.offsets
        if ends.ndim != 1 or not len(ends) or ends[0] or ends[-1] != len(values):
            raise ValueError(f"offsets must run from 0 to the {len(values)} values")
        if (ends[1:] < ends[:-1]).any():
            raise ValueError("offsets must not decrease")

    @classmethod
    def unchecked(cls, values: Any, offsets: Indices, shapes: Indices | None = None) -> Self:
        """Make a column of trusted arrays in constant time, with no check and no conversion.

        Args:
            values: The items of all rows, end to end.
            offsets: An int64 array that rises from 0 to `len(values)`.
            shapes: An int64 array with the shape of each row, or `None`.
        """
        column = object.__new__(cls)
        column.values, column.offsets, column.shapes = values, offsets, shapes
        return column

    @classmethod
    def from_lengths(cls, values: Any, lengths: ArrayLike, shapes: ArrayLike | None = None) -> Self:
        """Make a column from the number of items in each row.

        Args:
            values: The items of all rows, end to end.
            lengths: How many of them each row takes.
            shapes: The shape of each row, where more than the first dimension varies.
        """
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), shapes)

    @classmethod
    def from_rows(cls, rows: Iterable[Any]) -> "Ragged":
        """Make a column from its rows.

        Args:
            rows: Arrays or nested lists, each with at least one dimension.
        """
        return collate_ragged(list(rows))

    @property
    def lengths(self) -> Indices:
        """The size of each row's first dimension."""
        return np.diff(self.offsets) if self.shapes is None else self.shapes[:, 0]

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.values.dtype
        return dtype

    @property
    def shape(self) -> tuple[int | None, ...]:
        if self.shapes is None:
            return (len(self), None, *self.values.shape[1:])
        return (len(self), *[None] * self.shapes.shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            return split_rows(self, (start, max(start, stop)))[0]
        if isinstance(key, slice) or np.ndim(key):
            return self.take(np.arange(len(self))[key])
        row = range(len(self))[operator.index(key)]
        items = materialize(self.values[self.offsets[row] : self.offsets[row + 1]])
        return items if self.shapes is None else items.reshape(self.shapes[row])

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _ROWS_AT_A_TIME):
            part = materialize(self[start : start + _ROWS_AT_A_TIME])
            rows = split_rows(part.values, part.offsets)
            yield from rows if part.shapes is None else map(np.reshape, rows, part.shapes)

    def take(self, indices: Indices) -> Self:
        """Return a copy of some rows.

        Args:
            indices: The numbers of the rows, none negative.
        """
        return gather(self, indices)

    def tolist(self) -> list[Any]:
        """Return the rows as nested lists."""
        return [row.tolist() for row in self]

    def to_padded(
        self, value: Any = None, shape: Iterable[int | None] | None = None
    ) -> NDArray[Any]:
        """Return one array in which all rows are padded to the same shape.

        Args:
            value: What to pad with. By default zero, or empty text.
            shape: The shape of a padded row. A size that is `None` or -1, or all of them by
                default, is that of the largest row.

        Raises:
            DataError: If a row is larger than `shape`, or `value` does not fit the dtype.
        """
        return pad(self, value, shape)

    def __repr__(self) -> str:
        return f"Ragged(shape={self.shape}, dtype={self.dtype})"

    def _buffers(self) -> Buffers:
        return self.offsets, (self.values,), self.shapes

    def _with_buffers(
        self, offsets: Indices, items: tuple[Any, ...], shapes: Indices | None
    ) -> Self:
        return self.unchecked(items[0], offsets, shapes)

    def _layout(self) -> object:
        return Ragged, layout(self.values), None if self.shapes is None else self.shapes.shape[1:]


_ROWS_AT_A_TIME = 1024


def collate(
    rows: list[Any], shape: tuple[int | None, ...] | None = None, dtype: np.dtype[Any] | None = None
) -> Any:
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
    if isinstance(first, SpanRow):
        return first._collate(rows)
    if (plain := _plain_scalars(rows)) is not None:
        return plain
    kinds = set(map(type, rows))
    if not any(issubclass(kind, _CONTAINERS) for kind in kinds):
        return _collate_scalars(rows, kinds)
    if None not in (shape or ())[1:] and (joined := join_arrays(rows)):
        values, offsets = joined
        if None in (shape or ()) or (np.diff(offsets) != len(first)).any():
            return Ragged.unchecked(values, offsets)
        return values.reshape(len(rows), *first.shape)
    if any(map(holds_json, rows)):  # A row of nothing but text or numbers must stay JSON too.
        items = [np.fromiter(row, object, len(row)) for row in rows]
        column = Ragged.from_lengths(np.concatenate(items), list(map(len, items)))
        is_even = None not in (shape or ()) and len(set(map(len, items))) == 1
        return column.values.reshape(len(rows), -1) if is_even else column
    items = [_as_row(row) for row in rows]
    if shape is not None and None in shape:
        return collate_ragged(items, flat=None in shape[1:])
    if all(isinstance(item, np.ndarray) and item.shape == items[0].shape for item in items):
        return np.stack(_promoted(items))
    return collate_ragged(items)


_CONTAINERS = (np.ndarray, list, tuple, SpanColumn)


def _as_row(row: Any) -> Any:
    if isinstance(row, SpanColumn):
        return materialize(row)
    return collate(list(row)) if isinstance(row, list | tuple) else as_array(row)


def _plain_scalars(rows: list[Any]) -> NDArray[Any] | None:
    """Rows of one built-in type are checked and converted in a single native pass."""
    if type(rows[0]) is str:
        return text_array(np.fromiter(rows, object, len(rows)))
    return join_numbers(rows)


def _collate_scalars(rows: list[Any], kinds: set[type]) -> NDArray[Any]:
    if all(issubclass(kind, int | float | complex | str | np.generic) for kind in kinds):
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
