"""From the flat lists of a block of Examples to the column of one leaf."""

import math
import zlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.parse.tfrecord import Values
from feedline.records._text import as_text
from feedline.schema import Column, DataError, Ragged, Sequence
from feedline.schema.casting import cast
from feedline.schema.columns import Indices, to_byte_strings
from feedline.schema.trees import Leaf

Kind = Literal["bytes", "float", "int64"]

MOST_TENSOR_BYTES = 2 << 30
"""No Example is larger, so no tensor that was compressed into one may inflate to more."""


class Storage(NamedTuple):
    """How a leaf lies in an Example, beyond what its feature says.

    Args:
        encoding: "none" for a list of values, or "bytes" or "zlib" for a tensor as one string.
        optional: Whether a record may lack the leaf.
        default: What such a record gets. By default it is what TensorFlow's reader gives.
    """

    encoding: str = "none"
    optional: bool = False
    default: Any = None


class LeafReader:
    """Makes one leaf's column. An item is one value of it; a sequence has several in a record."""

    def __init__(self, leaf: Leaf, storage: Storage):
        self.path, self._sequences, self._storage = leaf.path, leaf.sequences, storage
        self._shape, self._dtype = leaf.feature.shape, leaf.feature.dtype
        self._name, self._is_packed = "/".join(leaf.path), storage.encoding != "none"
        self._has_shapes = self._is_packed and self._shape.count(None) > 1
        outer = [sequence.length for sequence in leaf.sequences]
        if math.prod(filter(None, [*outer, *self._shape])) > MOST_TENSOR_BYTES:
            raise DataError(f"{self._name!r} has a shape that no Example can hold")
        is_ambiguous = len(outer) > 1 or [*outer, *self._shape].count(None) > 1
        if None in self._shape and is_ambiguous and not self._is_packed:
            raise DataError(
                f"{self._name!r} has several unknown dimensions and no encoding, so its shape "
                "was not saved. Prepare it with encoding='bytes'."
            )
        stem = f"{self._name}/value" if self._has_shapes else self._name
        flat = "/ragged_flat_values" if len(outer) > 1 else ""
        self._key, self._shapes_key = stem + flat, f"{self._name}/shape{flat}"
        self._length_keys = [f"{stem}/ragged_row_lengths_{i}" for i in range(len(outer) - 1)]
        kind: Kind = "float" if self._dtype.kind == "f" else "int64"
        self.kinds: dict[str, Kind] = {
            self._key: "bytes" if self._is_packed or self._dtype.kind in "OT" else kind
        }
        for key in self._length_keys:
            self.kinds[key] = "int64"
        if self._has_shapes:
            self.kinds[self._shapes_key] = "int64"

    def column(self, parsed: Mapping[str, Values]) -> Column:
        try:
            return self._column(parsed)
        except DataError as error:
            raise type(error)(f"column {self._name!r}: {error}") from error

    def _column(self, parsed: Mapping[str, Values]) -> Column:
        values = parsed[self._key]
        counts = np.maximum(values.counts, 0)
        is_one_text = self._dtype.kind == "T" and not (self._shape or self._sequences)
        if is_one_text and values.offsets is not None and (counts == 1).all():
            return as_text(values.data, values.offsets)
        if self._is_packed:
            column = self._unpacked(values, counts, parsed.get(self._shapes_key))
        else:
            column, counts = self._items(self._typed(values), counts)
        if not self._sequences:
            return self._one_each(column, counts, values.counts)
        levels = [parsed[key] for key in self._length_keys]
        for sequence, level in zip(self._sequences[:0:-1], levels[::-1], strict=True):
            lengths, outer = level.data, np.maximum(level.counts, 0)
            fit = not len(lengths) or 0 <= lengths.min() <= lengths.max() <= len(column)
            if not fit or (_sums(lengths, outer) != counts).any():
                raise DataError("its row lengths do not add up to its values")
            column, counts = _grouped(sequence, column, lengths), outer
        return _grouped(self._sequences[0], column, counts)

    def _typed(self, values: Values) -> NDArray[Any]:
        if values.offsets is None:
            is_bit_pattern = self._dtype == np.uint64
            return (
                values.data.view(np.uint64) if is_bit_pattern else _cast(values.data, self._dtype)
            )
        if self._dtype.kind == "O":
            return to_byte_strings(values.data, values.offsets)
        return as_text(values.data, values.offsets).to_array()

    def _items(self, flat: NDArray[Any], counts: Indices) -> tuple[Column, Indices]:
        """Return the items end to end, and their number in each record."""
        if not self._shape:
            return flat, counts
        known = math.prod(size for size in self._shape if size is not None)
        if None not in self._shape and known:
            items = self._divided(counts, known)
            return flat.reshape(-1, *self._shape), items
        each = math.prod(sequence.length or 0 for sequence in self._sequences)
        sizes = self._divided(counts, each).repeat(each)
        return self._tensors(flat, sizes), np.full(len(counts), each)

    def _divided(self, counts: Indices, size: int) -> Indices:
        quotients, rests = np.divmod(counts, size) if size else (counts * 0, counts)
        if rests.any():
            raise DataError(f"{counts[rests > 0][0]} values do not fit the shape {self._shape}")
        return quotients

    def _tensors(self, flat: NDArray[Any], sizes: Indices) -> Column:
        """Cut out tensors of `sizes` values each, from which any one unknown dimension follows."""
        known = math.prod(size for size in self._shape if size is not None)
        if None not in self._shape:
            if (sizes != known).any():
                raise DataError(f"{sizes[sizes != known][0]} values do not fit {self._shape}")
            return flat.reshape(len(sizes), *self._shape)
        unknown = self._divided(sizes, known)
        if None not in self._shape[1:]:
            return Ragged.from_lengths(flat.reshape(unknown.sum(), *self._shape[1:]), unknown)
        shapes = [unknown if size is None else np.full_like(sizes, size) for size in self._shape]
        return Ragged.from_lengths(flat, sizes, np.column_stack(shapes))

    def _unpacked(self, values: Values, counts: Indices, shapes: Values | None) -> Column:
        """Read tensors that are each one string of raw, perhaps compressed, bytes."""
        assert values.offsets is not None
        data, byte_counts = values.data, np.diff(values.offsets)
        if self._storage.encoding == "zlib":
            parts = list(map(self._inflated, to_byte_strings(data, values.offsets)))
            data = np.frombuffer(bytearray().join(parts), np.uint8)
            byte_counts = np.fromiter(map(len, parts), np.int64, len(parts))
        if (byte_counts % self._dtype.itemsize).any():
            raise DataError(f"its bytes are no whole number of {self._dtype} values")
        flat = data != 0 if self._dtype.kind == "b" else data.view(self._dtype)
        sizes = byte_counts // self._dtype.itemsize
        if shapes is None:
            return self._tensors(flat, sizes)
        if (np.maximum(shapes.counts, 0) != counts * len(self._shape)).any():
            raise DataError(f"it lacks a shape of {len(self._shape)} dimensions for each tensor")
        table = shapes.data.reshape(-1, len(self._shape))
        declared = np.array([-1 if size is None else size for size in self._shape])
        wrong = ((table < 0) | ((declared >= 0) & (table != declared))).any(axis=1)
        wrong |= table.prod(axis=1, dtype=np.float64) != sizes
        if wrong.any():
            raise DataError(f"the shape {table[wrong][0].tolist()} does not fit it")
        return Ragged.from_lengths(flat, sizes, table)

    def _inflated(self, packed: bytes) -> bytes:
        most = MOST_TENSOR_BYTES
        if None not in self._shape:
            most = min(most, math.prod(n or 0 for n in self._shape) * self._dtype.itemsize)
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(packed, most + 1)
        except zlib.error as error:
            raise DataError(f"its zlib stream is damaged: {error}") from error
        if not stream.eof:
            raise DataError(f"its zlib stream is cut off, or holds more than {most:,} bytes")
        return data

    def _one_each(self, items: Column, counts: Indices, found: Indices) -> Column:
        if (counts == 1).all():
            return items
        if self._storage.optional and counts.max() <= 1 and isinstance(items, np.ndarray):
            default = self._storage.default
            column = np.empty((len(counts), *items.shape[1:]), self._dtype)
            column[counts == 0] = _lowest(self._dtype) if default is None else default
            column[counts == 1] = items
            return column
        if (count := found[counts != 1][0]) < 0:
            raise DataError("the record does not have it")
        raise DataError(f"{count} values do not fit the shape {self._shape}")


def _grouped(sequence: Sequence, items: Column, lengths: Indices) -> Column:
    if sequence.length is not None and len(wrong := lengths[lengths != sequence.length]):
        raise DataError(f"a sequence of {wrong[0]} items should have {sequence.length}")
    return sequence.group(items, lengths)


def _sums(values: Indices, counts: Indices) -> Indices:
    """Return the sum of each run of `counts` values."""
    totals = np.concatenate([[0], np.cumsum(values)])
    return np.diff(totals[np.cumsum(counts)], prepend=0)


def _cast(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Cast quickly if the range fits. Else `cast` names the value that does not."""
    if dtype.kind != "f" and dtype != values.dtype and len(values):
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if least <= values.min() and values.max() <= most:
            return values.astype(dtype)
    return cast(values, dtype)


def _lowest(dtype: np.dtype[Any]) -> Any:
    """Return what TensorFlow's reader gives for an optional value that is absent."""
    if dtype.kind in "iuf":
        return np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype).min
    return {"b": False, "O": b"", "T": ""}[dtype.kind]
