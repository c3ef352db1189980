"""Decoded values as a block. The schema alone decides each type, never a neighbouring row."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.encoders._nulls import as_example, expand_nulls
from feedline.encoders._recordio import Features
from feedline.encoders.errors import ClientError
from feedline.schema import (
    Block,
    Feature,
    Hashed,
    Schema,
    Sparse,
    SparseRows,
    Tensor,
    Text,
)
from feedline.schema.casting import TEXT, cast
from feedline.schema.columns import Column
from feedline.schema.errors import excerpt, listing
from feedline.schema.gaps import read_gaps

_REFUSALS = (ValueError, TypeError, ArithmeticError)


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
    return _from_rows(value if isinstance(value, list | tuple) else [value], schema)


def records_block(features: Features, labels: NDArray[Any] | None, schema: Schema) -> Block:
    """The column named `label` takes the labels, if there are any, and the others the features."""
    if labels is None or "label" not in schema or len(schema) == 1:
        return block_of(features, schema)
    block = block_of(features, Schema({n: f for n, f in schema.items() if n != "label"}))
    block["label"] = _column("label", labels, schema["label"])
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
    return {name: _column(name, columns[name], feature) for name, feature in schema.items()}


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
        name: _column(name, values, feature)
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
    with _refusing(f"column {name!r}"):
        data = cast(rows.data, feature.dtype)
    return {name: SparseRows(data, rows.indices, rows.indptr, rows.size)}


def _from_matrix(array: NDArray[Any], schema: Schema) -> Block:
    """Each column takes as many of a row's values as its shape has."""
    if array.shape in ((0,), (0, 0)):
        return _from_rows([], schema)
    if not array.size and len(array):
        raise ClientError(f"an array of shape {array.shape} holds no values")
    (name, feature), *others = schema.items()
    if not others and array.ndim - len(feature.shape) in (0, 1) and len(feature.shape):
        return {
            name: _column(name, array if array.ndim > len(feature.shape) else array[None], feature)
        }
    sizes, matrix = _sizes(schema), array
    if array.ndim < 2:
        matrix = array.reshape(-1, 1) if sizes == [1] else array.reshape(1, -1)
    if 0 in sizes or matrix.shape[1:] != (sum(sizes),):
        raise ClientError(
            f"an array of shape {array.shape} does not fit the columns {listing(schema)}"
        )
    parts = np.split(matrix, np.cumsum(sizes[:-1], dtype=np.int64), axis=1)
    return {
        name: _column(name, part.reshape(len(part), *feature.shape), feature)
        for (name, feature), part in zip(schema.items(), parts, strict=True)
    }


def _column(name: str, values: Any, feature: Feature) -> Column:
    if (feature.shape or isinstance(feature, Schema)) and not isinstance(values, np.ndarray):
        with _refusing(f"column {name!r}"):
            values = expand_nulls(values, feature)
    with suppress(*_REFUSALS):
        if feature.gaps:
            values = _by_gap_rules(values, feature)
        if (column := _all_at_once(values, feature)) is not None:
            return column
    encoded = []
    for number, value in enumerate(values, 1):
        try:
            encoded.append(feature.encode_example(as_example(value, feature)))
        except _REFUSALS as error:
            raise ClientError(f"row {number}, column {name!r}: {error}") from error
    with _refusing(f"column {name!r}"):
        return feature.collate(encoded)


@contextmanager
def _refusing(place: str) -> Iterator[None]:
    try:
        yield
    except _REFUSALS as error:
        raise ClientError(f"{place}: {error}") from error


def _by_gap_rules(values: Any, feature: Feature) -> Any:
    """Apply the `na_values` and `defaults` of training."""
    rules, is_text = feature.gaps, feature.dtype.kind in "TO" or isinstance(feature, Hashed)
    if len(rules) > 1 or (isinstance(values, np.ndarray) and type(feature) is Tensor):
        array = values if isinstance(values, np.ndarray) else np.array(values, object)
        read = read_gaps(rules, array, is_text)
        return read.tolist() if read.dtype.kind == "O" else read
    names = set(getattr(feature, "names", None) or ())  # A class may be called "NA".
    return [
        value if names and str(value) in names else rules[0].read(value, is_text)
        for value in values
    ]


def _all_at_once(values: Any, feature: Feature) -> Column | None:
    """Convert a usual column as a whole, with the result that each value would have alone."""
    is_numeric = type(feature) is Tensor and feature.dtype.kind in "biuf"
    if isinstance(values, np.ndarray):
        if is_numeric and values.shape[1:] == feature.shape and values.dtype.kind in "biuf":
            return np.array(cast(values, feature.dtype), order="C")
        return None
    kinds = set(map(type, values))
    if kinds <= {str} and isinstance(feature, Text | Hashed):
        texts = np.array(values, TEXT)
        return feature.encode_column(texts) if isinstance(feature, Hashed) else texts
    if not is_numeric or feature.shape:
        return None
    if feature.dtype.kind == "f" and kinds <= {int, float, type(None)}:
        with np.errstate(over="raise"):
            return np.array(values, feature.dtype)
    if kinds <= {bool if feature.dtype.kind == "b" else int}:
        return np.array(values, feature.dtype)
    return None
