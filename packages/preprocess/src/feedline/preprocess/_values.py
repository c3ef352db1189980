"""A column as the matrix of numbers or the times that a kernel reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._scaling import KINDS
from feedline.schema import Column, DataError, Tensor, Timestamp
from feedline.schema.coercion import coerce
from feedline.schema.columns import materialize
from feedline.schema.errors import excerpt
from feedline.schema.gaps import is_gap

_FLOATS = Tensor((), np.float64)


def as_matrix(column: Column, width: int) -> NDArray[Any]:
    if type(column) is not np.ndarray and not isinstance(column := materialize(column), np.ndarray):
        raise DataError(f"it must be an array with rows of one shape, not {type(column).__name__}")
    if column.size != len(column) * width:
        raise DataError(f"it was fitted on {width} values in a row, not {column.shape[1:]}")
    return column.reshape(len(column), width)


def as_numbers(column: Column, width: int) -> NDArray[Any]:
    """Return a matrix of a dtype that the kernels read, which is float64 if it has to change."""
    matrix = as_matrix(column, width)
    return matrix if matrix.dtype in KINDS else as_floats(matrix, width)


def as_floats(column: Column, width: int) -> NDArray[np.float64]:
    matrix = as_matrix(column, width)
    if matrix.dtype.kind in "biuf":
        return matrix.astype(np.float64, copy=False)
    return np.asarray(coerce(matrix.reshape(-1), _FLOATS)).reshape(matrix.shape)


def as_times(column: Column) -> NDArray[np.datetime64]:
    values = as_matrix(column, 1)[:, 0]
    if values.dtype.kind == "M":
        return values
    # Only the request's schema knows the format: 01/02 or 20240102 must not be guessed at.
    for value in values.tolist():
        if isinstance(value, str | bytes | int | float) and not is_gap(value):
            kind = "text" if isinstance(value, str | bytes) else "a number"
            raise DataError(f"{excerpt(value)} is {kind}; decode it with input_schema first")
    return np.asarray(coerce(values, Timestamp()))
