"""`stack` for Arrow columns: numbers and codes go from Arrow's buffers straight into the matrix."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._buffers import validity_bits
from feedline.arrow._columns import Columns, FileBatch
from feedline.arrow._features import dtype_of
from feedline.arrow._to_numpy import Converter
from feedline.core.extend import Stacking
from feedline.schema import DataError, Feature, Hashed, Tensor
from feedline.schema.casting import cast
from feedline.schema.coercion import gap_value
from feedline.schema.stacking import DTYPES, stack_columns


def stacked_matrix(columns: Columns, batch: FileBatch, stacking: Stacking) -> NDArray[Any]:
    """Return what converting each column and then stacking them would."""
    if stacking.dtype not in DTYPES:
        return np.stack([_converted(columns, batch, n, stacking) for n in stacking.columns], 1)
    parts = []
    for name in stacking.columns:
        array, part = batch.data.column(columns.stored_names[name]), None
        with suppress(DataError):  # The general way names the row.
            part = _in_place(array, columns.converter(name, batch), stacking)
        parts.append(part or (_converted(columns, batch, name, stacking), None, 0, None, None))
    return stack_columns(parts, stacking.dtype)


def has_int32_ids(feature: Feature) -> bool:
    return type(feature) is Hashed and feature.buckets <= 1 << 31


def _converted(columns: Columns, batch: FileBatch, name: str, stacking: Stacking) -> NDArray[Any]:
    # The batch's buffers stay as they are, since the column may be stacked twice.
    convert = columns.converter(name, batch)

    def converted(array: Any) -> NDArray[Any]:
        values = np.asarray(convert(array))
        try:
            return cast(values, stacking.dtype, rounding=stacking.rounding)
        except DataError as error:
            raise DataError(f"stack: {error}. Pass a dtype that holds it.") from None

    with batch.file.reading():
        return batch.convert(name, batch.data.column(columns.stored_names[name]), converted)


def _in_place(array: Any, converter: Converter, stacking: Stacking) -> Any:
    """Return the column for `stack_columns`, or `None` if a value needs a closer look."""
    if (coded := converter.coded(array)) is not None:
        is_int32 = stacking.dtype == np.int32 and has_int32_ids(converter.feature)
        return coded if is_int32 or stacking.dtype == converter.feature.dtype else None
    feature, kind = converter.feature, array.type
    if type(feature) is not Tensor or not (types.is_integer(kind) or types.is_floating(kind)):
        return None
    if (dtype := dtype_of(kind)) not in DTYPES or not len(array):
        return None
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    if not _survive(values, feature.dtype, stacking):
        return None
    gap = None
    if array.null_count:
        gap = np.asarray(gap_value(feature, converter.default), feature.dtype)
        gap = cast(gap, stacking.dtype, rounding=stacking.rounding)
    return values, validity_bits(array), array.offset, gap, None


def _survive(values: NDArray[Any], declared: np.dtype[Any], stacking: Stacking) -> bool:
    """Whether one cast to the matrix gives what checked casts by way of `declared` would."""
    stored, final = values.dtype, stacking.dtype
    if stored == declared == final:
        return True
    if declared.kind not in "if" or (stored.kind == "f" and "i" in (declared.kind, final.kind)):
        return False
    if stored.kind == "f":
        if declared.itemsize < min(stored.itemsize, final.itemsize):
            return False
        if stored.itemsize <= final.itemsize:
            return True
        limit = float(np.finfo(final).max)
    else:
        rounds = stacking.rounding and final.kind == "f"
        limit = min(_exact_up_to(declared), _exact_up_to(np.dtype(np.float64) if rounds else final))
    return bool(-limit <= np.fmin.reduce(values).item() and np.fmax.reduce(values).item() <= limit)


def _exact_up_to(dtype: np.dtype[Any]) -> int:
    return int(np.iinfo(dtype).max) if dtype.kind == "i" else int(2 << np.finfo(dtype).nmant)
