"""Which rows of a column are equal, and which are missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._grouping import factorize_spans, number_words
from feedline.schema._json_column import JsonColumn
from feedline.schema._ragged import collate
from feedline.schema._spans import Indices, SpanColumn
from feedline.schema._strings import flatten_list
from feedline.schema._text import TextColumn
from feedline.schema.casting import TEXT


def factorize(column: NDArray[Any] | TextColumn) -> tuple[Indices, int]:
    """The rank of each value among the distinct ones, and how many of those there are.

    The ranks are those of `np.unique(column, return_inverse=True)`. Text sorts by its bytes.
    """
    if column.ndim != 1:
        raise ValueError(f"a column to factorize has one dimension, got the shape {column.shape}")
    if isinstance(column, TextColumn) or column.dtype == TEXT:
        text = TextColumn.from_array(column)
        return factorize_spans(text.data, text.offsets)
    if column.dtype.kind == "O":
        items = column.tolist()
        kinds = set(map(type, items))
        if kinds in ({bytes}, {str}):
            return factorize_spans(*flatten_list(items, bytes in kinds))
    if column.dtype.kind not in "biufmM" or column.itemsize > 8:
        distinct, codes = np.unique(column, return_inverse=True)
        return codes, len(distinct)
    # Equal bits are found by hashing. NumPy then sorts, and unites the two zeros and all NaNs.
    bits = column.view(f"i{column.itemsize}")
    words, codes = number_words(np.ascontiguousarray(bits, np.int64))
    distinct, ranks = np.unique(words.astype(bits.dtype).view(column.dtype), return_inverse=True)
    return ranks[codes], len(distinct)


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
