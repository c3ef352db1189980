"""What `Ragged`, `SparseRows` and `TextColumn` share, so that each kernel is written once."""

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.int64]
Buffers: TypeAlias = tuple[Indices, tuple[Any, ...], Indices | None]
"""The offsets, the flat columns that they cut into rows, and the shape of each row, if kept."""


class SpanColumn:
    """A column whose row `i` is the items `offsets[i]:offsets[i + 1]` of some flat columns."""

    __slots__ = ()

    def __len__(self) -> int:
        raise NotImplementedError

    def _buffers(self) -> Buffers:
        raise NotImplementedError

    def _with_buffers(
        self, offsets: Indices, items: tuple[Any, ...], shapes: Indices | None
    ) -> Self:
        """A column of this kind that holds other buffers, which are not checked."""
        raise NotImplementedError

    def _layout(self) -> object:
        raise NotImplementedError

    @classmethod
    def _unified(cls, parts: list[Any]) -> list[Any]:
        """Parts of one layout, converted where needed so that their buffers can be joined."""
        return parts


class SpanRow:
    """One row of a `SpanColumn`, for kinds whose rows are not arrays."""

    __slots__ = ()

    @classmethod
    def _collate(cls, rows: list[Any]) -> SpanColumn:
        raise NotImplementedError


def layout(column: Any) -> object:
    """A value that is equal for two columns if their rows fit into one column unchanged."""
    if isinstance(column, np.ndarray):
        return np.ndarray, column.dtype, column.shape[1:]
    if isinstance(column, SpanColumn):
        return column._layout()
    return column.keys() if isinstance(column, dict) else type(column)


def unify(parts: list[Any]) -> list[Any] | None:
    """The parts as columns of one type, or `None` if their layouts differ."""
    first = layout(parts[0])
    if any(layout(part) != first for part in parts[1:]):
        return None
    for part in parts:
        if isinstance(part, SpanColumn):
            return part._unified(parts)
    return parts
