"""JSON values as Arrow arrays, from which `Converter` makes any feature, and writers any file."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from feedline.parse.json_values import Kind, Values
from feedline.schema import Feature, Hashed, Json, JsonColumn, Schema, TextColumn
from feedline.schema.coercion import item_feature, takes_text

JSON_VALUES = pa.opaque(pa.large_string(), "json_values", "feedline")
"""Values that no Arrow type holds, each as its JSON text. Only a feature can say what they mean."""
INTEGER, FLOAT = np.dtype(np.int64), np.dtype(np.float64)
_PARTS_OF_A_TENSOR = {"data", "indices", "shape"}


def loaded_values(texts: Any) -> list[Any]:
    values: list[Any] = json.loads(f"[{','.join(texts.fill_null('null').to_pylist())}]")
    return values


def arrow_array(values: Values, feature: Feature | None) -> Any:
    """Return the values with their nulls. `feature` is what was declared, if anything."""
    array = _array(values, feature, is_inner=False)
    return (
        pa.ExtensionArray.from_storage(JSON_VALUES, _json_texts(values)) if array is None else array
    )


def json_array(values: Values) -> Any:
    return pa.ExtensionArray.from_storage(pa.json_(), _json_texts(values).cast(pa.string()))


def text_array(values: Values) -> Any:
    return _strings(values, values.strings())


def _json_texts(values: Values) -> Any:
    return _strings(values, values.json(b""))


def _strings(values: Values, texts: TextColumn | JsonColumn) -> Any:
    return _from_buffers(pa.large_string(), values, texts.offsets, texts.data)


def _from_buffers(kind: Any, values: Values, *buffers: Any, children: Any = None) -> Any:
    validity = None
    if values.seen & Kind.GAP:
        validity = pa.py_buffer(np.packbits(~values.of_kind(Kind.GAP), bitorder="little"))
    own = map(pa.py_buffer, buffers)
    return pa.Array.from_buffers(kind, len(values), [validity, *own], children=children)


def _array(values: Values, feature: Feature | None, is_inner: bool = True) -> Any:
    """Return None if any part must go through Python's objects."""
    if values.are(0):
        return pa.nulls(len(values))
    if isinstance(feature, Json):
        return None
    if values.are(Kind.STRING):
        return text_array(values)
    if values.are(Kind.TRUTH):
        truths = np.packbits(values.of_kind(Kind.TRUE), bitorder="little")
        return _from_buffers(pa.bool_(), values, truths)
    if values.are(Kind.NUMBER):
        is_spelled = feature is not None and takes_text(feature) and bool(values.seen & Kind.REAL)
        # Inner hashes were released with Arrow's spelling of floats, and never change.
        return (
            None
            if is_spelled and not (is_inner and isinstance(feature, Hashed))
            else _numbers(values)
        )
    if values.are(Kind.ARRAY):
        return _lists(values, feature)
    return _structs(values, feature) if values.are(Kind.OBJECT) else None


def _numbers(values: Values) -> Any:
    dtype = FLOAT if values.seen & Kind.REAL else INTEGER
    numbers = values.numbers(dtype, gap=0, exact=True)
    if numbers is None and not values.seen & Kind.LONG:  # Python reads 1e999 as infinity.
        numbers = np.array(values.json(b"0").tolist(), dtype)
    return None if numbers is None else _from_buffers(pa.from_numpy_dtype(dtype), values, numbers)


def _lists(values: Values, feature: Feature | None) -> Any:
    item = None if feature is None else item_feature(feature)
    if feature is not None and item is None and not feature.shape:
        return None
    items, offsets = values.items()
    if (child := _array(items, item)) is None:
        return None
    return _from_buffers(pa.large_list(child.type), values, offsets, children=[child])


def _structs(values: Values, feature: Feature | None) -> Any:
    fields = feature if isinstance(feature, Schema) else Schema()
    names = list(fields or values.fields(()).others)
    is_tensor = feature is not None and feature.shape and set(names) <= _PARTS_OF_A_TENSOR
    if not (names and (feature is None or fields or is_tensor)):
        return None
    objects = values.fields(names)
    children = [_array(objects[name], fields.get(name)) for name in names]
    if objects.bad.any() or any(child is None for child in children):
        return None
    kind = pa.struct([(name, child.type) for name, child in zip(names, children, strict=True)])
    return _from_buffers(kind, values, children=children)
