"""feedline's columns as Arrow arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._features import field_of_feature
from feedline.schema import Block, Column, DataError, Ragged, Schema, SparseRows, feature_of
from feedline.schema.columns import collate, flatten_text


def to_arrow(block: Block, schema: Mapping[str, Any] | None = None) -> Any:
    """A `pyarrow.Table` of a block, which may share its memory. NaN and NaT become null.

    With `schema`, all blocks get the same types, and `to_block` restores features such as
    `ClassLabel` and `Sparse`.
    """
    features = Schema(feature_of(block) if schema is None else schema)  # type: ignore[arg-type]
    target, arrays = arrow_schema(features), []
    for field in target:
        try:
            arrays.append(_array(block[field.name], field.type, nan_is_null=True))
        except (DataError, pa.ArrowException) as error:
            raise DataError(f"column {field.name!r}: {error}") from None
    return pa.Table.from_arrays(arrays, schema=target)


def arrow_schema(schema: Schema) -> Any:
    fields = []
    for name, feature in schema.items():
        try:
            fields.append(field_of_feature(name, feature))
        except DataError as error:
            raise DataError(f"column {name!r}: {error}") from None
    return pa.schema(fields)


def _array(column: Column, kind: Any, nan_is_null: bool = False) -> Any:
    if isinstance(column, list):
        column = collate(column)
    if types.is_struct(kind):
        parts = _struct_parts(column)
        arrays = [_array(parts[field.name], field.type, nan_is_null) for field in kind]
        return pa.StructArray.from_arrays(arrays, fields=list(kind))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        items, offsets = _items(column)
        values = _array(items, kind.value_type)
        if types.is_list(kind):
            return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values, kind)
        if (np.diff(offsets) != kind.list_size).any():
            raise DataError(f"its rows do not all have {kind.list_size} items")
        return pa.FixedSizeListArray.from_arrays(values, type=kind)
    if types.is_binary(kind) and column.dtype.kind not in "OT":  # Arrow would take raw memory.
        raise DataError(f"it holds {column.dtype}, but its feature's dtype is that of bytes")
    if column.dtype.kind == "T":
        data, offsets = flatten_text(column)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.large_string(), len(column), buffers).cast(kind)
    gaps = np.isnan(column) if column.dtype.kind in ("fmM" if nan_is_null else "mM") else None
    if gaps is not None and column.dtype.kind != "f":
        column = np.where(gaps, np.zeros((), column.dtype), column)
    return pa.array(column, kind, mask=gaps if gaps is not None and gaps.any() else None)


def _struct_parts(column: Column) -> Block:
    if isinstance(column, dict):
        return column
    if isinstance(column, SparseRows):
        return dict(zip(("data", "indices"), column.to_ragged(), strict=True))
    if isinstance(column, Ragged) and column.shapes is not None:
        return {"data": Ragged(column.values, column.offsets), "shape": column.shapes}
    # These rows happen to agree in a dimension that may vary.
    rows = list(column)
    shapes = np.array([row.shape for row in rows], np.int64).reshape(-1, len(column.shape) - 1)
    values = (column.values if isinstance(column, Ragged) else column).reshape(-1)
    return {"data": Ragged.from_lengths(values, shapes.prod(axis=1)), "shape": shapes}


def _items(column: Column) -> tuple[Column, NDArray[np.int64]]:
    """The items of all rows end to end, and where each row's begin."""
    if isinstance(column, dict):  # A sequence of dicts is held as a dict of sequences.
        parts = {name: _items(part) for name, part in column.items()}
        offsets = next(iter(parts.values()))[1]
        if not all(np.array_equal(offsets, own) for _, own in parts.values()):
            raise DataError("the fields of a sequence differ in length")
        return {name: items for name, (items, _) in parts.items()}, offsets
    if isinstance(column, Ragged):
        return column.values, column.offsets
    rows, length, *rest = column.shape
    return column.reshape(rows * length, *rest), np.arange(rows + 1) * length
