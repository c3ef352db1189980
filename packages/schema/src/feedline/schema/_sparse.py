"""The feature of sparse vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.schema._base_feature import Feature
from feedline.schema._csr import SparseRow, SparseRows
from feedline.schema._features import Tensor, dtype_name
from feedline.schema.columns import Column
from feedline.schema.errors import DataError


class Sparse(Feature):
    """A vector that is mostly zero. Columns are `SparseRows`.

    Args:
        size: The length of the vector.
        dtype: The NumPy dtype of its values.

    Example:
        >>> from feedline.schema import Sparse
        >>> Sparse(100).encode_example({7: 0.5}).indices.tolist()
        [7]
    """

    def __init__(self, size: int, dtype: DTypeLike = np.float32):
        dense = Tensor((size,), dtype)
        self.size, self.shape, self.dtype = int(size), dense.shape, dense.dtype

    def encode_example(self, value: Any) -> SparseRow:
        """Return a value as a `SparseRow`.

        Args:
            value: A `SparseRow`, `{index: value}`, one SciPy row, or the dense vector.

        Raises:
            DataError: If the value does not fit.
        """
        if hasattr(value, "tocsr"):
            rows = SparseRows.from_scipy(value)
            if rows.shape != (1, self.size):
                raise DataError(f"a matrix of shape {rows.shape} is not a row of {self.size}")
            value = rows[0]
        keys: Any
        items: Any
        if isinstance(value, SparseRow):
            keys, items = value.indices, value.data
        elif isinstance(value, Mapping):
            keys, items = list(value), list(value.values())
        else:
            dense = Tensor(self.shape, self.dtype).encode_example(value)
            keys = np.flatnonzero(dense)
            items = dense[keys]
        indices = Tensor((None,), np.int64).encode_example(keys)
        outside = indices[(indices < 0) | (indices >= self.size)]
        if len(outside):
            raise DataError(f"index {outside[0]} is outside a sparse vector of size {self.size}")
        data = Tensor(indices.shape, self.dtype).encode_example(items)
        return SparseRow(data, indices, self.size)

    def collate(self, values: list[Any]) -> Column:
        if not values:
            return SparseRows(np.empty(0, self.dtype), [], [0], self.size)
        return SparseRow._collate(values)

    def arguments(self) -> dict[str, Any]:
        return {"size": self.size, "dtype": dtype_name(self.dtype)}
