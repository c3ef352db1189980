"""Turning rows of different shapes into one array."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._ragged import Ragged
from feedline.schema.casting import as_array, cast
from feedline.schema.errors import DataError


def pad(
    column: Ragged | NDArray[Any], value: Any = None, shape: Iterable[int | None] | None = None
) -> NDArray[Any]:
    """The rows padded with `value` (zero or empty by default) to `shape`, or to the largest.

    A row larger than `shape` raises: nothing is cut.
    """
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
