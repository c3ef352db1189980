"""Columns from the dicts, frames and arrays that a preprocessor is given."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np

from feedline.schema import (
    Block,
    ClassLabel,
    Column,
    DataError,
    Feature,
    Hashed,
    Timestamp,
    as_feature,
    feature_of,
)
from feedline.schema.columns import as_column, materialize, row_count
from feedline.schema.errors import NameFinder, listing, unknown_column
from feedline.schema.gaps import is_gap, is_null_type, read_gaps

_HOLD_GAPS = ("float", "double", "halffloat", "timestamp", "date", "duration", "timedelta")
"""The types of data frames whose nulls become NaN or NaT."""


def column_names(columns: str | Iterable[str], owner: str) -> list[str]:
    if isinstance(columns, set | frozenset):
        raise TypeError("a set has another order in each run; pass a list of columns")
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{owner} needs one or more column names")
    return names


def in_columns(names: Sequence[str], error: DataError) -> DataError:
    return DataError(f"{'column' if len(names) == 1 else 'columns'} {listing(names)}: {error}")


@contextmanager
def naming_columns(*names: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise in_columns(names, error) from None


def as_block(table: Any) -> Any:
    """Return the columns by name of a dict, a DataFrame, an Arrow table or a structured array."""
    if hasattr(table, "keys"):
        return table
    if isinstance(table, np.ndarray):
        if not table.dtype.names:
            raise TypeError(
                "a preprocessor finds its columns by name, and a plain array has no names. Pass a "
                "dict such as dict(zip(names, array.T)), or decode the request with "
                "schema=preprocessor.input_schema."
            )
        return {name: table[name] for name in table.dtype.names}
    if is_dataset(table):
        return None
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    return None if names is None else {name: table[name] for name in names}


def blocks_of(source: Any, names: list[str] | None, owner: str) -> Generator[Block, None, None]:
    """Yield the columns `names`, or all, of a dataset, a table or an iterable of tables."""
    names = names and list(dict.fromkeys(names))
    if is_dataset(source):
        tables = source.blocks(names)
    else:
        is_iterable = isinstance(source, Iterable) and not isinstance(source, str)
        is_several = is_iterable and as_block(source) is None
        tables = source if is_several else [source]
    for table in tables:
        if (block := as_block(table)) is None:
            raise TypeError(
                f"{owner} takes a Dataset, a dict of columns, a DataFrame, or an iterable of "
                f"those; got a {type(table).__name__}"
                + ("" if table is source else f" in a {type(source).__name__}")
            )
        columns = {n: column_of(block[find_name(n, block, owner)]) for n in names or block.keys()}
        if row_count(columns):
            yield columns


def own_name(name: str, known: Any) -> str | None:
    """Return the column's name in `known`, where it may be in another letter case."""
    return name if name in known else NameFinder(map(str, known.keys())).find(name)


def find_name(name: str, known: Any, owner: str = "Preprocessor") -> str:
    if (own := own_name(name, known)) is None:
        raise unknown_column(name, map(str, known.keys()), owner)
    return own


def is_one_row(value: Any, dimensions: int) -> bool:
    """Whether this is one row's value, which has so many `dimensions`, and not a column."""
    if isinstance(value, list | tuple):
        value = column_of(value)
    return len(np.shape(value)) == dimensions


def column_of(values: Any) -> Column:
    if isinstance(values, list | tuple) and any(value is None for value in values):
        return np.array(values, object)
    if getattr(getattr(values, "dtype", None), "tz", None):
        return _in_utc(values)
    if (items := _items_among_nulls(values)) is not None:
        return np.fromiter(items, object, len(items))
    return as_column(values)


def _in_utc(series: Any) -> Column:
    """NumPy would make an object of each of pandas' times that has a zone."""
    times = np.asarray(series, series.dtype.base)
    microseconds = times.astype("datetime64[us]")
    return microseconds if np.array_equal(microseconds, times, equal_nan=True) else times


def _items_among_nulls(series: Any) -> list[Any] | None:
    """List an Arrow, Polars or pandas column if it has nulls that NumPy would not keep apart."""
    nulls = getattr(series, "null_count", None) or getattr(series, "hasnans", False)
    if not (nulls() if callable(nulls) else nulls):
        return None
    is_arrow = hasattr(series, "to_pylist")
    kind = str(series.type if is_arrow else series.dtype).lower()
    if kind.startswith(_HOLD_GAPS):
        return None
    if kind == "category":  # pandas would list integers as floats.
        categories = [*series.cat.categories.to_list(), None]
        return [categories[code] for code in series.cat.codes.to_list()]
    items = series.to_pylist() if is_arrow else series.to_list()
    return [None if is_null_type(type(item)) else item for item in items]


def seen_feature(column: Column) -> Feature:
    """Return the feature of a column, in which gaps may have made the values Python objects."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "O" and column.ndim == 1:
        value = next((value for value in column if not is_gap(value)), None)
        if isinstance(value, date):
            return Timestamp()
        if isinstance(value, Integral) and all(
            isinstance(v, Integral) or is_gap(v) for v in column
        ):
            largest = max(v for v in column if not is_gap(v))
            return as_feature(np.int64 if largest < 2**63 else np.uint64)
        if isinstance(value, str | Real):
            return as_feature(str if isinstance(value, str) else np.float64)
    return feature_of(column)


def by_gap_rules(column: Column, feature: Feature) -> Column:
    """Apply the source's `na_values` and `defaults`. If they change nothing, return the column."""
    array = materialize(column)
    if not isinstance(array, np.ndarray) or isinstance(feature, ClassLabel | Hashed):
        return column
    changed = read_gaps(feature.gaps, array, feature.dtype.kind in "TO")
    return column if changed is array else changed


def is_dataset(source: Any) -> bool:
    return hasattr(type(source), "blocks")
