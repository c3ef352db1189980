"""Giving the results of user code the types that were declared for them."""

from collections.abc import Mapping

import numpy as np

from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core.errors import UserCodeError
from feedline.schema import Column, DataError, Feature, Json, JsonColumn, Tensor
from feedline.schema.casting import as_array, cast
from feedline.schema.columns import row_count, rows_of


class RowTypeError(UserCodeError, DataError):
    """A row's value does not fit the type declared for its column."""


def with_declared_types(
    chunk: Chunk, declared: Mapping[str, Feature], in_batches: bool = False
) -> Chunk:
    """Return the chunk with those columns converted, as far as the first row that does not fit."""
    encode = _encode_batches if in_batches else _encode
    for name, feature in declared.items():
        column, error = encode(chunk.block[name], feature)
        if error:
            good = row_count(column)
            problem = RowTypeError(f"row {chunk.rows[good]}, column {name!r}: {error}")
            chunk = chunk.slice(0, good).with_error(problem)
        chunk.block[name] = column
    return chunk


def is_bare_dtype(feature: Feature) -> bool:
    """A dtype without a shape says nothing about the shape."""
    return isinstance(feature, Tensor) and not feature.shape


def _encode_batches(column: Column, feature: Feature) -> tuple[Column, DataError | None]:
    batches: list[Column] = []
    for batch in rows_of(column):
        shape = getattr(batch, "shape", ())
        is_one_value = not (isinstance(batch, dict) or shape)
        rows, error = _encode([batch] if is_one_value else batch, feature)
        if error:
            return batches, error
        batches.append(rows_of(rows)[0] if is_one_value else collated(rows))
    return batches, None


def _encode(column: Column, feature: Feature) -> tuple[Column, DataError | None]:
    if is_bare_dtype(feature) and feature.dtype.kind == "O":
        return np.fromiter(rows_of(column), object, row_count(column)), None
    if isinstance(feature, Json) and isinstance(column, JsonColumn):
        return column, None
    is_tensor = type(feature).encode_example is Tensor.encode_example
    if is_tensor and isinstance(column, np.ndarray) and feature.shape in ((), column.shape[1:]):
        try:
            return cast(column, feature.dtype), None
        except DataError:
            pass  # Going row by row finds which.
    is_bare = is_bare_dtype(feature)
    values, error = [], None
    try:
        for row in rows_of(column):
            values.append(
                cast(as_array(row), feature.dtype)[()] if is_bare else feature.encode_example(row)
            )
    except DataError as failure:
        error = failure
    return values if is_bare else feature.collate(values), error
