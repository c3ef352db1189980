"""A column from a list, an array, or a series of pandas, Polars or Arrow."""

from datetime import date
from itertools import chain
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._series import exact_items, in_utc, polars_numbers, text_of_series
from feedline.schema import (
    Column,
    DataError,
    Feature,
    Ragged,
    Text,
    TextColumn,
    Timestamp,
    as_feature,
    feature_of,
)
from feedline.schema.coercion import coerce
from feedline.schema.columns import as_column, collate
from feedline.schema.errors import excerpt
from feedline.schema.gaps import is_gap

LISTS = (list, tuple, np.ndarray)
_NEVER_NULL = {str, bytes, int, bool}


def column_of(values: Any, keeps_nulls: bool = False) -> Column:
    """Return a column. Where no dtype holds both the values and their gaps, it is of objects.

    A null among text may become empty text, unless it `keeps_nulls`.
    """
    if type(values) is np.ndarray and values.ndim and values.dtype.kind in "biufTM":
        return values if values.dtype.isnative else as_column(values)
    if isinstance(values, TextColumn):
        return values
    if (numbers := polars_numbers(values)) is not None:
        return numbers
    if not keeps_nulls and (text := text_of_series(values)) is not None:
        return text
    if getattr(getattr(values, "dtype", None), "tz", None):
        return in_utc(values)
    items = exact_items(values)
    column: Any = as_column(values) if items is None else np.fromiter(items, object, len(items))
    rows = column.tolist() if holds_objects(column) else []
    holds_lists = any(issubclass(kind, LISTS) for kind in set(map(type, rows)))
    return as_lists(rows) if holds_lists else column


def as_lists(rows: list[Any]) -> Column:
    """Return a `Ragged` column, in which a missing list is an empty one."""
    for row in rows:
        if not (isinstance(row, LISTS) or is_gap(row)):
            raise DataError(f"{excerpt(row)} is not a list")
    rows = [row if isinstance(row, LISTS) else [] for row in rows]
    if all(isinstance(row, np.ndarray) and row.dtype.kind != "O" for row in rows if len(row)):
        lists: Column = collate(rows, (None,))
        return lists
    items = typed(column_of(list(chain.from_iterable(rows))))
    return Ragged.from_lengths(items, list(map(len, rows)))


def is_one_row(value: Any, dimensions: int) -> bool:
    """Whether this is one row's value, which has so many `dimensions`, and not a column."""
    if hasattr(value, "to_list") or hasattr(value, "to_pylist"):  # It is a series.
        return False
    if isinstance(value, list | tuple) or (dimensions and holds_objects(value)):
        value = column_of(value)
    return len(np.shape(value)) == dimensions


def seen_feature(column: Column) -> Feature:
    """Return the feature of a column, in which gaps may have made the values Python objects."""
    if holds_objects(column):
        value = next((value for value in column if not is_gap(value)), None)
        if isinstance(value, date):
            return Timestamp()
        if isinstance(value, Integral):
            present = [v for v in column.tolist() if type(v) is int or not is_gap(v)]
            if all(issubclass(kind, Integral) for kind in set(map(type, present))):
                return as_feature(np.int64 if max(present) < 2**63 else np.uint64)
        if isinstance(value, str | Real):
            return as_feature(str if isinstance(value, str) else np.float64)
    return feature_of(column)


def typed(column: Any) -> Any:
    """Return objects as the numbers, times or text that they are, with the gaps of that dtype."""
    if not holds_objects(column):
        return column
    items = [v if type(v) in _NEVER_NULL or not is_gap(v) else None for v in column.tolist()]
    if not (present := [item for item in items if item is not None]):
        return np.full(len(items), np.nan)
    if all(isinstance(item, bytes) for item in present):
        return np.fromiter((item or b"" for item in items), object, len(items))
    feature = Text() if isinstance(present[0], str) else seen_feature(column)
    if feature.dtype.kind == "O":
        raise DataError(f"{excerpt(present[0])} is not a number, a time, text or bytes")
    if feature.dtype.kind in "iu" and len(present) < len(items):
        feature = as_feature(np.float64)
    return coerce(items, feature, rounding=False, strict=True)


def holds_objects(column: Any) -> TypeGuard[NDArray[Any]]:
    return isinstance(column, np.ndarray) and column.dtype.kind == "O" and column.ndim == 1
