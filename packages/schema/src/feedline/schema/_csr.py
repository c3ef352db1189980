"""Sparse vectors: one row, and a column of them in CSR form."""

import operator
from collections.abc import Iterator
from copy import copy
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.schema._gather import gather
from feedline.schema._ragged import Ragged, collate_ragged
from feedline.schema._slicing import split_rows
from feedline.schema._spans import Buffers, Indices, SpanColumn, SpanRow


class SparseRow(SpanRow):
    """One sparse vector.

    Args:
        data: The values that are stored. All others are zero.
        indices: Where in the vector each of them lies.
        size: The length of the vector.
    """

    __slots__ = ("data", "indices", "size")

    def __init__(self, data: NDArray[Any], indices: Indices, size: int):
        self.data, self.indices, self.size = data, indices, size

    def __repr__(self) -> str:
        return f"SparseRow(data={self.data!r}, indices={self.indices!r}, size={self.size})"

    @classmethod
    def _collate(cls, rows: list[Any]) -> "SparseRows":
        data = collate_ragged([row.data for row in rows])
        indices = collate_ragged([row.indices for row in rows])
        return SparseRows.from_ragged(data, indices, rows[0].size)


class SparseRows(SpanColumn):
    """A sparse matrix, in the three arrays of SciPy's CSR format.

    Args:
        data: The stored values of all rows, end to end.
        indices: The column of each value.
        indptr: Where each row starts in `data`, from 0, and where the last one ends.
        size: The number of columns.

    Example:
        >>> from feedline.schema import SparseRows
        >>> rows = SparseRows([1.0, 2.0], [3, 0], [0, 1, 2], size=4)
        >>> rows.shape, rows[0].indices.tolist()
        ((2, 4), [3])
    """

    # Indices that come as int32 stay so until `indices` is read, since SciPy wants them back so.
    __slots__ = ("_indices", "data", "indptr", "size")

    def __init__(self, data: ArrayLike, indices: ArrayLike, indptr: ArrayLike, size: int):
        self.data = np.asarray(data)
        is_narrow = isinstance(indices, np.ndarray) and indices.dtype == np.int32
        self._indices: NDArray[Any] = np.asarray(indices, np.int32 if is_narrow else np.int64)
        self.indptr = Ragged(self.data, indptr).offsets
        self.size = int(size)
        if self._indices.shape != self.data.shape or self.data.ndim != 1:
            raise ValueError("data and indices must be flat and equally long")
        # Read as unsigned, a negative index is a huge one, so one pass finds both faults.
        unsigned = self._indices.view(np.uint32 if is_narrow else np.uint64)
        if len(unsigned) and int(unsigned.max()) >= min(self.size, 2 ** (31 if is_narrow else 63)):
            raise ValueError(f"indices must lie between 0 and {size - 1}")

    @classmethod
    def unchecked(
        cls, data: NDArray[Any], indices: NDArray[Any], indptr: Indices, size: int
    ) -> Self:
        """Make a matrix of trusted arrays in constant time, with no check and no conversion.

        Args:
            data: The stored values of all rows, end to end.
            indices: The column of each value, as int32 or int64.
            indptr: An int64 array that rises from 0 to `len(data)`.
            size: The number of columns.
        """
        rows = object.__new__(cls)
        rows.data, rows._indices, rows.indptr, rows.size = data, indices, indptr, size
        return rows

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        """Make a matrix from SciPy's. One in CSR format shares its values and indices.

        Args:
            matrix: A SciPy sparse matrix or array. With one dimension, it is one row.
        """
        rows = matrix.reshape(1, -1).tocsr() if matrix.ndim == 1 else matrix.tocsr()
        used = rows.indptr[-1]
        return cls(rows.data[:used], rows.indices[:used], rows.indptr, rows.shape[1])

    @classmethod
    def from_ragged(cls, data: Ragged, indices: Ragged, size: int) -> Self:
        """Make a matrix from what `to_ragged` returns.

        Args:
            data: The stored values of each row.
            indices: The columns of those values.
            size: The number of columns.
        """
        return cls(data.values, indices.values, data.offsets, size)

    def to_ragged(self) -> tuple[Ragged, Ragged]:
        """Return each row's data, and each row's indices."""
        return Ragged.unchecked(self.data, self.indptr), Ragged.unchecked(self.indices, self.indptr)

    def to_scipy(self) -> Any:
        """Return a copy as a `scipy.sparse.csr_array`, with int32 indices where they fit.

        It shares no memory with these rows, because SciPy sorts and prunes matrices in place.
        """
        shape = self.shape
        index_type = np.int32 if max(*shape, len(self.data)) < 2**31 else np.int64
        matrix = copy(_empty_csr_array(shape))
        matrix.data = self.data.copy()
        matrix.indices = self._indices.astype(index_type)
        matrix.indptr = self.indptr.astype(index_type)
        return matrix

    @property
    def indices(self) -> Indices:
        """The column of each stored value, as int64."""
        self._indices = self._indices.astype(np.int64, copy=False)
        return self._indices

    @indices.setter
    def indices(self, indices: Indices) -> None:
        self._indices = indices

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            return split_rows(self, (start, max(start, stop)))[0]
        if isinstance(key, slice) or np.ndim(key):
            return self.take(np.arange(len(self))[key])
        row = range(len(self))[operator.index(key)]
        span = slice(self.indptr[row], self.indptr[row + 1])
        return SparseRow(self.data[span], self.indices[span], self.size)

    def __iter__(self) -> Iterator[SparseRow]:
        return (SparseRow(*row, self.size) for row in zip(*self.to_ragged(), strict=True))

    def take(self, indices: Indices) -> Self:
        """Return a copy of some rows.

        Args:
            indices: The numbers of the rows, none negative.
        """
        return gather(self, indices)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """The same whether or not `indices` has been read, since cache keys are made from it."""
        indices = self._indices.astype(np.int64, copy=False)
        return None, {
            "data": self.data,
            "indices": indices,
            "indptr": self.indptr,
            "size": self.size,
        }

    def __repr__(self) -> str:
        return f"SparseRows(shape={self.shape}, dtype={self.dtype}, stored={len(self.data)})"

    def _buffers(self) -> Buffers:
        return self.indptr, (self.data, self._indices), None

    def _with_buffers(
        self, offsets: Indices, items: tuple[Any, ...], shapes: Indices | None
    ) -> Self:
        return self.unchecked(items[0], items[1], offsets, self.size)

    def _layout(self) -> object:
        return SparseRows, self.dtype, self.size

    @classmethod
    def _unified(cls, parts: list[Any]) -> list[Any]:
        # New objects, since another thread may widen the indices of a part at any time.
        parts = [part._with_buffers(*part._buffers()) for part in parts]
        if len({part._indices.dtype for part in parts}) == 1:
            return parts
        return [cls.unchecked(part.data, part.indices, part.indptr, part.size) for part in parts]


@lru_cache(maxsize=8)
def _empty_csr_array(shape: tuple[int, int]) -> Any:
    """Filling in a copy of this takes a fifth of the time of SciPy's constructor."""
    from scipy.sparse import csr_array

    return csr_array(shape)
