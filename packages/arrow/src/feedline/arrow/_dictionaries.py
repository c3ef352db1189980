"""Arrow's dictionary arrays, in which each row is a code: the position of one distinct value."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from feedline.arrow._buffers import null_mask
from feedline.schema import TextColumn
from feedline.schema.columns import concatenate

_MOST_ENTRIES_A_ROW = 4


def is_worth_coding(array: Any) -> bool:
    """Whether to convert the entries of an array's dictionary in place of its rows."""
    if not isinstance(array, pa.DictionaryArray) or array.type.index_type != pa.int32():
        return False
    return 0 < len(array.dictionary) <= _MOST_ENTRIES_A_ROW * len(array)


def codes_of(array: Any) -> NDArray[np.int32]:
    return np.frombuffer(array.buffers()[1], np.int32, len(array), array.offset * 4)


def text_of_codes(array: Any, entries: TextColumn, gap: str) -> TextColumn:
    """Return the rows of an array, given the text of its dictionary and what a null becomes."""
    codes = codes_of(array).astype(np.int64)
    if array.null_count:
        codes[null_mask(array).nonzero()] = len(entries)
        entries = concatenate([entries, TextColumn.from_array([gap])])
    return entries.take(codes)


class LastDictionary:
    """What a dictionary was converted to. Each piece of a chunk comes with a copy of the same."""

    def __init__(self) -> None:
        self._last: tuple[Any, Any] | None = None

    def converted(self, dictionary: Any, convert: Callable[[Any], Any]) -> Any:
        last = self._last
        if last is None or not _has_same_bytes(last[0], dictionary):
            last = self._last = dictionary, convert(dictionary)
        return last[1]


def _has_same_bytes(first: Any, second: Any) -> bool:
    """`equals` compares value by value, and takes 0.0 for -0.0."""
    layouts = [(each.type, each.offset, len(each), each.buffers()) for each in (first, second)]
    return not first.type.num_fields and layouts[0] == layouts[1]
