"""From the rows that a Python source gave to named, typed columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Chunk, Form, collated
from feedline.core.errors import UserCodeError
from feedline.core.workers.calls import Outcome, Refused, as_result_value
from feedline.schema import (
    DataError,
    Feature,
    FeatureLike,
    Ragged,
    Schema,
    SparseRow,
    Tensor,
    feature_of,
)
from feedline.schema.casting import as_array, cast
from feedline.schema.columns import Column, Indices, rows_of, slice_rows
from feedline.schema.errors import excerpt, listing


class RowTypeError(UserCodeError, DataError):
    """A row's value does not fit the type declared for its column."""


def as_row_value(value: Any) -> Any:
    """A private copy of a value from a source, which must be something that arrays can hold."""
    if hasattr(value, "__array_interface__") and not isinstance(value, np.ndarray):
        value = np.asarray(value)
    if getattr(value, "nanosecond", 0) and hasattr(value, "to_datetime64"):  # pandas
        return value.to_datetime64()
    if hasattr(value, "isoformat") and hasattr(value, "year"):
        from feedline.schema import Timestamp

        return Timestamp().encode_example(value)
    copy = as_result_value(value)
    if isinstance(copy, np.ndarray):
        if copy.dtype.kind == "V" or (
            copy.dtype.kind == "O" and not all(isinstance(item, bytes) for item in copy.flat)
        ):
            raise Refused(f"Invalid data type: {excerpt(value)} holds no numbers, text or bytes")
    elif not isinstance(copy, str | bytes | dict | Ragged | SparseRow | np.generic):
        raise Refused(
            "Generator should return a tuple of numpy arrays, numbers, strings or bytes, "
            f"but a value is {excerpt(value)}"
        )
    return copy


class RowFormat:
    """The names and types that the user declared for a source's columns."""

    def __init__(
        self,
        names: str | Sequence[str] | None,
        types: Sequence[FeatureLike | None] | None,
        schema: Any,
    ):
        listed = [names] if isinstance(names, str) else None if names is None else list(names)
        if schema is not None:
            self.declared = Schema(schema)
            if types is not None or listed not in (None, list(self.declared)):
                raise ValueError("give either schema= or column_names= and column_types=")
            listed = list(self.declared)
        else:
            if types is not None and len(types) != len(listed or ()):
                raise ValueError(f"there are {len(types)} column_types for the names {listed}")
            pairs = zip(listed or (), types or (), strict=False)
            self.declared = Schema({name: kind for name, kind in pairs if kind is not None})
        if listed is not None and not 0 < len(listed) == len(set(listed)):
            raise ValueError(f"column names must exist and differ, got {listed}")
        self.names = None if listed is None else tuple(listed)

    def chunk(self, outcome: Outcome, rows: Indices) -> Chunk:
        """The rows of `outcome` as far as the first that is bad."""
        if not outcome.count:
            return Chunk({}, rows[:0], error=outcome.error)
        chunk = self._named(outcome.columns, rows[: outcome.count])
        chunk.error = outcome.error
        for name, feature in self.declared.items():
            column, error = _encode(chunk.block[name], feature)
            if error:
                good = len(rows_of(column))
                problem = RowTypeError(f"row {rows[good]}, column {name!r}: {error}")
                chunk = Chunk(slice_rows(chunk.block, 0, good), rows[:good], chunk.form, problem)
            chunk.block[name] = column
        return chunk

    def _named(self, columns: Any, rows: Indices) -> Chunk:
        if isinstance(columns, dict) and (self.names is None or set(self.names) <= columns.keys()):
            return Chunk({name: columns[name] for name in self.names or columns}, rows)
        parts = columns if isinstance(columns, tuple) else (columns,)
        names = self.names or tuple(f"column_{i + 1}" for i in range(len(parts)))
        if len(parts) != len(names) or (
            isinstance(columns, dict) and names[0] not in self.declared
        ):
            found = (
                f"the keys {listing(columns)}"
                if isinstance(columns, dict)
                else f"{len(parts)} values"
            )
            raise UserCodeError(
                f"row {rows[0]} has {found}, but the column names are {listing(names)}. "
                "Each row is a tuple with one value for each name, or a dict."
            )
        return Chunk(dict(zip(names, parts, strict=True)), rows, Form("tuple"))

    def schema(self, probe: Callable[[], Chunk]) -> Schema:
        """The declared features, and for the rest what the first rows show."""
        known = {name: f for name, f in self.declared.items() if not _is_bare_dtype(f)}
        if self.names is not None and len(known) == len(self.names):
            return self.declared
        seen = {name: feature_of(column) for name, column in collated(probe().block).items()}
        features = dict(self.declared) | seen | known
        return Schema({name: features[name] for name in self.names or seen if name in features})


def _is_bare_dtype(feature: Feature) -> bool:
    """As in MindSpore, a dtype without a shape says nothing about the shape."""
    return isinstance(feature, Tensor) and not feature.shape


def _encode(column: Column, feature: Feature) -> tuple[Column, DataError | None]:
    fits = isinstance(column, np.ndarray) and (
        not feature.shape or column.shape[1:] == feature.shape
    )
    if fits and type(feature).encode_example is Tensor.encode_example:
        try:
            return cast(column, feature.dtype), None
        except DataError:
            pass  # Row by row, to find which.
    bare = _is_bare_dtype(feature)
    values, error = [], None
    try:
        for row in rows_of(column):
            values.append(
                cast(as_array(row), feature.dtype)[()] if bare else feature.encode_example(row)
            )
    except DataError as failure:
        error = failure
    return values if bare else feature.collate(values), error
