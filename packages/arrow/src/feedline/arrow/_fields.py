"""What a column was seen to hold, as an Arrow field whose `nullable` means that it has gaps.

Writers mark nearly every field nullable, and integers that may have gaps must be read as floats.
So the data decides, and the declaration does not.
"""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyarrow import types

from feedline.schema import DataError

# A field of the null type must be nullable, even for the items of lists that are all empty.
_NO_VALUES = {b"values": b"none"}

_LISTS = pa.list_, pa.large_list, pa.list_view, pa.large_list_view
_LIST_IDS = {make(pa.int8()).id for make in _LISTS}
_LIST_IDS |= {pa.list_(pa.int8(), 1).id, pa.map_(pa.int8(), pa.int8()).id}
_TEXT_IDS = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_BINARY_IDS = {kind.id for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))}
# A column of nulls may hold integers in another file.
_WHOLE_IDS = {pa.from_numpy_dtype(code).id for code in "?bBhHiIqQ"} | {pa.null().id}


def is_list(kind: Any) -> bool:
    return kind.id in _LIST_IDS


def is_text(kind: Any) -> bool:
    return kind.id in _TEXT_IDS


def is_binary(kind: Any) -> bool:
    return kind.id in _BINARY_IDS


def is_json(kind: Any) -> bool:
    return isinstance(kind, pa.JsonType)


def holds_binary(kind: Any) -> bool:
    kind = plain_type(kind)
    return is_binary(kind) or any(holds_binary(child.type) for child in children_of(kind))


def plain_type(kind: Any) -> Any:
    """Return the type of the values, whatever their encoding."""
    if type(kind) is pa.DataType:  # Most types are flat, and have no class of their own.
        return kind
    if isinstance(kind, pa.FixedShapeTensorType) and _is_row_major(kind):
        inner = kind.value_type
        for size in reversed(kind.shape):
            inner = pa.list_(inner, size)
        return inner
    if isinstance(kind, pa.BaseExtensionType) and not is_json(kind):
        return pa.bool_() if kind.extension_name == "arrow.bool8" else plain_type(kind.storage_type)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    return pa.list_(kind.field(0)) if types.is_map(kind) else kind


def _is_row_major(tensor: Any) -> bool:
    return bool(tensor.shape) and sorted(tensor.permutation or []) == (tensor.permutation or [])


def plain(array: Any) -> Any:
    """Return the array as its `plain_type`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType) and not is_json(kind):
        if isinstance(kind, pa.FixedShapeTensorType) and _is_row_major(kind):
            return _nested(array.storage, kind.shape)
        is_bool = kind.extension_name == "arrow.bool8"
        return array.storage.cast(pa.bool_()) if is_bool else plain(array.storage)
    if types.is_dictionary(kind):
        values = array.dictionary
        # Arrow cannot take from views, which is how Polars stores the names of categories.
        values = values.cast(pa.large_string()) if is_text(values.type) else values
        return plain(values.take(array.indices))
    if types.is_run_end_encoded(kind):
        from pyarrow.compute import run_end_decode

        return plain(run_end_decode(array))
    return array.view(plain_type(kind)) if types.is_map(kind) else array


def _nested(flat: Any, shape: list[int]) -> Any:
    items = flat.values
    for size in reversed(shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, size)
    kind = pa.list_(items.type, shape[0])
    return pa.Array.from_buffers(
        kind, len(flat), flat.buffers()[:1], offset=flat.offset, children=[items]
    )


def items_of(lists: Any) -> Any:
    """Return the items of some lists. `flatten` does that too, but imports pyarrow.compute."""
    if lists.null_count or not len(lists):
        return lists.flatten()
    if isinstance(lists, pa.FixedSizeListArray):
        size = lists.type.list_size
        return lists.values.slice(lists.offset * size, len(lists) * size)
    if isinstance(lists, pa.ListArray | pa.LargeListArray):
        offsets = lists.offsets
        return lists.values[offsets[0].as_py() : offsets[-1].as_py()]
    return lists.flatten()


def with_children(kind: Any, children: list[Any]) -> Any:
    if types.is_struct(kind):
        return pa.struct(children)
    return pa.list_(children[0], getattr(kind, "list_size", -1))


def children_of(kind: Any) -> list[Any]:
    return [kind.field(i) for i in range(kind.num_fields)] if _is_nested(kind) else []


def _is_nested(kind: Any) -> bool:
    return types.is_struct(kind) or is_list(kind)


def _field(like: Any, kind: Any, has_gaps: bool) -> Any:
    if types.is_null(kind):
        return pa.field(like.name, kind, metadata=None if has_gaps else _NO_VALUES)
    return pa.field(like.name, kind, has_gaps, like.metadata)


def _has_gaps(field: Any) -> bool:
    return bool(field.nullable and field.metadata != _NO_VALUES)


def without_gaps(field: Any) -> Any:
    kind = plain_type(field.type)
    if _is_nested(kind):
        kind = with_children(kind, [without_gaps(child) for child in children_of(kind)])
    return _field(field, kind, False)


def with_gaps(field: Any) -> Any:
    return _field(field, field.type, True)


def observed(field: Any, array: Any, scalar_type: Callable[[Any], Any] | None = None) -> Any:
    """Return `field` with the gaps that `array` has. `scalar_type` may retype each flat part."""
    array = plain(array)
    kind = array.type
    if _is_nested(kind):
        parts = array.flatten() if types.is_struct(kind) else [items_of(array)]
        pairs = zip(children_of(kind), parts, strict=True)
        kind = with_children(kind, [observed(child, part, scalar_type) for child, part in pairs])
    elif scalar_type:
        kind = scalar_type(array)
    return _field(field, kind, array.null_count > 0)


def gaps_change_dtype(kind: Any) -> bool:
    """Whether gaps would change the dtype of any part of a column."""
    kind = plain_type(kind)
    if kind.num_fields:
        return any(gaps_change_dtype(child.type) for child in children_of(kind))
    return kind.id in _WHOLE_IDS or is_whole_decimal(kind)


def is_whole_decimal(kind: Any) -> bool:
    return bool(types.is_decimal(kind) and kind.scale <= 0)


def merged(first: Any, second: Any, times_are_text: bool = False) -> Any:
    """Return the field that holds the values of both."""
    if first.equals(second, check_metadata=True):
        return first
    if types.is_null(first.type) or types.is_null(second.type):
        kind = second.type if types.is_null(first.type) else first.type
    else:
        kind = _merged_type(first.name, first.type, second.type, times_are_text)
    like = first if first.metadata == second.metadata else first.remove_metadata()
    return _field(like, kind, _has_gaps(first) or _has_gaps(second))


def _merged_fields(first: list[Any], second: list[Any], times_are_text: bool) -> list[Any]:
    """Merge fields by name. A field that one side lacks has gaps."""
    others = {field.name: field for field in second}
    fields = [
        merged(field, others.pop(field.name), times_are_text)
        if field.name in others
        else with_gaps(field)
        for field in first
    ]
    return fields + list(map(with_gaps, others.values()))


def _merged_type(name: str, first: Any, second: Any, times_are_text: bool) -> Any:
    both = first, second
    if all(map(types.is_struct, both)):
        return pa.struct(_merged_fields(children_of(first), children_of(second), times_are_text))
    if all(map(is_list, both)):
        sizes = {getattr(kind, "list_size", -1) for kind in both}
        item = merged(
            first.field(0).with_name(name), second.field(0).with_name(name), times_are_text
        )
        return pa.list_(item, sizes.pop() if len(sizes) == 1 else -1)
    if any(all(map(test, both)) for test in (is_text, is_binary, is_json)):
        return first
    if any(map(is_json, both)) and any(map(is_text, both)):
        return pa.string()
    if all(map(types.is_timestamp, both)):
        # Zones differ only in how a time is shown, but a time without one may be in any.
        if (first.tz is None) == (second.tz is None):
            return max(both, key=lambda kind: ("s", "ms", "us", "ns").index(kind.unit))
        if times_are_text:
            return pa.string()
    if times_are_text and any(map(is_text, both)) and any(map(types.is_timestamp, both)):
        return pa.string()
    if any(map(types.is_integer, both)) and any(map(types.is_floating, both)):
        return pa.float64()
    if any(map(is_text, both)) == all(map(is_text, both)):
        try:
            schemas = [pa.schema([(name, kind)]) for kind in both]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            pass
    raise DataError(f"{name!r} holds {second}, where earlier rows hold {first}")
