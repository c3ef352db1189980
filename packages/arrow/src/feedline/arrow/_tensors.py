"""Tensors whose axes are stored in another order than they are meant in."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from feedline.schema import DataError


def row_major_schema(schema: Any) -> Any:
    """Return the schema that `row_major` gives."""
    for number, kind in enumerate(schema.types):
        if _is_permuted(kind):
            schema = schema.set(number, schema.field(number).with_type(_row_major_type(kind)))
    return schema


def row_major(batch: Any) -> Any:
    """Return a record batch with the values of its permuted tensors in their meant order."""
    for number, kind in enumerate(batch.schema.types):
        if _is_permuted(kind):
            array = _transposed(batch.column(number))
            batch = batch.set_column(number, batch.field(number).with_type(array.type), array)
        elif kind.num_fields and _holds_permuted(kind):
            raise DataError(
                f"column {batch.field(number).name!r} has permuted tensors within a list or a "
                "struct. Store them in row-major order, or name the other columns with columns=."
            )
    return batch


def _is_permuted(kind: Any) -> bool:
    if not isinstance(kind, pa.FixedShapeTensorType) or not kind.permutation:
        return False
    return bool(kind.permutation != sorted(kind.permutation))


def _holds_permuted(kind: Any) -> bool:
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return any(_is_permuted(each) or _holds_permuted(each) for each in inner)


def _row_major_type(kind: Any) -> Any:
    return pa.fixed_shape_tensor(kind.value_type, [kind.shape[axis] for axis in kind.permutation])


def _transposed(array: Any) -> Any:
    kind, stored = array.type, array.storage
    size = math.prod(kind.shape)
    within = np.arange(size).reshape(kind.shape).transpose(kind.permutation).ravel()
    starts = (stored.offset + np.arange(len(stored))) * size
    values = stored.values.take((starts[:, None] + within).ravel())
    storage = pa.FixedSizeListArray.from_arrays(values, size, mask=stored.is_null())
    return pa.ExtensionArray.from_storage(_row_major_type(kind), storage)
