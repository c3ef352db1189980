"""Joining the parts of a column while they are still being made."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._rowwise import concatenate
from feedline.schema._spans import SpanColumn, layout
from feedline.schema._strings import pack_into
from feedline.schema._text import TextColumn
from feedline.schema.casting import TEXT

_SPARE = 1.5  # Later rows may be longer, and pages that are never written cost nothing.
_GROWTH = 1.25
_FEW_PARTS = 32  # Of an unknown number, so many are joined more quickly than a buffer grows.
_MAPPED_BYTES = 1 << 22  # From this size on, NumPy asks for huge pages.
_NO_ROOM = MemoryError, OSError, OverflowError, ValueError


class Collector:
    """Joins parts as `concatenate` does, without holding them all beside the result.

    Each part is copied into memory that was reserved for the whole, or that grows if the parts are
    many and their count is unknown. From the first part that does not fit there, the parts are kept
    and joined at the end. A `TextColumn` may come out as an array.

    Args:
        first: The first part of a column.
        count: About how many times as large as that part the whole will be, or 1 if unknown.
    """

    def __init__(self, first: Any, count: float):
        self._parts, self._count = [first], count
        self._copies: _Numbers | _Strings | None = None

    def add(self, part: Any) -> None:
        """Take the next part.

        Args:
            part: Rows of the column.
        """
        if self._copies is None and len(self._parts) == (1 if self._count > 1 else _FEW_PARTS):
            self._begin_copying(self._count)
        self._add(part)

    def _add(self, part: Any) -> None:
        if self._parts or self._copies is None or not self._copies.add(part):
            self._parts.append(part)

    def _begin_copying(self, count: float) -> None:
        first, *others = self._parts
        kind = _Strings if type(first) is TextColumn and count > 1 else _Numbers
        try:
            copies = kind(first, count)
        except _NO_ROOM:
            return
        if copies.add(first):
            self._copies, self._parts = copies, []
            for part in others:
                self._add(part)

    def finish(self) -> Any:
        """Return the whole column. The parts are let go, so that the next column has their room."""
        is_text = all(type(part) is TextColumn for part in self._parts)
        if self._copies is None and is_text and len(self._parts) > 1:
            self._begin_copying(sum(map(len, self._parts)) / max(len(self._parts[0]), 1))
        parts, self._parts = self._parts, []
        copies, self._copies = self._copies, None
        return concatenate([copies.whole(), *parts] if copies else parts)


class _Strings:
    """Text goes straight into its final array, while other threads make the next parts."""

    def __init__(self, first: TextColumn, count: float):
        self._array, self._size = np.empty(int(len(first) * (count + 1)), TEXT), 0

    def add(self, part: Any) -> bool:
        if type(part) is not TextColumn or self._size + len(part) > len(self._array):
            return False
        pack_into(part.data, part.offsets, self._array[self._size : self._size + len(part)])
        self._size += len(part)
        return True

    def whole(self) -> NDArray[Any]:
        return self._array[: self._size]


class _Numbers:
    """A buffer for each array of numbers that a column consists of."""

    def __init__(self, first: Any, count: float):
        self._first = first
        self._buffers = [_reserved(flat, count) for flat in _flat_arrays(first)]
        self._sizes = [0] * len(self._buffers)

    def add(self, part: Any) -> bool:
        flats = _flat_arrays(part)
        if not flats or layout(part) != layout(self._first):
            return False
        if list(map(_row_type, flats)) != list(map(_row_type, self._buffers)):
            return False
        try:
            for buffer, size, flat in zip(self._buffers, self._sizes, flats, strict=True):
                if (needed := size + len(flat)) > len(buffer):
                    # The C library can move pages without copying. A mapped buffer refuses.
                    buffer.resize((int(needed * _GROWTH), *buffer.shape[1:]), refcheck=False)
        except _NO_ROOM:
            return False
        for number, flat in enumerate(flats):
            size = self._sizes[number]
            self._buffers[number][size : size + len(flat)] = flat
            self._sizes[number] += len(flat)
        return True

    def whole(self) -> Any:
        first, *items = (flat[:size] for flat, size in zip(self._buffers, self._sizes, strict=True))
        if not isinstance(self._first, SpanColumn):
            return first
        offsets = np.zeros(len(first) + 1, np.int64)
        np.cumsum(first, out=offsets[1:])
        return self._first._with_buffers(offsets, tuple(items), None)


def _row_type(array: NDArray[Any]) -> object:
    return array.dtype, array.shape[1:]


def _reserved(model: NDArray[Any], count: float) -> NDArray[Any]:
    """Return room for `count` arrays like this one. It has no rows if the count is unknown.

    NumPy would ask for huge pages, which take several times as long to fill in virtual machines
    that hand free memory back to their host.
    """
    shape = int(len(model) * count * _SPARE) if count > 1 else 0, *model.shape[1:]
    if (size := math.prod(shape) * model.itemsize) < _MAPPED_BYTES:
        return np.empty(shape, model.dtype)
    return np.ndarray(shape, model.dtype, mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))


def _flat_arrays(column: Any) -> list[NDArray[Any]]:
    """Return a column's arrays of numbers, with any lengths first, or none if it has others."""
    flats = [column]
    if isinstance(column, SpanColumn):
        offsets, items, shapes = column._buffers()
        if shapes is not None:
            return []
        flats = [np.diff(offsets), *(flat[offsets[0] : offsets[-1]] for flat in items)]
    return flats if all(map(_holds_numbers, flats)) else []


def _holds_numbers(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype.kind in "biufcmM" and array.dtype.isnative
