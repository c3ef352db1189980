"""The columns of a dataset as the one matrix of features that RecordIO and LibSVM hold."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.schema import DataError, Schema, SparseRows, feature_of
from feedline.schema.casting import cast, common_dtype


def feature_names(schema: Schema, *others: str | None) -> list[str]:
    """Return the columns that go into the matrix: all but `others`."""
    if not (names := [name for name in schema if name not in others]):
        raise DataError("there is no column left for the features")
    return names


def stack_features(
    columns: Mapping[str, Any], dtype: DTypeLike | None
) -> NDArray[Any] | SparseRows:
    """Return columns of numbers side by side, or the one sparse column."""
    (first, *others) = columns.values()
    if isinstance(first, SparseRows) and not others:
        data = cast(first.data, dtype or first.dtype)
        return SparseRows(data, first.indices, first.indptr, first.size)
    for name, column in columns.items():
        if not isinstance(column, np.ndarray) or column.dtype.kind not in "biuf":
            raise DataError(
                f"column {name!r} is {feature_of(column)!r}, but a record's features are numbers "
                "of a fixed count, or one sparse column. Leave it out."
            )
    common = common_dtype(c.dtype for c in columns.values()) if dtype is None else dtype
    parts = [cast(column, common, rounding=dtype is not None) for column in columns.values()]
    return np.hstack([part.reshape(len(part), math.prod(part.shape[1:])) for part in parts])
