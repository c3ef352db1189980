"""Blocks from the datasets, dicts and frames that a preprocessor is given, and their names."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

import numpy as np

from feedline.preprocess._frames import column_of
from feedline.schema import Block, ClassLabel, Column, DataError, Feature, Hashed, JsonColumn
from feedline.schema.columns import materialize, row_count
from feedline.schema.errors import NameFinder, listing, unknown_column
from feedline.schema.gaps import read_gaps


def column_names(columns: str | Iterable[str], owner: str) -> list[str]:
    if isinstance(columns, set | frozenset):
        raise TypeError("a set has another order in each run; pass a list of columns")
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{owner} needs one or more column names")
    return names


def in_columns(names: Sequence[str], error: DataError) -> DataError:
    return DataError(f"{'column' if len(names) == 1 else 'columns'} {listing(names)}: {error}")


class naming_columns:
    """Puts the columns' names before the message of a `DataError` that is raised within it.

    It is entered for each column of each block, and a class is quicker at that than a generator.
    """

    def __init__(self, *names: str):
        self._names = names

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, DataError):
            raise in_columns(self._names, error) from None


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
    if hasattr(type(source), "declared_features"):  # It is a Dataset, and not a bare source.
        tables = source.blocks(names, keeps_bytes=True, read_only=True)
    elif is_dataset(source):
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
        columns = {}
        for name in names or block.keys():
            values = block[find_name(name, block, owner)]
            with naming_columns(name):
                columns[name] = column_of(
                    values.to_array() if isinstance(values, JsonColumn) else values
                )
        if row_count(columns):
            yield columns


def own_name(name: str, known: Any) -> str | None:
    """Return the column's name in `known`, where it may be in another letter case."""
    return name if name in known else NameFinder(map(str, known.keys())).find(name)


def find_name(name: str, known: Any, owner: str = "Preprocessor") -> str:
    if name in known:
        return name
    if (own := own_name(name, known)) is None:
        raise unknown_column(name, map(str, known.keys()), owner)
    return own


def by_gap_rules(column: Column, feature: Feature) -> Column:
    """Apply the source's `na_values` and `defaults`. If they change nothing, return the column."""
    array = materialize(column)
    if not isinstance(array, np.ndarray) or isinstance(feature, ClassLabel | Hashed):
        return column
    changed = read_gaps(feature.gaps, array, feature.dtype.kind in "TO")
    return column if changed is array else changed


def is_dataset(source: Any) -> bool:
    return hasattr(type(source), "blocks")
