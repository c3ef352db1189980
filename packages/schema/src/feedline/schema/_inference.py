"""Finding the feature that a column has."""

import numpy as np

from feedline.schema._base_feature import Feature
from feedline.schema._csr import SparseRows
from feedline.schema._features import Bytes, Tensor
from feedline.schema._json import Json
from feedline.schema._json_column import holds_json
from feedline.schema._ragged import Ragged
from feedline.schema._schema import Schema, as_feature
from feedline.schema._sequence import Sequence
from feedline.schema._sparse import Sparse
from feedline.schema.columns import Column, collate


def feature_of(column: Column) -> Feature:
    """Return the feature that describes the rows of a column, or the schema of a block.

    Args:
        column: Any column, or a dict of columns.

    Example:
        >>> import numpy as np
        >>> from feedline.schema import feature_of
        >>> feature_of({"x": np.zeros((5, 3))})
        Schema({'x': Tensor((3,), float64)})
    """
    if type(column) is np.ndarray and column.dtype.kind in "biuf":
        return Tensor(column.shape[1:], column.dtype)
    if isinstance(column, list):
        return feature_of(collate(column))
    if isinstance(column, dict):
        return Schema({name: feature_of(part) for name, part in column.items()})
    if isinstance(column, SparseRows):
        return Sparse(column.size, column.dtype)
    if holds_json(column):
        return Json()
    if isinstance(column, Ragged) and column.shapes is None:
        item = feature_of(column.values)
        if not isinstance(item, Tensor) or None in item.shape:
            return Sequence(item)
    if len(column.shape) > 1:
        return Tensor(column.shape[1:], column.dtype)
    if column.dtype.kind == "O" and all(isinstance(value, bytes) for value in column):
        return Bytes()
    return as_feature(column.dtype)
