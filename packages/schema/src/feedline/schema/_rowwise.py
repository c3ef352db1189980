"""Counting, slicing and joining the rows of any column."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np

from feedline.schema._spans import SpanColumn, unify
from feedline.schema.errors import DataError

_Data = TypeVar("_Data")


def row_count(column: Any) -> int:
    """The rows in a column or block. Raises if a block's columns differ in length."""
    if not isinstance(column, dict):
        return len(column)
    counts = {name: row_count(part) for name, part in column.items()}
    if len(set(counts.values())) > 1:
        examples = {count: name for name, count in counts.items()}
        sizes = ", ".join(f"{name!r} has {count}" for count, name in examples.items())
        raise DataError(f"columns must have equally many rows, but {sizes}")
    return next(iter(counts.values()), 0)


def slice_rows(column: _Data, start: int, stop: int) -> _Data:
    """A view of consecutive rows."""
    if isinstance(column, dict):
        return cast(_Data, {name: slice_rows(part, start, stop) for name, part in column.items()})
    return cast(_Data, cast(Any, column)[start:stop])


def rows_of(column: Any) -> list[Any]:
    """Each row as its own value."""
    if isinstance(column, dict):
        rows = zip(*map(rows_of, column.values()), strict=True)
        return [dict(zip(column, row, strict=True)) for row in rows]
    return list(column)


def concatenate(parts: Sequence[_Data]) -> _Data:
    """The rows of all parts in turn. Parts of unlike dtype or shape give a list of rows.

    So joining never changes a row, and no result depends on where blocks happened to be cut.
    Text gives a `TextColumn` if any part is one.
    """
    return parts[0] if len(parts) == 1 else cast(_Data, _concatenate(list(parts)))


def _concatenate(parts: list[Any]) -> Any:
    alike = unify(parts)
    first = None if alike is None else alike[0]
    if isinstance(first, dict):
        return {name: concatenate([part[name] for part in parts]) for name in first}
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if alike is not None and isinstance(first, SpanColumn):
        return _concatenate_spans(alike)
    return list(chain.from_iterable(map(rows_of, parts)))


def _concatenate_spans(parts: list[SpanColumn]) -> SpanColumn:
    offsets = np.zeros(sum(len(part) for part in parts) + 1, np.int64)
    used_items = []
    shapes: list[Any] = []
    row = 0
    for part in parts:
        ends, items, own_shapes = part._buffers()
        start, stop = int(ends[0]), int(ends[-1])
        if not 0 <= start <= stop <= min(map(len, items)):
            raise ValueError("the offsets of a part are out of order")
        np.add(ends[1:], offsets[row] - start, out=offsets[row + 1 : row + len(ends)])
        row += len(part)
        used_items.append([flat[start:stop] for flat in items])
        shapes.append(own_shapes)
    joined = tuple(concatenate(flats) for flats in zip(*used_items, strict=True))
    joined_shapes = None if shapes[0] is None else concatenate(shapes)
    return parts[0]._with_buffers(offsets, joined, joined_shapes)
