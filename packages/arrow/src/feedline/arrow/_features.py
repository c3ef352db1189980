"""Between Arrow's types and feedline's features."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._fields import (
    children_of,
    is_binary,
    is_json,
    is_list,
    is_text,
    is_whole_decimal,
    without_gaps,
)
from feedline.schema import (
    Bytes,
    ClassLabel,
    DataError,
    Feature,
    Image,
    Json,
    Schema,
    Sequence,
    Sparse,
    Tensor,
    Text,
    Timestamp,
    as_feature,
)

FEATURE_KEY = b"feedline.schema"
"""A field's metadata holds a one-column schema's JSON where the type alone says too little."""

_NUMBER_DTYPES = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "?bBhHiIefd")}
_NUMBER_DTYPES |= {pa.int64().id: np.dtype(np.int64), pa.uint64().id: np.dtype(np.uint64)}


def feature_of_field(field: Any, fills_gaps: bool = False) -> Feature:
    """Return the feature for a field from `observed` or `without_gaps`."""
    inferred = _feature(field, False, fills_gaps)
    if (text := (field.metadata or {}).get(FEATURE_KEY)) is None:
        return inferred
    (stored,) = Schema.from_json(text).values()
    if isinstance(stored, Image) and inferred == Bytes():  # It holds the images' files.
        return stored
    # Other programs keep a field's metadata when they change its type or add gaps.
    return stored if _as_read_back(stored) == inferred else inferred


def is_annotated(field: Any) -> bool:
    """Whether feedline wrote the column, so that its labels are ids whatever their names."""
    return FEATURE_KEY in (field.metadata or {})


def _feature(field: Any, parent_has_gaps: bool, filled: bool) -> Feature:
    kind, has_gaps = field.type, field.nullable or parent_has_gaps
    if types.is_struct(kind) and kind.num_fields:
        return Schema({f.name: _feature(f, has_gaps, filled) for f in children_of(kind)})
    if is_list(kind):
        length = getattr(kind, "list_size", None)
        item = _feature(kind.field(0), has_gaps and length is not None, filled)
        if isinstance(item, Tensor) and None not in item.shape:
            return Tensor((length, *item.shape), item.dtype)
        return Sequence(item, length)
    if is_json(kind):
        return Json()
    if is_text(kind) or is_binary(kind):
        return Text() if is_text(kind) else Bytes()
    dtype = dtype_of(kind)
    return as_feature(np.float64 if has_gaps and not filled and dtype.kind in "biu" else dtype)


def dtype_of(kind: Any) -> np.dtype[Any]:
    if kind.id in _NUMBER_DTYPES:
        return _NUMBER_DTYPES[kind.id]
    if types.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    if types.is_date(kind):
        return np.dtype("M8[D]" if types.is_date32(kind) else "M8[ms]")
    if types.is_time(kind) or types.is_duration(kind):
        return np.dtype(f"m8[{kind.unit}]")
    if types.is_decimal(kind):
        return np.dtype(np.int64 if is_whole_decimal(kind) else np.float64)
    if types.is_null(kind) or (types.is_struct(kind) and not kind.num_fields):
        return np.dtype(np.float64)
    raise DataError(f"NumPy has no type for {kind}. Name the other columns with columns=.")


def field_of_feature(name: str, feature: Feature) -> Any:
    stored = _storable(feature)
    field = pa.field(name, type_of(stored))
    if _as_read_back(stored) == stored:
        return field
    return field.with_metadata({FEATURE_KEY: Schema({"": stored}).to_json()})


def _as_read_back(feature: Feature) -> Feature:
    """Return the feature that this one's Arrow type is read as, without metadata."""
    return _feature(without_gaps(pa.field("", type_of(feature))), False, False)


def _storable(feature: Feature) -> Feature:
    """Return the feature of the decoded values, which must not be hashed or decoded again."""
    if isinstance(feature, Schema):
        return Schema({name: _storable(part) for name, part in feature.items()})
    if isinstance(feature, Sequence):
        return Sequence(_storable(feature.feature), feature.length)
    if isinstance(feature, Timestamp):
        return Timestamp(unit=feature.unit)
    if type(feature) in (Bytes, ClassLabel, Json, Sparse, Text):
        return feature
    if feature.dtype.kind == "O" and not feature.shape:
        return Bytes()
    return Tensor(feature.shape, feature.dtype) if feature.shape else as_feature(feature.dtype)


def type_of(feature: Feature) -> Any:
    if isinstance(feature, Schema):
        return pa.struct([(name, type_of(part)) for name, part in feature.items()])
    if isinstance(feature, Sequence):
        return _list_of(type_of(feature.feature), feature.length)
    if isinstance(feature, Json):
        return pa.json_()
    item = _scalar_type(feature.dtype)
    if isinstance(feature, Sparse):
        return pa.struct([("indices", pa.list_(pa.int64())), ("data", pa.list_(item))])
    if None in feature.shape[1:]:
        return pa.struct([("data", pa.list_(item)), ("shape", pa.list_(pa.int64()))])
    for size in reversed(feature.shape):
        item = _list_of(item, size)
    return item


def _list_of(item: Any, length: int | None) -> Any:
    return pa.list_(item, length or -1)


def _scalar_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "TO":
        return pa.string() if dtype.kind == "T" else pa.binary()
    try:
        return pa.from_numpy_dtype(dtype)
    except pa.ArrowException:
        raise DataError(f"Arrow has no type for {dtype}") from None
