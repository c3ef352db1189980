"""A column whose rows differ in length or shape."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.schema._kernels import gather_ranges
from feedline.schema.casting import as_array


class Ragged:
    """Rows of different lengths: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    Where more than the first dimension varies, `values` is flat and row `i` has `shapes[i]`.
    """

    __slots__ = ("offsets", "shapes", "values")

    def __init__(self, values: Any, offsets: ArrayLike, shapes: ArrayLike | None = None):
        self.values = as_array(values) if isinstance(values, list | tuple) else values
        self.offsets: NDArray[np.int64] = np.ascontiguousarray(offsets, np.int64)
        self.shapes = None if shapes is None else np.asarray(shapes, np.int64)
        ends = self.offsets
        if ends.ndim != 1 or not len(ends) or ends[0] or ends[-1] != len(values):
            raise ValueError(f"offsets must run from 0 to the {len(values)} values")
        if (ends[1:] < ends[:-1]).any():
            raise ValueError("offsets must not decrease")

    @classmethod
    def from_lengths(
        cls, values: Any, lengths: ArrayLike, shapes: ArrayLike | None = None
    ) -> "Ragged":
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), shapes)

    @classmethod
    def from_rows(cls, rows: Iterable[Any]) -> "Ragged":
        from feedline.schema.columns import collate_ragged

        return collate_ragged(list(rows))

    @property
    def lengths(self) -> NDArray[np.int64]:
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
            ends = self.offsets[start : max(start, stop) + 1]
            shapes = None if self.shapes is None else self.shapes[key]
            return Ragged(self.values[ends[0] : ends[-1]], ends - ends[0], shapes)
        if isinstance(key, slice) or np.ndim(key):
            return self.take(np.arange(len(self))[key])
        row = range(len(self))[operator.index(key)]
        items = self.values[self.offsets[row] : self.offsets[row + 1]]
        return items if self.shapes is None else items.reshape(self.shapes[row])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def take(self, indices: NDArray[np.int64]) -> "Ragged":
        """A copy of the rows `indices`."""
        from feedline.schema.columns import gather

        offsets, items = gather_ranges(self.offsets, np.ascontiguousarray(indices, np.int64))
        shapes = None if self.shapes is None else self.shapes[indices]
        return Ragged(gather(self.values, items), offsets, shapes)

    def tolist(self) -> list[Any]:
        return [row.tolist() for row in self]

    def to_padded(self, value: Any = None, shape: Iterable[int | None] | None = None) -> Any:
        """One array with every row padded by `value` to `shape`, or to the largest row."""
        from feedline.schema.padding import pad

        return pad(self, value, shape)

    def __repr__(self) -> str:
        return f"Ragged(shape={self.shape}, dtype={self.dtype})"
