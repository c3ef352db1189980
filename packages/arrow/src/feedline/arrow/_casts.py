"""Changing the type of an Arrow array without changing a value or a null."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._fields import children_of, is_list, plain, plain_type, with_children
from feedline.schema import DataError


def map_leaf_types(kind: Any, change: Callable[[Any], Any] | None = None) -> Any:
    """Return the plain type with every field nullable, and `change` applied to each flat part."""
    kind = plain_type(kind)
    if children := children_of(kind):
        fields = [pa.field(child.name, map_leaf_types(child.type, change)) for child in children]
        return with_children(kind, fields)
    return kind if change is None else change(kind)


def with_text_for_times(kind: Any) -> Any:
    return map_leaf_types(kind, lambda leaf: pa.string() if types.is_timestamp(leaf) else leaf)


def writable_type(kind: Any) -> Any:
    """Return the type, less the encodings that Arrow's writers do not take."""
    if types.is_dictionary(kind) and types.is_string_view(kind.value_type):
        return pa.dictionary(kind.index_type, pa.large_string(), kind.ordered)
    return kind if _is_writable(kind) else map_leaf_types(kind)


def _is_writable(kind: Any) -> bool:
    if types.is_dictionary(kind):
        return not types.is_string_view(kind.value_type)
    children = (child.type for child in children_of(kind))
    return not types.is_run_end_encoded(kind) and all(map(_is_writable, children))


def cast_array(array: Any, kind: Any) -> Any:
    """Return the array as `kind`, or raise. Fields that a struct lacks become null."""
    if array.type == kind:
        return array
    try:
        return array.cast(kind) if types.is_dictionary(kind) else _cast_plain(plain(array), kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise DataError(
            f"it cannot be held as {kind} without changing it ({error}). Declare a type for it "
            "with types=."
        ) from None


def _cast_plain(array: Any, kind: Any) -> Any:
    # Nested types are taken apart here, since Arrow's own cast loses the items of list views.
    if types.is_null(array.type):
        return pa.nulls(len(array), kind)
    if types.is_struct(kind) and types.is_struct(array.type) and kind.num_fields:
        parts = dict(zip(array.type.names, array.flatten(), strict=True))
        absent = pa.nulls(len(array))
        children = [cast_array(parts.get(field.name, absent), field.type) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=array.is_null())
    if types.is_list(kind) and is_list(array.type):
        items = cast_array(array.flatten(), kind.value_type)
        offsets = list_offsets(array).cast(pa.int32())
        return pa.ListArray.from_arrays(offsets, items, kind, mask=array.is_null())
    return array.cast(kind)


def list_offsets(array: Any) -> Any:
    """Return where each list starts and ends in `array.flatten()`, as int64."""
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return pa.array(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
