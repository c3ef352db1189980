"""Arrow tables as blocks of masked arrays, for writers of text formats that know no Arrow."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._buffers import byte_spans, null_mask
from feedline.arrow._export import ArrowExport
from feedline.arrow._features import dtype_of
from feedline.arrow._fields import is_binary, is_json, is_text, plain
from feedline.arrow._spelling import needs_spelling, spelled
from feedline.arrow._to_arrow import naming_column
from feedline.arrow._to_numpy import Converter
from feedline.core.extend import MaskedText
from feedline.schema import Bytes, Feature, Text, TextColumn, as_feature


class MaskedExport:
    """Each null is masked, so integers stay integers, and NaN and empty text are values.

    `schema` gives the columns' shapes and class names. The dtypes are those of the stored values,
    and text for values that NumPy has no exact type for, such as decimals and zoned times.
    """

    def __init__(self, tables: ArrowExport):
        self._tables, self.schema = tables, tables.columns.schema

    def blocks(self) -> Iterator[dict[str, Any]]:
        return self._blocks(lambda array: _masked(plain(array)), as_codes=False)

    def stored_blocks(self) -> Iterator[dict[str, Any]]:
        return self._blocks(_masked_or_bytes, as_codes=True)

    def _blocks(self, convert: Callable[[Any], Any], as_codes: bool) -> Iterator[dict[str, Any]]:
        for arrays in self._tables.arrays(as_codes):
            block = {}
            for name, array in zip(self._tables.schema.names, arrays, strict=True):
                with naming_column(name):
                    block[name] = convert(array)
            yield block


def _masked_or_bytes(array: Any) -> Any:
    if isinstance(array, pa.DictionaryArray) and (coded := _coded_text(array)) is not None:
        return coded
    array = plain(array)
    kind = array.type
    if len(array) and (types.is_integer(kind) or types.is_floating(kind)):
        return np.ma.MaskedArray(stored_numbers(array), null_mask(array))
    if needs_spelling(kind):
        array = spelled(array)
    if not is_text(array.type):
        return _masked(array)
    return MaskedText(stored_text(array), null_mask(array))


def _coded_text(array: Any) -> MaskedText | None:
    """Return None unless each code, even that of a null, stands for some text."""
    entries = array.dictionary
    if not is_text(entries.type) or entries.null_count or not len(array):
        return None
    codes = stored_numbers(array.indices)
    if not 0 <= codes.min() <= codes.max() < len(entries):
        return None
    return MaskedText(stored_text(entries), null_mask(array), codes.astype(np.int32, copy=False))


def stored_numbers(array: Any) -> NDArray[Any]:
    """Return the values as they lie. That of a null may be anything."""
    dtype = dtype_of(array.type)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def stored_text(array: Any) -> TextColumn:
    return TextColumn(*byte_spans(array, is_text=True, is_trusted=True))


def _masked(array: Any) -> Any:
    """Convert an array in which every row has the same number of values."""
    array = array.storage if is_json(array.type) else array
    kind = array.type
    if types.is_struct(kind) and kind.num_fields:
        parts = zip(kind.names, array.flatten(), strict=True)
        return {name: _masked(plain(part)) for name, part in parts}
    is_null = null_mask(array)
    if types.is_fixed_size_list(kind):
        items = array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)
        return _in_rows(_masked(plain(items)), kind.list_size, is_null)
    if types.is_null(kind) or types.is_struct(kind):
        return np.ma.MaskedArray(np.zeros(len(array)), True)
    if needs_spelling(kind):
        array = spelled(array)
    feature = _feature(array.type)
    # Any default will do, since the mask hides it.
    default = 0 if feature.dtype.kind in "biu" else None
    return np.ma.MaskedArray(Converter(feature, default)(array), is_null)


def _feature(kind: Any) -> Feature:
    if is_text(kind):
        return Text()
    return Bytes() if is_binary(kind) else as_feature(dtype_of(kind))


def _in_rows(items: Any, length: int, is_null: Any) -> Any:
    if isinstance(items, dict):
        return {name: _in_rows(part, length, is_null) for name, part in items.items()}
    rows = items.reshape(len(is_null), length, *items.shape[1:])
    rows[is_null] = np.ma.masked
    return rows
