"""The type that some JSON values show, as an Arrow field in the manner of `observed`."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._fields import children_of, is_list, merged, observed, without_gaps
from feedline.arrow._json_values import FLOAT, INTEGER, text_array
from feedline.parse.json_values import Kind, Values
from feedline.schema import DataError

JSON = pa.json_()
_FIRST_DAY = np.datetime64("0001-01-01")
_MAY_BE_A_DATE = re.compile(rb'"(\d{4}-|\d{0,4}\\u00[23])')  # Any byte may be an escape.
_MOST_LEVELS = 32


def field_of_values(name: str, values: Values, level: int = 0) -> Any:
    """Return the field that holds the values unchanged, or None if they are mixed.

    Its type is `JSON` if anywhere in them is a list of objects, or objects whose keys differ.
    """
    if values.are(0):
        return observed(pa.field(name, pa.null()), pa.nulls(len(values)))
    kind = _type_of(values, level) if level < _MOST_LEVELS else JSON
    return None if kind is None else pa.field(name, kind, bool(values.seen & Kind.GAP))


def _type_of(values: Values, level: int) -> Any:
    if values.are(Kind.TRUTH):
        return pa.bool_()
    if values.are(Kind.NUMBER):
        is_real = bool(values.seen & Kind.REAL)
        if not _is_exact(values, FLOAT if is_real else INTEGER):
            return None
        return pa.float64() if is_real else pa.int64()
    if values.are(Kind.STRING):
        return _time_or_text(values)
    if values.are(Kind.ARRAY):
        items, _ = values.items()
        if items.seen & Kind.OBJECT:
            return JSON
        item = field_of_values("item", items, level + 1)
        return item if item is None else JSON if item.type == JSON else pa.list_(item)
    if values.are(Kind.OBJECT):
        return _struct_type(values, level)
    for nested in (Kind.ARRAY, Kind.OBJECT):
        if values.seen & nested and _type_of(values[values.of_kind(nested)], level) == JSON:
            return JSON
    return None


def _is_exact(values: Values, dtype: np.dtype[Any]) -> bool:
    if not values.seen & Kind.LONG:
        return True
    return values[values.of_kind(Kind.LONG)].numbers(dtype, exact=True) is not None


def _struct_type(values: Values, level: int) -> Any:
    is_object = values.of_kind(Kind.OBJECT)
    names = list(values[is_object][:1].fields(()).others)
    # An object takes more bytes than it has keys, which bounds the work on those that differ.
    if not names or (values.sizes()[is_object] < len(names)).any():
        return JSON
    objects = values.fields(names)
    if objects.bad.any():  # A key occurs twice.
        return None
    if objects.others or objects.values[is_object].seen & Kind.ABSENT:
        return JSON
    fields = [field_of_values(name, objects[name], level + 1) for name in names]
    if any(field is not None and field.type == JSON for field in fields):
        return JSON
    return None if any(field is None for field in fields) else pa.struct(fields)


def _time_or_text(values: Values) -> Any:
    """ISO 8601 text is a time if all or none of it has an offset, as in a CSV file."""
    is_string = values.of_kind(Kind.STRING)
    if not _MAY_BE_A_DATE.match(values.text(int(is_string.argmax()))):
        return pa.string()
    strings = values[is_string] if values.seen & Kind.GAP else values
    # A failing cast is slow, as it words an error for each value; so a few are tried first.
    first = text_array(strings[:8])
    for kind in (pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")):
        with suppress(pa.ArrowException):
            first.cast(kind)
            times = text_array(strings).cast(kind)
            # Arrow takes the year 0, which is a placeholder and no date.
            earliest = np.frombuffer(times.buffers()[1], "M8[us]", len(times)).min()
            return kind if kind.unit == "ns" or earliest >= _FIRST_DAY else pa.string()
    return pa.string()


def common_field(first: Any, second: Any) -> Any:
    """Return the field that holds the values of both, or raise."""
    if JSON in (first.type, second.type) or _keys_differ(first.type, second.type):
        return pa.field(first.name, JSON)
    return merged(first, second, times_are_text=True)


def _keys_differ(first: Any, second: Any) -> bool:
    if is_list(first) and is_list(second):
        return _keys_differ(first.value_type, second.value_type)
    if not (types.is_struct(first) and types.is_struct(second)):
        return False
    if set(first.names) != set(second.names):
        return True
    return any(_keys_differ(field.type, second.field(field.name).type) for field in first)


def fits(values: Values, known: Any) -> bool:
    """Whether a field inferred from other rows loses nothing of these. It may gain gaps."""
    kind = known.type
    if kind == JSON or values.are(0):
        return True
    if is_list(kind):
        return values.are(Kind.ARRAY) and fits(values.items()[0], kind.value_field)
    if types.is_struct(kind):
        objects = values.fields(kind.names)
        if objects.others or objects.bad.any():
            return False
        return all(fits(objects[field.name], field) for field in children_of(kind))
    if types.is_string(kind):
        return values.are(Kind.STRING)
    if types.is_boolean(kind):
        return values.are(Kind.TRUTH)
    if types.is_float64(kind):
        return values.are(Kind.NUMBER) and _is_exact(values, FLOAT)
    if types.is_int64(kind):
        return values.are(Kind.INTEGER | Kind.LONG) and _is_exact(values, INTEGER)
    with suppress(DataError):
        if (found := field_of_values(known.name, values)) is not None:
            return bool(without_gaps(common_field(known, found)).equals(without_gaps(known)))
    return False
