"""Which rows of a column are equal, and which are missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._grouping import sorted_order
from feedline.schema._json_column import JsonColumn
from feedline.schema._ragged import collate
from feedline.schema._spans import Indices, SpanColumn
from feedline.schema._strings import flatten_list
from feedline.schema._text import TextColumn
from feedline.schema.casting import TEXT
from feedline.schema.errors import DataError, listing
from feedline.schema.key_table import KeyTable


def factorize(column: NDArray[Any] | TextColumn, in_order: bool = True) -> tuple[Indices, int]:
    """A number for each value that equal values share, and how many distinct ones there are.

    With `in_order`, the numbers are those of `np.unique(column, return_inverse=True)`, and text
    sorts by its bytes. Without, they may be in any order, which spares the sorting. None and NaN
    are one value, which comes last.

    Raises:
        DataError: If the values are objects that have no order, such as numbers among text.
    """
    if column.ndim != 1:
        raise ValueError(f"a column to factorize has one dimension, got the shape {column.shape}")
    if isinstance(column, TextColumn) or column.dtype == TEXT:
        text = TextColumn.from_array(column)
        return _factorize_spans((text.data, text.offsets), in_order)
    if column.dtype.kind in "OT":
        return _factorize_objects(column.astype(object, copy=False), in_order)
    if column.dtype.kind not in "biufmM" or column.itemsize > 8 or not len(column):
        distinct, codes = np.unique(column, return_inverse=True)
        return codes, len(distinct)
    return _factorize_numbers(column, in_order)


def _factorize_objects(column: NDArray[Any], in_order: bool) -> tuple[Indices, int]:
    items = column.tolist()
    kinds = set(map(type, items))
    if kinds in ({bytes}, {str}):
        return _factorize_spans(flatten_list(items, bytes in kinds), in_order)
    try:
        # A NaN among objects would derail the sorting, and equal values would end up apart.
        is_gap = (column != column) | np.equal(column, np.array(None))
        if not is_gap.any():
            distinct, codes = np.unique(column, return_inverse=True)
            return codes, len(distinct)
    except (TypeError, ValueError):
        names = listing(sorted(kind.__name__ for kind in kinds))
        raise DataError(f"values of the types {names} cannot be put in order") from None
    own, count = _factorize_objects(column[~is_gap], in_order)
    codes = np.full(len(column), count, np.int64)
    codes[~is_gap] = own
    return codes, count + 1


def _factorize_spans(
    spans: tuple[NDArray[np.uint8], Indices], in_order: bool
) -> tuple[Indices, int]:
    table = KeyTable(numbers_empty=True)
    codes = table.add(spans)
    codes -= 1
    if not in_order:
        return codes, table.size
    ranks = np.empty(table.size, np.int64)
    ranks[sorted_order(*table.entries()[:2])] = np.arange(table.size)
    return ranks.take(codes), table.size


def _factorize_numbers(column: NDArray[Any], in_order: bool) -> tuple[Indices, int]:
    # Times often rise, and are all different, which is the worst case for hashing.
    if column[0] <= column[-1] and (column[:-1] <= column[1:]).all():
        codes = np.zeros(len(column), np.int64)
        np.cumsum(column[:-1] != column[1:], out=codes[1:])
        return codes, int(codes[-1]) + 1
    bits, table = column.view(f"i{column.itemsize}"), KeyTable()
    codes = table.add(np.ascontiguousarray(bits, np.int64))
    codes -= 1
    if not in_order and column.dtype.kind in "iumM":
        return codes, table.size
    # NumPy sorts the distinct bits, and unites the two zeros and all NaNs.
    values = table.entries()[0].view(np.int64).astype(bits.dtype).view(column.dtype)
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks.take(codes), len(distinct)


def missing_rows(column: Any) -> NDArray[np.bool_]:
    """Whether each row of a column or block holds NaN, NaT, None, or empty text or bytes."""
    missing: NDArray[np.bool_]
    if isinstance(column, list):
        return missing_rows(collate(column))
    if isinstance(column, JsonColumn):
        return missing_rows(column.to_array())
    if isinstance(column, dict):
        fields = [missing_rows(field) for field in column.values()]
        missing = np.logical_or.reduce(fields) if fields else np.zeros(0, bool)
    elif isinstance(column, TextColumn):
        missing = column.offsets[1:] == column.offsets[:-1]
    elif isinstance(column, SpanColumn):
        offsets, (values, *_), _ = column._buffers()
        missing_before = np.searchsorted(np.flatnonzero(missing_rows(values)), offsets)
        missing = missing_before[1:] != missing_before[:-1]
    elif column.dtype.kind in "biu":
        missing = np.zeros(len(column), bool)
    else:
        missing = _missing_values(column)
        if missing.ndim > 1:
            missing = np.logical_or.reduce(missing, tuple(range(1, missing.ndim)))
    return missing


def _missing_values(array: NDArray[Any]) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = array == "" if array.dtype.kind == "T" else array != array
    if array.dtype.kind == "O":
        missing |= np.equal(array, np.array(None)) | (array == b"") | (array == "")
    return missing
