"""Flat Arrow arrays as columns. This takes them apart, and `coerce` gives the values' meaning.

Buffers are read directly: `to_numpy` gives read-only views and makes an object of each string.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline import parse
from feedline.arrow._buffers import (
    Mask,
    byte_spans,
    counts_in,
    null_mask,
    unpack_bits,
    validity,
)
from feedline.arrow._features import dtype_of
from feedline.arrow._fields import is_binary, is_text
from feedline.schema import (
    ClassLabel,
    Column,
    Feature,
    Hashed,
    JsonColumn,
    Tensor,
    Text,
    TextColumn,
    Timestamp,
)
from feedline.schema.coercion import coerce, gap_value, takes_text
from feedline.schema.columns import gather
from feedline.schema.gaps import GapRule


@dataclass(frozen=True)
class FlatConverter:
    """The options of a `Converter`, and its work on arrays that have no parts."""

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

    def _json_column(self, array: Any) -> Column:
        if not is_text(array.type):
            return self._coerce(array.to_pylist())  # type: ignore[no-any-return]
        default = None if self.default is None else JsonColumn.from_array([self.default])
        text = FlatConverter(Text(), None if default is None else default.data.tobytes().decode())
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
        column: Column = gather(
            self._coerce(coded.dictionary.to_pylist()), counts_in(coded.indices)
        )
        return column
