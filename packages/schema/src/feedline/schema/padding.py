"""Turning rows of different shapes into one array."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._padding import pad_numbers
from feedline.schema._spans import SpanColumn
from feedline.schema._text import materialize
from feedline.schema.casting import as_array, cast
from feedline.schema.errors import DataError

_FILLER_VALUES = 512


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
) -> list[NDArray[Any]]:
    """As `pad` for each batch. Numbers that vary in one dimension are done without the GIL."""
    asked = None if shape is None else list(shape)
    padded: list[NDArray[Any] | None] = [None] * len(batches)
    if value is None or not np.ndim(value):
        sizes = None if asked is None else [-1 if size is None else size for size in asked]
        padded = pad_numbers(list(batches), sizes, partial(_filler, value))
    return [
        _pad_any(materialize(batch), value, asked) if done is None else done
        for batch, done in zip(batches, padded, strict=True)
    ]


def _filler(value: Any, dtype: np.dtype[Any]) -> bytes:
    one = b"" if value is None else cast(as_array(value), dtype).tobytes()
    return one * _FILLER_VALUES if any(one) else b""


def _pad_any(column: Any, value: Any, shape: list[int | None] | None) -> NDArray[Any]:
    needed = _largest_row(column)
    asked = [None] * len(needed) if shape is None else list(shape)
    if len(asked) != len(needed):
        raise DataError(f"rows have {len(needed)} dimensions and cannot be padded to {asked}")
    sizes = [n if a is None or a == -1 else a for a, n in zip(asked, needed, strict=True)]
    if any(size < need for size, need in zip(sizes, needed, strict=True)):
        raise DataError(f"rows as large as {needed} do not fit the padded shape {tuple(asked)}")
    padded = np.zeros((len(column), *sizes), column.dtype)
    if value is not None:
        padded[...] = cast(as_array(value), column.dtype)
    elif column.dtype.kind == "O":
        padded[...] = b""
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
