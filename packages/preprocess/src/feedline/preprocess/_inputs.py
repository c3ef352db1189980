"""Columns from the dicts, frames and arrays that a preprocessor is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from feedline.schema import ClassLabel, Column, DataError, Feature, Hashed
from feedline.schema.columns import as_column, materialize
from feedline.schema.errors import NameFinder, unknown_column
from feedline.schema.gaps import is_null_type, read_gaps


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"column {name!r}: {error}") from None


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


def find_name(name: str, known: Any) -> str:
    """Return the column's name in `known`, where it may be in another letter case."""
    own = name if name in known else NameFinder(map(str, known.keys())).find(name)
    if own is None:
        raise unknown_column(name, map(str, known.keys()), "Preprocessor")
    return own


def column_of(values: Any) -> Column:
    if isinstance(values, list | tuple) and any(value is None for value in values):
        return np.array(values, object)
    if (items := _items_among_nulls(values)) is not None:
        return np.fromiter(items, object, len(items))
    return as_column(values)


def _items_among_nulls(series: Any) -> list[Any] | None:
    """List an Arrow, Polars or pandas column if it has nulls that NumPy would not keep apart."""
    nulls = getattr(series, "null_count", None) or getattr(series, "hasnans", False)
    if not (nulls() if callable(nulls) else nulls):
        return None
    is_arrow = hasattr(series, "to_pylist")
    kind = str(series.type if is_arrow else series.dtype).lower()
    if kind.startswith(("float", "double", "halffloat", "timestamp", "date")):
        return None
    if kind == "category":  # pandas would list integers as floats.
        categories = [*series.cat.categories.to_list(), None]
        return [categories[code] for code in series.cat.codes.to_list()]
    items = series.to_pylist() if is_arrow else series.to_list()
    return [None if is_null_type(type(item)) else item for item in items]


def by_gap_rules(column: Column, feature: Feature) -> Column:
    """Apply the source's `na_values` and `defaults`. If they change nothing, return the column."""
    array = materialize(column)
    if not isinstance(array, np.ndarray) or isinstance(feature, ClassLabel | Hashed):
        return column
    changed = read_gaps(feature.gaps, array, feature.dtype.kind in "TO")
    return column if changed is array else changed


def is_dataset(source: Any) -> bool:
    return hasattr(type(source), "blocks")
