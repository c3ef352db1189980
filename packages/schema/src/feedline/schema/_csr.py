"""Sparse vectors: one row, and a column of them in CSR form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.schema._ragged import Ragged


class SparseRow:
    """A vector of length `size` that holds `data` at `indices` and zero elsewhere."""

    __slots__ = ("data", "indices", "size")

    def __init__(self, data: NDArray[Any], indices: NDArray[np.int64], size: int):
        self.data, self.indices, self.size = data, indices, size

    def __repr__(self) -> str:
        return f"SparseRow(data={self.data!r}, indices={self.indices!r}, size={self.size})"


class SparseRows:
    """A sparse matrix with `size` columns, in the three arrays of SciPy's CSR format."""

    __slots__ = ("data", "indices", "indptr", "size")

    def __init__(self, data: ArrayLike, indices: ArrayLike, indptr: ArrayLike, size: int):
        self.data = np.asarray(data)
        self.indices = np.asarray(indices, np.int64)
        self.indptr = Ragged(self.data, indptr).offsets
        self.size = int(size)
        if self.indices.shape != self.data.shape or self.data.ndim != 1:
            raise ValueError("data and indices must be flat and equally long")
        if len(self.indices) and not 0 <= self.indices.min() <= self.indices.max() < size:
            raise ValueError(f"indices must lie between 0 and {size - 1}")

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseRows":
        rows = matrix.reshape(1, -1).tocsr() if matrix.ndim == 1 else matrix.tocsr()
        used = rows.indptr[-1]
        return cls(rows.data[:used], rows.indices[:used], rows.indptr, rows.shape[1])

    @classmethod
    def from_ragged(cls, data: Ragged, indices: Ragged, size: int) -> "SparseRows":
        return cls(data.values, indices.values, data.offsets, size)

    def to_ragged(self) -> tuple[Ragged, Ragged]:
        """Each row's data, and each row's indices."""
        return Ragged(self.data, self.indptr), Ragged(self.indices, self.indptr)

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` of these rows."""
        from scipy.sparse import csr_array

        return csr_array((self.data, self.indices, self.indptr), shape=self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, key: Any) -> Any:
        data, indices = (part[key] for part in self.to_ragged())
        make = SparseRows.from_ragged if isinstance(data, Ragged) else SparseRow
        return make(data, indices, self.size)

    def __iter__(self) -> Iterator[SparseRow]:
        return (SparseRow(*row, self.size) for row in zip(*self.to_ragged(), strict=True))

    def take(self, indices: NDArray[np.int64]) -> "SparseRows":
        """A copy of the rows `indices`."""
        data, places = (part.take(indices) for part in self.to_ragged())
        return SparseRows.from_ragged(data, places, self.size)

    def __repr__(self) -> str:
        return f"SparseRows(shape={self.shape}, dtype={self.dtype}, stored={len(self.data)})"
