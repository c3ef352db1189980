"""What can be done to any column: count, slice, gather, concatenate, collate and compare.

A column is an ndarray, a `Ragged`, a `SparseRows` or a dict of columns. Between the stages of a
pipeline it may also be a `TextColumn`, a `JsonColumn`, or a list of rows not yet collated.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from numpy.typing import NDArray

from feedline.schema._compare import factorize, missing_rows
from feedline.schema._csr import SparseRows
from feedline.schema._flattening import flatten_views
from feedline.schema._gather import Locator, gather
from feedline.schema._grouping import sorted_order
from feedline.schema._json_column import JsonColumn, dump_json, holds_json
from feedline.schema._parts import Parts, group_rows, interleave, read_parts
from feedline.schema._ragged import Ragged, collate
from feedline.schema._rowwise import concatenate, row_count, rows_of, slice_rows
from feedline.schema._slicing import split_rows
from feedline.schema._spans import Indices
from feedline.schema._text import (
    TextColumn,
    flatten_text,
    materialize,
    to_byte_strings,
)
from feedline.schema.casting import as_array
from feedline.schema.errors import DataError, excerpt

__all__ = [
    "Block",
    "Column",
    "Indices",
    "Locator",
    "Parts",
    "as_column",
    "collate",
    "concatenate",
    "dump_json",
    "factorize",
    "flatten_text",
    "flatten_views",
    "gather",
    "group_rows",
    "holds_json",
    "interleave",
    "materialize",
    "missing_rows",
    "read_parts",
    "row_count",
    "rows_of",
    "slice_rows",
    "sorted_order",
    "split_rows",
    "to_byte_strings",
]

Column: TypeAlias = (
    NDArray[Any] | Ragged | SparseRows | TextColumn | JsonColumn | list[Any] | dict[str, "Column"]
)
Block: TypeAlias = dict[str, Column]


def as_column(values: Any) -> Column:
    """A column from an array, a list of rows, a SciPy matrix, or a dict of those."""
    if isinstance(values, Ragged | SparseRows | TextColumn | JsonColumn):
        return values
    if isinstance(values, Mapping):
        return {name: as_column(part) for name, part in values.items()}
    if hasattr(values, "tocsr"):
        return SparseRows.from_scipy(values)
    if isinstance(values, list | tuple):
        column: Column = collate(list(values))
        return column
    array = as_array(values)
    if not array.ndim:
        raise DataError(f"{excerpt(values)} is one value, not a column of rows")
    return array
