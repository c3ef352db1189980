"""Turning rows of different shapes into one array."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.schema._padding import item_masks as item_masks
from feedline.schema._padding import pad_numbers
from feedline.schema._spans import SpanColumn
from feedline.schema._text import materialize
from feedline.schema.casting import as_array, cast
from feedline.schema.errors import DataError

_FILLER_VALUES = 512

Side = Literal["left", "right"]


class Sides(NamedTuple):
    """Where rows are padded, and where those that are too large are cut, if they may be."""

    padding: Side = "right"
    truncation: Side | None = None


RIGHT = Sides()


def pad(
    column: SpanColumn | NDArray[Any], value: Any = None, shape: Iterable[int | None] | None = None
) -> NDArray[Any]:
    """The rows of an array or `Ragged`, padded with `value` to `shape`, or to the largest row.

    The value is zero or empty by default. A row larger than `shape` raises: nothing is cut.
    """
    return pad_batches([column], value, shape)[0]


def pad_batches(
    batches: Sequence[SpanColumn | NDArray[Any]],
    value: Any = None,
    shape: Iterable[int | None] | None = None,
    sides: Sides = RIGHT,
) -> list[NDArray[Any]]:
    """As `pad` for each batch. Numbers that vary in one dimension are done without the GIL."""
    asked = None if shape is None else list(shape)
    padded: list[NDArray[Any] | None] = [None] * len(batches)
    if value is None or not np.ndim(value):
        sizes = None if asked is None else [-1 if size is None else size for size in asked]
        filler, pads_left = partial(_filler, value), sides.padding == "left"
        padded = pad_numbers(list(batches), sizes, filler, pads_left, sides.truncation)
    return [
        _pad_any(materialize(batch), value, asked, sides) if done is None else done
        for batch, done in zip(batches, padded, strict=True)
    ]


def _filler(value: Any, dtype: np.dtype[Any]) -> bytes:
    one = b"" if value is None else cast(as_array(value), dtype).tobytes()
    return one * _FILLER_VALUES if any(one) else b""


def _pad_any(column: Any, value: Any, shape: list[int | None] | None, sides: Sides) -> NDArray[Any]:
    needed = _largest_row(column)
    asked = [None] * len(needed) if shape is None else list(shape)
    if len(asked) != len(needed):
        raise DataError(f"rows have {len(needed)} dimensions and cannot be padded to {asked}")
    sizes = [n if a is None or a == -1 else a for a, n in zip(asked, needed, strict=True)]
    is_cut = any(size < need for size, need in zip(sizes, needed, strict=True))
    if is_cut and not sides.truncation:
        raise DataError(f"rows as large as {needed} do not fit the padded shape {tuple(asked)}")
    padded = np.zeros((len(column), *sizes), column.dtype)
    if value is not None:
        padded[...] = cast(as_array(value), column.dtype)
    elif column.dtype.kind == "O":
        padded[...] = b""
    if is_cut or sides.padding == "left":
        for place, row in zip(padded, column, strict=True):
            _place(place, row, sides)
    else:
        _fill(padded, column)
    return padded


def _largest_row(column: Any) -> tuple[int, ...]:
    if isinstance(column, np.ndarray):
        return tuple(column.shape[1:])
    if column.shapes is not None:
        return tuple(column.shapes.max(axis=0, initial=0).tolist())
    return (int(column.lengths.max(initial=0)), *_largest_row(column.values))


def _fill(target: NDArray[Any], column: Any) -> None:
    if isinstance(column, np.ndarray):
        target[tuple(map(slice, column.shape))] = column
    elif column.shapes is None and isinstance(column.values, np.ndarray):
        used = np.arange(target.shape[1]) < column.lengths[:, None]
        target[: len(column)][(used, *map(slice, column.values.shape[1:]))] = column.values
    else:
        for place, row in zip(target, column, strict=False):
            _fill(place, row)


def _place(target: NDArray[Any], row: Any, sides: Sides) -> None:
    """Copy as much of one row as fits. The sides hold for each of its dimensions."""
    is_array = isinstance(row, np.ndarray)
    kept, places = [], []
    for size, room in zip(row.shape if is_array else [len(row)], target.shape, strict=False):
        used = min(size, room)
        kept.append(slice(size - used, size) if sides.truncation == "left" else slice(used))
        places.append(slice(room - used, room) if sides.padding == "left" else slice(used))
    if is_array:
        target[tuple(places)] = row[tuple(kept)]
    else:
        for place, item in zip(target[places[0]], row[kept[0]], strict=True):
            _place(place, item, sides)
