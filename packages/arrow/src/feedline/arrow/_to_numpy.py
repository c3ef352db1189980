"""Arrow arrays of any type as feedline's columns."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._buffers import (
    counts_in,
    unpack_bits,
    validity,
    validity_bits,
)
from feedline.arrow._dictionaries import LastDictionary, codes_of, is_worth_coding, text_of_codes
from feedline.arrow._features import dtype_of
from feedline.arrow._fields import is_json, is_list, is_text, items_of, plain
from feedline.arrow._flat import FlatConverter
from feedline.arrow._hugging_face import embedded_files
from feedline.arrow._json_values import JSON_VALUES, loaded_values
from feedline.schema import (
    Bytes,
    ClassLabel,
    Column,
    DataError,
    Feature,
    Hashed,
    Image,
    Json,
    Ragged,
    Schema,
    Sparse,
    SparseRows,
    Tensor,
    Text,
    Timestamp,
)
from feedline.schema.coercion import gap_value, group_items, item_feature
from feedline.schema.columns import Indices
from feedline.schema.stacking import stack_columns

# A user's feature may raise any of these for a value of another type than it expects.
_REFUSALS = (pa.ArrowNotImplementedError, ValueError, AttributeError, TypeError, ArithmeticError)
_NUMBER_ARRAYS = pa.IntegerArray, pa.FloatingPointArray, pa.TimestampArray
_TEXT_ARRAYS = pa.StringArray, pa.LargeStringArray


@dataclass(frozen=True)
class Converter(FlatConverter):
    """Makes columns of one feature."""

    last_dictionary: LastDictionary | None = None
    """Where to keep what a dictionary was converted to, for the arrays that follow."""

    def __call__(self, array: Any) -> Column:
        try:
            if (column := self._usual_column(array)) is not None:
                return column
            if array.type == JSON_VALUES:
                loaded: Column = self._coerce(loaded_values(plain(array)))
                return loaded
            if (coded := self.coded(array)) is not None:
                return stack_columns([coded], np.int64).reshape(-1)
            return self._column(plain(array))
        except DataError:
            raise
        except _REFUSALS as error:
            raise DataError(f"it cannot be read as {self.feature!r}: {error}") from None

    def _usual_column(self, array: Any) -> Column | None:
        """Convert text, and numbers and times that have the wanted dtype, as most columns do."""
        feature = self.feature
        if type(feature) is Text and self.text_as_bytes:
            is_plain = isinstance(array, _TEXT_ARRAYS)
            return self._text_column(array) if is_plain else self._decoded_text(array)
        if type(feature) not in (Tensor, Timestamp) or not isinstance(array, _NUMBER_ARRAYS):
            return None
        if feature.shape or dtype_of(array.type) != feature.dtype:
            return None
        if not array.null_count:
            return self._numbers(array, None)
        if feature.dtype.kind != "f" or self.default is not None:
            return None
        valid = unpack_bits(array.buffers()[0], array)
        values = self._numbers(array, valid)
        values[(~valid).nonzero()] = np.nan
        return values

    def coded(self, array: Any) -> Any:
        """Return a dictionary's codes and the id of each, for `stack_columns`, if that pays."""
        if not isinstance(self.feature, Hashed | ClassLabel) or not is_worth_coding(array):
            return None
        with suppress(DataError):  # A value that fits no class may be one that no row has.
            ids = self._entries(array.dictionary)
            gap = gap_value(self.feature, self.default) if array.null_count else None
            return codes_of(array), validity_bits(array), array.offset, gap, ids
        return None

    def _decoded_text(self, array: Any) -> Column | None:
        """Take each row from the dictionary, whose text is checked only once."""
        if is_worth_coding(array) and is_text(array.type.value_type):
            with suppress(DataError, IndexError):  # The general way finds the row of a bad entry.
                gap = str(gap_value(self.feature, self.default)) if array.null_count else ""
                return text_of_codes(array, self._entries(array.dictionary), gap)
        return None

    def _entries(self, dictionary: Any) -> Any:
        convert = replace(self, owns_buffers=False, last_dictionary=None)
        if self.last_dictionary is None:
            return convert(dictionary)
        return self.last_dictionary.converted(dictionary, convert)

    def _column(self, array: Any) -> Column:
        if is_json(array.type):
            array = array.storage
        feature, kind = self.feature, array.type
        if isinstance(feature, Json):
            return self._json_column(array)
        if types.is_struct(kind) and kind.num_fields:
            return self._from_struct(array)
        if types.is_null(kind) or types.is_struct(kind):
            array = pa.nulls(len(array))
            if isinstance(feature, Schema):
                return self._from_struct(array)
            if feature.shape:
                array = pa.nulls(len(array), pa.list_(pa.null()))
        if is_list(array.type) and (item := item_feature(feature)) is not None:
            return self._from_lists(array, item)
        if feature.shape or is_list(array.type) or isinstance(feature, Schema):
            column: Column = self._coerce(array.to_pylist())
            return column
        if self.text_as_bytes and type(feature) is Text and is_text(array.type):
            return self._text_column(array)
        return self._scalars(array)

    def _from_struct(self, array: Any) -> Column:
        """Convert structs, or an array of the null type."""
        feature, absent = self.feature, pa.nulls(len(array))
        parts = {}
        if array.type.num_fields:
            parts = dict(zip((field.name for field in array.type), array.flatten(), strict=True))

        def part(name: str, wanted: Feature) -> Any:
            return replace(self, feature=wanted)(parts.get(name, absent))

        if isinstance(feature, Schema):
            return {name: part(name, own) for name, own in feature.items()}
        if isinstance(feature, Bytes | Image) and parts.keys() == {"bytes", "path"}:
            return self(embedded_files(parts))
        values = Tensor((None,), feature.dtype)
        if isinstance(feature, Sparse) and parts.keys() == {"indices", "data"}:
            data, indices = part("data", values), part("indices", Tensor((None,), np.int64))
            if not np.array_equal(data.offsets, indices.offsets):
                raise DataError("a sparse row must have as many indices as values")
            return SparseRows.from_ragged(data, indices, feature.size)
        if None in feature.shape[1:] and parts.keys() == {"data", "shape"}:
            data = part("data", values)
            shapes = part("shape", Tensor((len(feature.shape),), np.int64))
            if not np.array_equal(shapes.prod(axis=1), data.lengths):
                raise DataError("a row's values do not fill its shape")
            return Ragged(data.values, data.offsets, shapes)
        rows = array.to_pylist()
        if isinstance(feature, Sparse):  # A struct has a field for each index of any row.
            rows = [{k: v for k, v in (row or {}).items() if v is not None} for row in rows]
        column: Column = self._coerce(rows)
        return column

    def _from_lists(self, array: Any, item: Feature) -> Column:
        feature, valid = self.feature, validity(array)
        length = feature.shape[0]
        # Rows of a fixed length are an array with one more dimension, which a TextColumn lacks.
        text_as_bytes = self.text_as_bytes and length is None
        items = replace(self, feature=item, text_as_bytes=text_as_bytes)(items_of(array))
        lengths = _lengths(array)
        present = lengths if valid is None else lengths[valid]
        if length is not None and len(wrong := present[present != length]):
            raise DataError(f"a list of {wrong[0]} items does not fit the shape {feature.shape}")
        if length is None or valid is None:
            return group_items(items, feature, lengths)
        return self._with_null_rows(items, lengths, valid)

    def _with_null_rows(self, items: Column, lengths: Indices, valid: NDArray[np.bool_]) -> Column:
        """Make rows of a fixed length, where a null is a gap in each of its values."""
        if isinstance(items, dict):
            return {n: self._with_null_rows(part, lengths, valid) for n, part in items.items()}
        if not isinstance(items, np.ndarray):
            return Ragged.from_lengths(items, lengths)
        shape = (self.feature.shape[0] or 0, *items.shape[1:])
        rows = np.empty((len(valid), *shape), items.dtype)
        rows[valid] = items.reshape(valid.sum(), *shape)
        rows[~valid] = gap_value(Tensor((), items.dtype), self.default)
        return rows


def _lengths(lists: Any) -> Indices:
    """Return the length of each list, with 0 for a null."""
    if not lists.null_count and isinstance(lists, pa.FixedSizeListArray):
        return np.full(len(lists), lists.type.list_size, np.int64)
    if not lists.null_count and len(lists) and isinstance(lists, pa.ListArray | pa.LargeListArray):
        return np.diff(counts_in(lists.offsets))
    return counts_in(lists.value_lengths())
