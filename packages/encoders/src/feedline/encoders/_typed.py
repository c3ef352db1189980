"""Decoded values as a block. The schema alone decides each type, never a neighbouring row."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import parse
from feedline.encoders.errors import ClientError
from feedline.encoders.record_pieces import Features
from feedline.schema import Block, DataError, Feature, Schema, Sparse, SparseRows
from feedline.schema.casting import cast
from feedline.schema.coercion import coerce, first_fault
from feedline.schema.columns import Column
from feedline.schema.errors import excerpt, listing


def block_of(value: Any, schema: Schema) -> Block:
    """Make a block from a list of rows, a single row, named columns, or a matrix."""
    if hasattr(value, "tocsr"):
        value = SparseRows.from_scipy(value)
    if isinstance(value, SparseRows):
        return _from_sparse(value, schema)
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            rows = np.atleast_1d(value)
            return _from_columns({name: rows[name] for name in value.dtype.names}, schema)
        if value.dtype.kind != "O":
            return _from_matrix(value, schema)
        value = value.tolist()
    if isinstance(value, Mapping) and "instances" in value and "instances" not in schema:
        value = value["instances"]
    if isinstance(value, Mapping):
        if any(_depth(value.get(name)) > len(feature.shape) for name, feature in schema.items()):
            return _from_columns(value, schema)
        value = [value]
    items = value if isinstance(value, list | tuple) else [value]
    if columns := _columns_of_objects(items, schema):
        return {
            name: typed_column(name, columns[name], feature) for name, feature in schema.items()
        }
    return _from_rows(items, schema)


def records_block(features: Features, labels: NDArray[Any] | None, schema: Schema) -> Block:
    """The column named `label` takes the labels, if there are any, and the others the features."""
    if labels is None or "label" not in schema or len(schema) == 1:
        return block_of(features, schema)
    block = block_of(features, Schema({n: f for n, f in schema.items() if n != "label"}))
    block["label"] = typed_column("label", labels, schema["label"])
    return {name: block[name] for name in schema}


def _depth(value: Any) -> int:
    depth = 0
    while isinstance(value, list | tuple):
        depth, value = depth + 1, next((item for item in value if item is not None), None)
    return depth + (value.ndim if isinstance(value, np.ndarray) else 0)


def _from_columns(columns: Mapping[str, Any], schema: Schema) -> Block:
    if missing := [name for name in schema if name not in columns]:
        raise ClientError(f"the request lacks {listing(missing)}")
    counts = {len(columns[name]) if _depth(columns[name]) else -1 for name in schema}
    if len(counts) > 1 or -1 in counts:
        raise ClientError("the request's columns must be lists of one length")
    return {name: typed_column(name, columns[name], feature) for name, feature in schema.items()}


def _columns_of_objects(rows: Sequence[Any], schema: Schema) -> dict[str, list[Any]] | None:
    """Return the values by column if each row is a dict that has them all, as is usual."""
    if set(map(type, rows)) == {dict}:
        with suppress(KeyError):
            return {name: list(map(operator.itemgetter(name), rows)) for name in schema}
    return None


def _from_rows(items: Sequence[Any], schema: Schema) -> Block:
    features = dict(schema)
    ranks = [len(feature.shape) for feature in features.values()]
    width = sum(sizes) if 0 not in (sizes := _sizes(schema)) else None

    def is_flat(row: Any) -> bool:
        """Whether tensors are spread over the row, as in CSV."""
        return len(features) not in (1, width) and _depth(row) == 1 and len(row) == width

    def values_of(number: int, row: Any) -> Sequence[Any]:
        if isinstance(row, Mapping):
            if missing := [name for name in features if name not in row]:
                raise ClientError(f"row {number} lacks {listing(missing)}; write null for a gap")
            return [row[name] for name in features]
        if len(features) == 1 and _depth(row) <= ranks[0]:
            return [row]
        if is_flat(row):
            cells = iter(row)
            return [_take(cells, feature.shape) for feature in features.values()]
        if not isinstance(row, list | tuple) or len(row) != len(features):
            raise ClientError(
                f"row {number} is {excerpt(row)}, but must have a value for each of "
                f"{listing(features)}"
            )
        return row

    are_rows = not items or is_flat(items[0]) or _are_rows(items, ranks)
    rows = list(starmap(values_of, enumerate(items if are_rows else [items], 1)))
    columns = zip(*rows, strict=True) if rows else [()] * len(features)
    return {
        name: typed_column(name, values, feature)
        for (name, feature), values in zip(features.items(), columns, strict=True)
    }


def _are_rows(items: Sequence[Any], ranks: list[int]) -> bool:
    """Whether a list is the rows, and not the values of a single row."""
    first_value_depth = _depth(items) - 1 if len(ranks) > 1 else _depth(items)
    if isinstance(items[0], Mapping) or first_value_depth > ranks[0]:
        return True
    if len(ranks) == 1 or not _depth(items[0]):
        return False
    # A null or an empty list at the start of the first row hides how deep that row is.
    return len(items) != len(ranks) or any(map(operator.gt, map(_depth, items), ranks))


def _sizes(schema: Schema) -> list[int]:
    """How many values each column has in a row, or 0 if that varies."""
    return [math.prod(size or 0 for size in feature.shape) for feature in schema.values()]


def _take(values: Iterator[Any], shape: tuple[int | None, ...]) -> Any:
    return [_take(values, shape[1:]) for _ in range(shape[0] or 0)] if shape else next(values)


def _from_sparse(rows: SparseRows, schema: Schema) -> Block:
    (name, feature), *others = schema.items()
    if others or not isinstance(feature, Sparse) or feature.size != rows.size:
        raise ClientError(
            f"sparse rows of size {rows.size} fit only one column Sparse({rows.size})"
        )
    try:
        data = cast(rows.data, feature.dtype)
    except DataError as error:
        raise ClientError(f"column {name!r}: {error}") from error
    return {name: SparseRows(data, rows.indices, rows.indptr, rows.size)}


def _from_matrix(array: NDArray[Any], schema: Schema) -> Block:
    """Each column takes as many of a row's values as its shape has."""
    if array.shape in ((0,), (0, 0)):
        return _from_rows([], schema)
    if not array.size and len(array):
        raise ClientError(f"an array of shape {array.shape} holds no values")
    (name, feature), *others = schema.items()
    if not others and array.ndim - len(feature.shape) in (0, 1) and len(feature.shape):
        rows = array if array.ndim > len(feature.shape) else array[None]
        return {name: typed_column(name, rows, feature)}
    sizes, matrix = _sizes(schema), array
    if array.ndim < 2:
        matrix = array.reshape(-1, 1) if sizes == [1] else array.reshape(1, -1)
    if 0 in sizes or matrix.shape[1:] != (sum(sizes),):
        raise ClientError(
            f"an array of shape {array.shape} does not fit the columns {listing(schema)}"
        )
    parts = np.split(matrix, np.cumsum(sizes[:-1], dtype=np.int64), axis=1)
    return {
        name: typed_column(name, part.reshape(len(part), *feature.shape), feature)
        for (name, feature), part in zip(schema.items(), parts, strict=True)
    }


def typed_column(name: str, values: Any, feature: Feature) -> Column:
    try:
        return _coerced(feature, values)
    except DataError as error:
        row, problem = first_fault(partial(_coerced, feature), values, error)
        place = "" if row is None else f"row {row + 1}, "
        raise ClientError(f"{place}column {name!r}: {problem}") from error


def _coerced(feature: Feature, values: Any) -> Column:
    if isinstance(values, np.ndarray):
        values = values.copy()  # It may be part of the body, or of a wider matrix.
    try:
        return coerce(values, feature, parser=parse, strict=True)
    except DataError:
        raise
    # A user's feature may raise any of these for a value of another type than it expects.
    except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise DataError(str(error)) from error
