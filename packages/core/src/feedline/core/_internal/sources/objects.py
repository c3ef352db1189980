"""A frame's column of Python objects, among which there may be nulls at any depth."""

from datetime import date, datetime, timedelta
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np

from feedline.schema import (
    Bytes,
    Column,
    DataError,
    Feature,
    Ragged,
    Schema,
    Sequence,
    Tensor,
    Text,
    Timestamp,
)
from feedline.schema.casting import TEXT
from feedline.schema.coercion import coerce
from feedline.schema.columns import as_column
from feedline.schema.errors import listing
from feedline.schema.gaps import is_null_type


def column_of_objects(values: list[Any]) -> Column:
    if not values:
        return np.empty(0, TEXT)
    kinds = set(map(type, values))
    if kinds - {type(None)} == {np.ndarray}:
        model = next(value for value in values if value is not None)
        if model.ndim and model.dtype.kind != "O":
            rows = [model[:0] if value is None else value for value in values]
            return Ragged.from_rows(rows) if len(kinds) > 1 else as_column(rows)
    if (feature := _feature_of(values)) is not None:
        return coerce(values, feature, rounding=False)
    if len(kinds) > 1:
        names = {kind.__name__ for kind in kinds}
        raise DataError(f"it mixes values of the types {listing(sorted(names))}")
    return as_column(values)


def _feature_of(values: list[Any]) -> Feature | None:
    """Return the feature that an Arrow column of these values would get, if there is one."""
    kinds = set(map(type, values))
    nulls = tuple(filter(is_null_type, kinds))
    present = [value for value in values if not isinstance(value, nulls)] if nulls else values
    kinds.difference_update(nulls)

    def all_are(*bases: type) -> bool:
        return all(issubclass(kind, bases) for kind in kinds)

    if all_are(Number, np.bool_) and not (kinds and all_are(np.timedelta64)):
        return _number_feature(present, kinds, has_gaps=bool(nulls))
    if all_are(str) or all_are(bytes):
        return Text() if all_are(str) else Bytes()
    if all_are(date):
        return _time_feature(present)
    if all_are(np.datetime64) or all_are(np.timedelta64):
        return Tensor((), np.array(present).dtype)
    if all_are(timedelta):
        return Tensor((), "m8[us]")
    if all_are(list, tuple, np.ndarray) and all(getattr(row, "ndim", 1) for row in present):
        item = _feature_of(list(chain.from_iterable(present)))
        return None if item is None else Sequence(item)
    if all_are(dict):
        names = dict.fromkeys(chain.from_iterable(present))
        rows = [value if isinstance(value, dict) else {} for value in values]
        fields = {name: _feature_of([row.get(name) for row in rows]) for name in names}
        if fields and all(isinstance(n, str) and f is not None for n, f in fields.items()):
            return Schema(fields)
    return None


def _number_feature(numbers: list[Any], kinds: set[type], has_gaps: bool) -> Feature | None:
    if not kinds:
        return Tensor((), np.float64)
    dtype = np.result_type(*(float if kind.__name__ == "Decimal" else kind for kind in kinds))
    if dtype.kind == "O":
        return None
    if dtype.kind in "biu" and has_gaps:
        return Tensor((), np.float64)
    if kinds != {int}:
        return Tensor((), dtype)
    low, high = min(numbers), max(numbers)
    fitting = (
        t for t in (np.int64, np.uint64) if np.iinfo(t).min <= low and high <= np.iinfo(t).max
    )
    return next((Tensor((), each) for each in fitting), None)


def _time_feature(times: list[date]) -> Feature:
    if len({getattr(time, "tzinfo", None) is None for time in times}) > 1:
        raise DataError(
            "only some of its times have a zone. If the others are in UTC, convert it with "
            "pandas.to_datetime(column, utc=True)."
        )
    if not any(isinstance(time, datetime) for time in times):
        return Timestamp(unit="D")
    return Timestamp(unit="ns" if any(getattr(t, "nanosecond", 0) for t in times) else "us")
