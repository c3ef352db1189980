"""Arrow arrays as feedline's columns.

Buffers are read directly: `to_numpy` gives read-only views and makes an object of each string.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._buffers import Mask, byte_spans, unpack_bits, validity
from feedline.arrow._features import dtype_of
from feedline.arrow._fields import (
    is_binary,
    is_list,
    is_text,
    plain,
)
from feedline.schema import (
    Bytes,
    ClassLabel,
    Column,
    DataError,
    Feature,
    Hashed,
    Ragged,
    Schema,
    Sequence,
    Sparse,
    SparseRows,
    Tensor,
    Text,
    TextColumn,
    Timestamp,
)
from feedline.schema.casting import cast
from feedline.schema.columns import Indices, gather, to_byte_strings
from feedline.schema.hashing import hash_spans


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
    holds_ids: bool = False
    """Whether the numbers of a `ClassLabel` are ids, even where they spell a class's name."""
    text_as_bytes: bool = False
    """Whether text may be given as a `TextColumn`, which only a pipeline takes."""

    def __call__(self, array: Any) -> Column:
        try:
            return self._column(plain(array))
        except DataError:
            raise
        # A user's feature may raise the last two for a value of another type than it expects.
        except (pa.ArrowNotImplementedError, ValueError, AttributeError, TypeError) as error:
            raise DataError(f"it cannot be read as {self.feature!r}: {error}") from None

    def _convert_as(self, feature: Feature, array: Any) -> Any:
        return replace(self, feature=feature)(array)

    def _column(self, array: Any) -> Column:
        feature, kind = self.feature, array.type
        if types.is_struct(kind) and kind.num_fields:
            parts = dict(zip((field.name for field in kind), array.flatten(), strict=True))
            return self._from_struct(parts, array)
        if types.is_null(kind) or types.is_struct(kind):
            array = pa.nulls(len(array))
            if isinstance(feature, Schema):
                return self._from_struct({}, array)
            if feature.shape:
                array = pa.nulls(len(array), pa.list_(pa.null()))
        if is_list(array.type) and _has_items(feature):
            return self._from_lists(array)
        if feature.shape or is_list(array.type) or isinstance(feature, Schema):
            return self._row_by_row(array)
        if self.text_as_bytes and type(feature) is Text and is_text(array.type):
            return self._text_column(array)
        valid = validity(array)
        return self._filled(self._scalars(array, valid), valid)

    def _text_column(self, array: Any) -> TextColumn:
        if array.null_count:
            default = "" if self.default is None else self.feature.encode_example(self.default)
            array = array.cast(pa.large_string()).fill_null(str(default))
        data, offsets = byte_spans(array, is_text=True)
        return TextColumn(
            data if self.owns_buffers and data.flags.writeable else data.copy(), offsets
        )

    def _from_struct(self, parts: dict[str, Any], array: Any) -> Column:
        feature, absent = self.feature, pa.nulls(len(array))
        if isinstance(feature, Schema):
            return {
                name: self._convert_as(part, parts.get(name, absent))
                for name, part in feature.items()
            }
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
        return self._row_by_row(array)

    def _from_lists(self, array: Any) -> Column:
        feature, valid = self.feature, validity(array)
        item = getattr(feature, "feature", None) or Tensor(feature.shape[1:], feature.dtype)
        length = feature.shape[0]
        # Rows of a fixed length are an array with one more dimension, which a TextColumn lacks.
        convert = replace(self, feature=item, text_as_bytes=self.text_as_bytes and length is None)
        items = convert(array.flatten())
        lengths = _counts(array.value_lengths())
        present = lengths if valid is None else lengths[valid]
        if length is not None and len(wrong := present[present != length]):
            raise DataError(f"a list of {wrong[0]} items does not fit the shape {feature.shape}")

        def in_rows(values: Column) -> Column:
            if length is None or not isinstance(values, np.ndarray):
                return Ragged.from_lengths(values, lengths)
            rows = values.reshape(len(present), length, *values.shape[1:])
            if valid is None:
                return rows
            whole = np.empty((len(array), *rows.shape[1:]), rows.dtype)
            whole[valid] = rows
            return replace(self, feature=Tensor((), rows.dtype))._filled(whole, valid)

        return _each_part(items, in_rows)

    def _scalars(self, array: Any, valid: Mask) -> NDArray[Any]:
        """Convert the values, with anything in the place of a null."""
        feature, kind = self.feature, array.type
        if types.is_null(kind):
            return np.zeros(len(array), feature.dtype)
        if isinstance(feature, Hashed):
            return self._hashed(feature, array, valid)
        if isinstance(feature, Text | Tensor) and feature.dtype.kind == "T":
            return TextColumn(*byte_spans(array, is_text=True)).to_array()
        if isinstance(feature, Bytes | Tensor) and feature.dtype.kind == "O":
            return to_byte_strings(*byte_spans(array, is_text=False))
        if not isinstance(feature, Tensor | Timestamp | ClassLabel):
            return self._value_by_value(array)
        if is_text(kind) or is_binary(kind):
            if isinstance(feature, Tensor):
                wide = np.dtype(np.float64) if feature.dtype.kind == "f" else feature.dtype
                array = array.cast(pa.from_numpy_dtype(wide))
            elif (times := _iso_times(array, feature)) is not None:
                array = times
            else:
                return self._value_by_value(array)
        elif types.is_decimal(kind):
            # Through text, as Arrow's own cast may miss the nearest float.
            exact = dtype_of(kind).kind == "i" and not (self.rounding and feature.dtype.kind == "f")
            array = array.cast(pa.int64()) if exact else array.cast(pa.string()).cast(pa.float64())
        values = self._numbers(array, valid)
        if isinstance(feature, ClassLabel) and feature.ids_by_value and not self.holds_ids:
            values = _named_classes(feature, values, valid)
        values = cast(values, feature.dtype, rounding=self.rounding)
        if isinstance(feature, ClassLabel):  # -1 marks a row without a label, as in TFDS.
            for outside in values[(values < -1) | (values >= feature.num_classes)][:1]:
                feature.encode_example(outside)
        return values

    def _hashed(self, feature: Hashed, array: Any, valid: Mask) -> NDArray[Any]:
        buckets = hash_spans(*byte_spans(array, is_text=False), feature.buckets)
        if types.is_floating(array.type):
            # Gaps make floats of ids, which Arrow would spell as "1e+15" and "nan".
            values = self._numbers(array, valid)
            is_id = np.isnan(values) | (np.isfinite(values) & (values == np.floor(values)))
            buckets[is_id] = feature.encode_column(values[is_id])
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
        if not (self.owns_buffers and values.flags.writeable and stored == dtype):
            values = values.astype(dtype)
        if valid is not None:
            values[~valid] = np.zeros((), dtype)
        return values

    def _value_by_value(self, array: Any) -> NDArray[Any]:
        """The feature encodes each distinct value itself."""
        coded = array.dictionary_encode()
        values = [self.feature.encode_example(value) for value in coded.dictionary.to_pylist()]
        table = np.zeros(len(values) + 1, self.feature.dtype)
        table[:-1] = self.feature.collate(values)
        column: NDArray[Any] = gather(table, _counts(coded.indices))
        return column

    def _row_by_row(self, array: Any) -> Column:
        return self.feature.collate(list(map(self.feature.encode_example, array.to_pylist())))

    def _filled(self, values: NDArray[Any], valid: Mask) -> NDArray[Any]:
        if valid is None:
            return values
        default = self.default
        if default is None:
            kind = "T" if isinstance(self.feature, Hashed) else values.dtype.kind
            if kind not in _GAPS:
                raise DataError(
                    f"a value is null, and {self.feature!r} has no place for a gap. Fill it with "
                    "defaults=, or declare a float in types=."
                )
            default = np.array("NaT", values.dtype) if kind in "mM" else _GAPS[kind]
        is_ready = isinstance(default, np.ndarray)
        values[~valid] = default if is_ready else self.feature.encode_example(default)
        return values


_GAPS = {"f": np.nan, "c": np.nan, "M": None, "m": None, "T": "", "O": b""}


def _counts(array: Any) -> Indices:
    """Convert integers, with 0 for a null."""
    return np.asarray(Converter(Tensor((), np.int64), default=0)(array))


def _named_classes(feature: ClassLabel, values: NDArray[Any], valid: Mask) -> NDArray[Any]:
    present = slice(None) if valid is None else valid
    distinct, places = np.unique(values[present], return_inverse=True)
    ids = np.zeros(len(values), np.int64)
    ids[present] = cast(np.array(list(map(feature.id_in_data, distinct))), np.int64)[places]
    return ids


def parsed_times(texts: Any, unit: str) -> Any:
    """Return the times in UTC, if all are ISO 8601 and all or none have an offset."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowException):
            return texts.cast(pa.timestamp(unit, zone))
    return None


def _iso_times(texts: Any, feature: Feature) -> Any:
    if not isinstance(feature, Timestamp) or feature.format:
        return None
    return parsed_times(texts, "ns" if feature.unit == "ns" else "us")


def _has_items(feature: Feature) -> bool:
    is_array = isinstance(feature, Tensor) and bool(feature.shape) and None not in feature.shape[1:]
    return is_array or isinstance(feature, Sequence)


def _each_part(column: Column, change: Callable[[Column], Column]) -> Column:
    if isinstance(column, dict):
        return {name: _each_part(part, change) for name, part in column.items()}
    return change(column)
