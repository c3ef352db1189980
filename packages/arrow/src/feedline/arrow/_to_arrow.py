"""feedline's columns as Arrow arrays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._buffers import Mask
from feedline.arrow._features import field_of_feature
from feedline.schema import (
    Block,
    Column,
    DataError,
    Feature,
    JsonColumn,
    Ragged,
    SparseRows,
    TextColumn,
    as_feature,
    feature_of,
)
from feedline.schema.columns import as_column, collate, flatten_text

_DATE, _NOT_A_TIME = np.dtype("M8[D]"), -(2**63)


def to_arrow(block: Mapping[str, Any], schema: Mapping[str, Any] | None = None) -> Any:
    """Return a block as a `pyarrow.Table`, which may share its memory.

    NaT, and NaN in a scalar column, become null. In a masked array the mask alone marks nulls.

    Args:
        block: Columns by name. Tensors on the CPU, such as PyTorch's, count as arrays.
        schema: The features of the columns to write. With it, all blocks get the same types, and
            `to_block` restores features such as `ClassLabel` and `Sparse`.

    Raises:
        DataError: A column has no Arrow type, or does not fit its feature.

    Example:
        >>> import numpy as np
        >>> from feedline.arrow import to_arrow
        >>> to_arrow({"x": np.array([1.5, np.nan])}).to_pydict()
        {'x': [1.5, None]}
    """
    columns, features = {}, {}
    for name in block if schema is None else schema:
        with naming_column(name):
            columns[name] = _as_column(block[name])
            features[name] = (
                feature_of(columns[name]) if schema is None else as_feature(schema[name])
            )
    return as_table(columns, arrow_schema(features))


def as_table(block: Block, schema: Any) -> Any:
    """Return a block as a table of this Arrow schema."""
    arrays = []
    for name, kind in zip(schema.names, schema.types, strict=True):
        with naming_column(name):
            arrays.append(_array(_as_column(block[name]), kind, nan_is_null=True))
    return pa.Table.from_arrays(arrays, schema=schema)


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    try:
        yield
    except (DataError, pa.ArrowException) as error:
        raise DataError(f"column {name!r}: {error}") from None


def _as_column(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {name: _as_column(part) for name, part in values.items()}
    if isinstance(values, np.ndarray) and values.dtype.kind not in "SU" and values.dtype.isnative:
        return values  # A masked array keeps its mask.
    if hasattr(values, "detach"):
        return _from_tensor(values.detach())
    if isinstance(values, list | tuple) and any(hasattr(row, "detach") for row in values):
        return collate([_as_column(row) for row in values])
    return as_column(values)


def _from_tensor(tensor: Any) -> Any:
    """Convert any kind of tensor that feedline's PyTorch loader gives, without importing torch."""
    if tensor.device.type != "cpu":
        raise DataError(f"the tensor is on {tensor.device}; call cpu() on it first")
    if tensor.is_nested:
        rows = [_from_tensor(row) for row in tensor.unbind()]
        return collate(rows, (None, *rows[0].shape[1:]), rows[0].dtype)
    if str(tensor.layout) != "torch.strided":
        rows = tensor.to_sparse_csr()
        parts = rows.values(), rows.col_indices(), rows.crow_indices()
        data, indices, offsets = map(_from_tensor, parts)
        return SparseRows(data, indices, offsets, tensor.shape[1])
    # NumPy has neither bfloat16 nor 8-bit floats, and float32 holds all of their values.
    if tensor.is_floating_point() and str(tensor.dtype).startswith(("torch.bf", "torch.float8")):
        tensor = tensor.float()
    return tensor.numpy(force=True)


def arrow_schema(schema: Mapping[str, Feature]) -> Any:
    fields = []
    for name, feature in schema.items():
        with naming_column(name):
            fields.append(field_of_feature(name, feature))
    return pa.schema(fields)


def _array(column: Any, kind: Any, nan_is_null: bool = False) -> Any:
    if types.is_struct(kind):
        parts = _struct_parts(column)
        arrays = [_array(parts[field.name], field.type, nan_is_null) for field in kind]
        return pa.StructArray.from_arrays(arrays, fields=list(kind))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        items, offsets = _items(column)
        values = _array(items, kind.value_type)
        if types.is_list(kind):
            return pa.ListArray.from_arrays(_scalars(offsets, pa.int32(), False), values, kind)
        if (np.diff(offsets) != kind.list_size).any():
            raise DataError(f"its rows do not all have {kind.list_size} items")
        return pa.FixedSizeListArray.from_arrays(values, type=kind)
    return _scalars(column, kind, nan_is_null)


def _scalars(column: Any, kind: Any, nan_is_null: bool) -> Any:
    if isinstance(kind, pa.JsonType):
        storage = _texts(JsonColumn.from_array(column), None, kind.storage_type)
        return pa.ExtensionArray.from_storage(kind, storage)
    if isinstance(column, TextColumn):
        return _texts(column, None, kind)
    if types.is_binary(kind) and column.dtype.kind not in "OT":  # Arrow would take raw memory.
        raise DataError(f"it holds {column.dtype}, but its feature's dtype is that of bytes")
    values, is_null = np.asarray(column), None
    if hasattr(column, "mask"):
        is_null = np.ma.getmaskarray(column)
    elif values.dtype.kind == "f" and nan_is_null:
        is_null = np.isnan(values)
    if values.dtype.kind in "mM":
        # Arrow would take a step of ten seconds for one second.
        unit, _ = np.datetime_data(values.dtype)
        values = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False)
        is_nat = values.view(np.int64) == _NOT_A_TIME  # `np.isnat` takes several times as long.
        if (is_null := is_nat if is_null is None else is_null | is_nat).any():
            values = np.where(is_null, np.zeros((), values.dtype), values)
    if is_null is not None and not is_null.any():
        is_null = None
    if values.dtype.kind == "T":
        return _texts(values, is_null, kind)
    # `pa.array` imports pandas, which takes longer than writing most files.
    if (data := _stored_form(values, kind)) is not None:
        return _of_buffers(kind, len(values), is_null, data)
    return pa.array(values, kind, mask=is_null)


def _stored_form(values: NDArray[Any], kind: Any) -> NDArray[Any] | None:
    """Return the buffer that Arrow keeps of values of this type, or None if they need a cast."""
    if types.is_boolean(kind) and values.dtype.kind == "b":
        return np.packbits(values, bitorder="little")
    if types.is_date32(kind) and values.dtype == _DATE:
        values, kind = values.view(np.int64), pa.int32()
    if types.is_int32(kind) and values.dtype == np.int64:
        narrow = values.astype(np.int32)
        return narrow if np.array_equal(narrow, values) else None
    zoneless = pa.timestamp(kind.unit) if types.is_timestamp(kind) else kind
    with suppress(pa.ArrowException):  # Arrow has no type for it.
        if values.dtype.kind in "iufmM" and pa.from_numpy_dtype(values.dtype) == zoneless:
            return np.ascontiguousarray(values).view(np.uint8)
    return None


def _of_buffers(kind: Any, length: int, is_null: Mask, *buffers: NDArray[Any]) -> Any:
    validity = None if is_null is None else pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    return pa.Array.from_buffers(kind, length, [validity, *map(pa.py_buffer, buffers)])


def _texts(values: Any, is_null: Mask, kind: Any) -> Any:
    data, offsets = flatten_text(values)
    if types.is_string(kind) and offsets[-1] < 2**31:
        return _of_buffers(kind, len(values), is_null, offsets.astype(np.int32), data)
    return _of_buffers(pa.large_string(), len(values), is_null, offsets, data).cast(kind)


def _struct_parts(column: Any) -> Block:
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


def _items(column: Any) -> tuple[Column, NDArray[np.int64]]:
    """Return the items of all rows end to end, and where each row's begin."""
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
