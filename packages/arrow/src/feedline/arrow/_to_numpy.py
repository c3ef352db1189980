"""Arrow arrays as feedline's columns. This takes them apart; `coerce` gives the values' meaning.

Buffers are read directly: `to_numpy` gives read-only views and makes an object of each string.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline import parse
from feedline.arrow._buffers import (
    Mask,
    byte_spans,
    null_mask,
    unpack_bits,
    validity,
    validity_bits,
)
from feedline.arrow._dictionaries import LastDictionary, codes_of, is_worth_coding
from feedline.arrow._features import dtype_of
from feedline.arrow._fields import is_binary, is_json, is_list, is_text, items_of, plain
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
    JsonColumn,
    Ragged,
    Schema,
    Sparse,
    SparseRows,
    Tensor,
    Text,
    TextColumn,
    Timestamp,
)
from feedline.schema.coercion import coerce, gap_value, group_items, item_feature, takes_text
from feedline.schema.columns import Indices, concatenate, gather
from feedline.schema.gaps import GapRule
from feedline.schema.stacking import stack_columns

# A user's feature may raise any of these for a value of another type than it expects.
_REFUSALS = (pa.ArrowNotImplementedError, ValueError, AttributeError, TypeError, ArithmeticError)
_NUMBER_ARRAYS = pa.IntegerArray, pa.FloatingPointArray, pa.TimestampArray
_TEXT_ARRAYS = pa.StringArray, pa.LargeStringArray


@dataclass(frozen=True)
class Converter:
    """Makes columns of one feature."""

    feature: Feature
    default: Any = None
    """What a null becomes. Without it: NaN, NaT or empty where the type has those."""
    rounding: bool = False
    """Whether the user chose the type, and so accepts the nearest float."""
    owns_buffers: bool = False
    """Whether nothing else will see the arrays, so that their memory can be handed on."""
    read_only: bool = False
    """Whether the result may refer to the arrays' memory, unchecked, as nothing writes to it."""
    holds_ids: bool = False
    """Whether the numbers of a `ClassLabel` are ids, even where they spell a class's name."""
    text_as_bytes: bool = False
    """Whether text may be given as a `TextColumn`, which only a pipeline takes."""
    is_validated: bool = False
    """Whether the offsets and the UTF-8 of the arrays have been checked."""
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
            if isinstance(array, _TEXT_ARRAYS):
                return self._text_column(array)
            return self._decoded_text(array) if is_worth_coding(array) else None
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
        if not is_text(array.type.value_type):
            return None
        with suppress(DataError, IndexError):  # The general way finds the row of a bad entry.
            entries, codes = self._entries(array.dictionary), codes_of(array).astype(np.int64)
            if array.null_count:
                codes[null_mask(array).nonzero()] = len(entries)
                gap = TextColumn.from_array([str(gap_value(self.feature, self.default))])
                entries = concatenate([entries, gap])
            column: Column = gather(entries, codes)
            return column
        return None

    def _entries(self, dictionary: Any) -> Any:
        convert = replace(self, owns_buffers=False, last_dictionary=None)
        if self.last_dictionary is None:
            return convert(dictionary)
        return self.last_dictionary.converted(dictionary, convert)

    def _coerce(self, values: Any, valid: Mask = None) -> Any:
        return coerce(
            values,
            self.feature,
            None if valid is None else ~valid,
            parser=parse,
            rules=(GapRule(default=self.default, nulls_only=True),),
            rounding=self.rounding,
            holds_ids=self.holds_ids,
        )

    def _convert_as(self, feature: Feature, array: Any) -> Any:
        return replace(self, feature=feature)(array)

    def _column(self, array: Any) -> Column:
        if is_json(array.type):
            array = array.storage
        feature, kind = self.feature, array.type
        if isinstance(feature, Json):
            return self._json_column(array)
        if types.is_struct(kind) and kind.num_fields:
            parts = dict(zip((field.name for field in kind), array.flatten(), strict=True))
            return self._from_struct(parts, array)
        if types.is_null(kind) or types.is_struct(kind):
            array = pa.nulls(len(array))
            if isinstance(feature, Schema):
                return self._from_struct({}, array)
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

    def _json_column(self, array: Any) -> Column:
        if not is_text(array.type):
            return self._coerce(array.to_pylist())  # type: ignore[no-any-return]
        default = None if self.default is None else JsonColumn.from_array([self.default])
        text = Converter(Text(), None if default is None else default.data.tobytes().decode())
        column = JsonColumn.from_text(text._text_column(array))
        return column if self.text_as_bytes else column.to_array()

    def _text_column(self, array: Any) -> TextColumn:
        if array.null_count and self.default is not None:
            default = str(gap_value(self.feature, self.default))
            array = array.cast(pa.large_string()).fill_null(default) if default else array
        data, offsets = byte_spans(array, True, is_trusted=self.read_only or self.is_validated)
        # Arrow lets a null cover bytes, though writers leave it empty.
        if array.null_count and (null_mask(array) & (offsets[1:] != offsets[:-1])).any():
            return self._text_column(array.cast(pa.large_string()).fill_null(""))
        can_share = self.read_only or (self.owns_buffers and data.flags.writeable)
        return TextColumn(data if can_share else data.copy(), offsets)

    def _from_struct(self, parts: dict[str, Any], array: Any) -> Column:
        feature, absent = self.feature, pa.nulls(len(array))
        if isinstance(feature, Schema):
            return {
                name: self._convert_as(part, parts.get(name, absent))
                for name, part in feature.items()
            }
        if isinstance(feature, Bytes | Image) and parts.keys() == {"bytes", "path"}:
            return self(embedded_files(parts))
        values, counts = Tensor((None,), feature.dtype), Tensor((None,), np.int64)
        if isinstance(feature, Sparse) and parts.keys() == {"indices", "data"}:
            data = self._convert_as(values, parts["data"])
            indices = self._convert_as(counts, parts["indices"])
            if not np.array_equal(data.offsets, indices.offsets):
                raise DataError("a sparse row must have as many indices as values")
            return SparseRows.from_ragged(data, indices, feature.size)
        if None in feature.shape[1:] and parts.keys() == {"data", "shape"}:
            data = self._convert_as(values, parts["data"])
            shapes = self._convert_as(Tensor((len(feature.shape),), np.int64), parts["shape"])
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
        convert = replace(self, feature=item, text_as_bytes=self.text_as_bytes and length is None)
        items, lengths = convert(items_of(array)), _lengths(array)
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

    def _scalars(self, array: Any) -> Column:
        feature, kind, valid = self.feature, array.type, validity(array)
        has_text = is_text(kind) or is_binary(kind)
        cells: Any
        if types.is_null(kind):
            cells = TextColumn(np.empty(0, np.uint8), np.zeros(len(array) + 1, np.int64))
        elif isinstance(feature, Hashed) and types.is_floating(kind):
            return self._hashed_floats(array, valid)
        elif takes_text(feature) or (has_text and isinstance(feature, Tensor | Timestamp)):
            cells = TextColumn(*byte_spans(array, is_text=feature.dtype.kind == "T"))
        elif has_text or not isinstance(feature, Tensor | Timestamp | ClassLabel):
            return self._value_by_value(array)
        else:
            cells = self._numbers(self._without_decimals(array), valid)
        column: Column = self._coerce(cells, valid)
        return column

    def _without_decimals(self, array: Any) -> Any:
        if not types.is_decimal(array.type):
            return array
        wants_floats = self.rounding and self.feature.dtype.kind == "f"
        if dtype_of(array.type).kind == "i" and not wants_floats:
            return array.cast(pa.int64())
        # Through text, as Arrow's own cast may miss the nearest float.
        return array.cast(pa.string()).cast(pa.float64())

    def _hashed_floats(self, array: Any, valid: Mask) -> NDArray[Any]:
        """Whole floats are ids. The hashes of the others are of Arrow's spelling of them."""
        buckets: NDArray[Any] = self._coerce(TextColumn(*byte_spans(array, is_text=True)), valid)
        values = self._numbers(array, valid)
        is_id = np.isnan(values) | (np.isfinite(values) & (values == np.floor(values)))
        if valid is not None:
            is_id &= valid
        buckets[is_id] = self._coerce(values[is_id])
        return buckets

    def _numbers(self, array: Any, valid: Mask) -> NDArray[Any]:
        dtype, buffer = dtype_of(array.type), array.buffers()[1]
        if not len(array):
            return np.empty(0, dtype)
        if dtype.kind == "b":
            return unpack_bits(buffer, array)
        width = array.type.byte_width
        stored = dtype if width == dtype.itemsize else np.dtype(f"i{width}")
        values: NDArray[Any] = np.frombuffer(buffer, stored, len(array), array.offset * width)
        is_own = self.owns_buffers and values.flags.writeable
        can_share = is_own or (self.read_only and valid is None)
        return values if can_share and stored == dtype else values.astype(dtype)

    def _value_by_value(self, array: Any) -> Column:
        """Convert each distinct value once, for class names and for a user's own feature."""
        coded = array.dictionary_encode(null_encoding="encode")
        column: Column = gather(self._coerce(coded.dictionary.to_pylist()), _counts(coded.indices))
        return column


def _lengths(lists: Any) -> Indices:
    """Return the length of each list, with 0 for a null."""
    if not lists.null_count and isinstance(lists, pa.FixedSizeListArray):
        return np.full(len(lists), lists.type.list_size, np.int64)
    if not lists.null_count and len(lists) and isinstance(lists, pa.ListArray | pa.LargeListArray):
        return np.diff(_counts(lists.offsets))
    return _counts(lists.value_lengths())


def _counts(array: Any) -> Indices:
    """Convert integers, with 0 for a null."""
    return np.asarray(Converter(Tensor((), np.int64), default=0)(array))
