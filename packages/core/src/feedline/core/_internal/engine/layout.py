"""Giving the rows that user code made the kind and dtype that the schema shows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.encoded import holds_encoded
from feedline.schema import Column, DataError, Feature, Ragged, Schema, Sequence
from feedline.schema.casting import as_array, cast
from feedline.schema.columns import as_column, collate, rows_of


def fitted_chunk(chunk: Chunk, features: dict[str, Feature], any_lengths: bool) -> Chunk:
    """Return the chunk with columns that fit `features`, as far as the first row that does not."""
    block = dict(chunk.block)
    for name, column in chunk.block.items():
        if name not in features or holds_encoded(column):
            continue
        try:
            block[name] = _fitted(column, features[name], any_lengths)
        except DataError as error:
            place, problem = _first_misfit(column, features[name], any_lengths, error)
            failure = DataError(
                f"row {chunk.rows[place]}, column {name!r}: {problem}. The first rows showed the "
                f"column to be {features[name]!r}. Declare a type that fits all rows, with "
                "output_types= on map or schema= on GeneratorDataset, as in "
                "Tensor((None,), np.float32) for any length; or use padded_batch."
            )
            if not place:
                return Chunk.empty(failure)
            return fitted_chunk(chunk.slice(0, place).with_error(failure), features, any_lengths)
    return chunk.with_block(block)


def fitted_batch(batch: Any, feature: Feature) -> Column:
    """Return a batch with the kind and dtype of rows like `feature`, in whatever sizes it has."""
    kind = Ragged if None in feature.shape else np.ndarray
    if not (isinstance(batch, np.ndarray | Ragged) and batch.shape):
        raise DataError("it is no array")
    if isinstance(batch, kind):
        return _with_dtype(batch, feature.dtype)
    if kind is np.ndarray:
        raise DataError("its rows differ in length")
    return _fitted(batch, feature, any_lengths=True)


def _first_misfit(
    column: Column, feature: Feature, any_lengths: bool, error: DataError
) -> tuple[int, DataError]:
    for place, row in enumerate(rows_of(column)):
        try:
            _fitted([row], feature, any_lengths)
        except DataError as own:
            return place, own
    return 0, error


def _fitted(column: Column, feature: Feature, any_lengths: bool) -> Column:
    if isinstance(column, np.ndarray) and (column.shape[1:], column.dtype) == feature.spec():
        return column
    fields = feature.fields() if isinstance(feature, Sequence) else feature
    if isinstance(fields, Schema):
        parts = _fields_of(column, fields)
        return {name: _fitted(parts[name], fields[name], any_lengths) for name in fields}
    if feature.dtype.kind == "O" and not feature.shape:
        return _objects(column)
    if isinstance(feature, Sequence) and None in feature.shape[1:] and isinstance(column, list):
        items = [item for row in column for item in _items_of(row)]
        inner = (
            _fitted(items, feature.feature, any_lengths) if items else feature.feature.collate([])
        )
        return Ragged.from_lengths(inner, [len(row) for row in column])
    if isinstance(column, list):
        column = collated(column)
    if isinstance(column, dict):
        raise DataError("it is a dict")
    if not isinstance(column, np.ndarray | Ragged):
        return column
    return _with_dtype(_with_shape(column, feature, any_lengths), feature.dtype)


def _fields_of(column: Column, fields: Schema) -> dict[str, Column]:
    if isinstance(column, dict) and column.keys() == fields.keys():
        return column
    rows = rows_of(column)
    if not all(isinstance(row, dict) and row.keys() == fields.keys() for row in rows):
        raise DataError(f"it is not a dict with the keys {list(fields)}")
    return {name: [row[name] for row in rows] for name in fields}


def _objects(column: Column) -> Column:
    rows = rows_of(column)
    return np.fromiter(rows, object, len(rows))


def _items_of(row: Any) -> list[Any]:
    if not getattr(row, "shape", ()):
        raise DataError("it is a single value")
    return rows_of(as_column(row))


def _with_shape(column: Any, feature: Feature, any_lengths: bool) -> Any:
    """Return the column as a `Ragged` if the feature has a varying dimension, else as an array."""
    shape, found = feature.shape, column.shape[1:]
    if found == shape:
        return column
    if found == (0,) and shape and (shape[0] is None or any_lengths):
        # An empty list shows neither a dtype nor any further dimensions.
        return collate(
            [np.empty([0, *(n or 0 for n in shape[1:])])] * len(column), (None, *shape[1:])
        )
    if None not in shape and isinstance(column, Ragged):
        column = collated(rows_of(column))
        found = column.shape[1:]
    fits = len(found) == len(shape) and all(
        size in (None, own) for size, own in zip(shape, found, strict=True)
    )
    if not fits and not (any_lengths and len(found) == len(shape)):
        raise DataError(f"it has the shape {found}")
    if not fits or found == shape:
        return column
    if isinstance(column, np.ndarray) and None not in shape[1:]:
        rows, length, *rest = column.shape
        return Ragged(column.reshape(rows * length, *rest), np.arange(rows + 1) * length)
    if isinstance(feature, Sequence):
        return _fitted(rows_of(column), feature, any_lengths)
    return collate(rows_of(column), shape)


def _with_dtype(column: NDArray[Any] | Ragged, dtype: np.dtype[Any]) -> NDArray[Any] | Ragged:
    if column.dtype == dtype:
        return column
    if isinstance(column, Ragged):
        return Ragged.unchecked(_with_dtype(column.values, dtype), column.offsets, column.shapes)
    return cast(as_array(column), dtype, rounding=False)
