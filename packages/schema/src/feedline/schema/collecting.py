"""Joining the parts of a column while they are still being made."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._rowwise import concatenate
from feedline.schema._spans import SpanColumn, layout

_SPARE = 1.5  # Later rows may be longer, and pages that are never written cost nothing.
_MAPPED_BYTES = 1 << 22  # From this size on, NumPy asks for huge pages.


class Collector:
    """Gives what `concatenate` gives, without holding all the parts beside the result.

    Each part is copied into memory that was reserved for the whole. From the first one that does
    not fit there, the parts are kept and joined at the end.

    Args:
        first: The first part of a column.
        count: About how many times as large as that part the whole will be.
    """

    def __init__(self, first: Any, count: float):
        self._first, self._rest = first, list[Any]()
        self._buffers: list[NDArray[Any]] = []
        if count > 1:
            with suppress(MemoryError, OSError, OverflowError):
                self._buffers = [_reserved(flat, count * _SPARE) for flat in _flat_arrays(first)]
        self._sizes = [0] * len(self._buffers)
        self.add(first)

    def add(self, part: Any) -> None:
        """Take the next part.

        Args:
            part: Rows of the column.
        """
        if self._rest or not self._buffers or not self._copy(part):
            self._rest.append(part)

    def _copy(self, part: Any) -> bool:
        flats = _flat_arrays(part)
        if layout(part) != layout(self._first) or len(flats) != len(self._buffers):
            return False
        targets = [
            buffer[size : size + len(flat)]
            for buffer, size, flat in zip(self._buffers, self._sizes, flats, strict=True)
        ]
        pairs = list(zip(targets, flats, strict=True))
        if any((target.dtype, target.shape) != (flat.dtype, flat.shape) for target, flat in pairs):
            return False
        for number, (target, flat) in enumerate(pairs):
            target[...] = flat
            self._sizes[number] += len(flat)
        return True

    def finish(self) -> Any:
        """Return the whole column."""
        if not self._buffers:
            return concatenate(self._rest)
        whole: Any
        whole, *items = (flat[:size] for flat, size in zip(self._buffers, self._sizes, strict=True))
        if isinstance(self._first, SpanColumn):
            offsets = np.zeros(len(whole) + 1, np.int64)
            np.cumsum(whole, out=offsets[1:])
            whole = self._first._with_buffers(offsets, tuple(items), None)
        return concatenate([whole, *self._rest])


def _reserved(model: NDArray[Any], times: float) -> NDArray[Any]:
    """Return an empty array that is some times as long as another.

    NumPy would ask for huge pages, which take several times as long to fill in virtual machines
    that hand free memory back to their host.
    """
    shape = int(len(model) * times), *model.shape[1:]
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
