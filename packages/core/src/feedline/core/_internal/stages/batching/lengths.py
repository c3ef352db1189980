"""Measuring the rows of a column of sequences."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.form import pick
from feedline.schema import DataError, Ragged, TextColumn
from feedline.schema.columns import Indices


def edges_of(sizes: NDArray[Any]) -> Indices:
    """Return where each of some things starts when they lie end to end, and where the last ends."""
    edges = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=edges[1:])
    return edges


def lengths_in(chunk: Chunk, name: str, axis: int, stage: str) -> Indices:
    """Return the size of each row of a column along `axis`."""
    column: Any = pick(chunk.block, [name], stage)[name]
    if not axis and not isinstance(column, Ragged | dict):
        if isinstance(column, np.ndarray) and column.ndim > 1:
            return np.full(len(column), column.shape[1])
        try:
            return np.fromiter(map(len, column), np.int64)
        except TypeError:
            pass
    column = column if isinstance(column, Ragged | TextColumn) else collated(column, name)
    if isinstance(column, dict) or len(column.shape) == 1:
        found = "dicts" if isinstance(column, dict) else f"single values of {column.dtype}"
        raise DataError(f"{stage}: column {name!r} holds {found}; name a column of sequences")
    require_axis(column.shape[1:], axis, name, stage)
    return sizes_along(column, axis % (len(column.shape) - 1))


def require_axis(shape: tuple[int | None, ...], axis: int, name: str, stage: str) -> None:
    if not -len(shape) <= axis < len(shape):
        raise DataError(
            f"{stage}: the rows of column {name!r} have the shape {shape}, which has no axis {axis}"
        )


def sizes_along(column: Any, axis: int) -> Indices:
    """Return each row's size along an axis that it has. Of lists of lists, the longest counts."""
    if column.shape[1 + axis] is not None:
        return np.full(len(column), column.shape[1 + axis])
    if column.shapes is not None:
        return np.ascontiguousarray(column.shapes[:, axis])
    sizes: Indices = column.lengths
    if axis:
        owners, sizes = np.repeat(np.arange(len(sizes)), sizes), np.zeros_like(sizes)
        np.maximum.at(sizes, owners, sizes_along(column.values, axis - 1))
    return sizes
