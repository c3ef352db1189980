"""Writing JSON Lines. Nested values become text from the inside out, a level at a time."""

import os
from collections.abc import Iterator
from json.encoder import encode_basestring
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from feedline.arrow._buffers import null_mask, unpack_bits
from feedline.arrow._casts import list_offsets
from feedline.arrow._fields import is_binary, is_json, is_list, is_text, plain
from feedline.arrow._masked import stored_numbers, stored_text
from feedline.arrow._spelling import spelled
from feedline.arrow._write import Rows, arrow_tables
from feedline.core.extend import available_cpus, map_in_order
from feedline.parse.json_writer import format_members
from feedline.schema import DataError, TextColumn

_BYTES_AT_ONCE = 1 << 20


class _Values(NamedTuple):
    """A column as `format_members` takes it, after a label."""

    data: NDArray[Any]
    offsets: NDArray[np.int64] | None
    is_null: NDArray[np.bool_]
    is_json: bool = False


def write_jsonl(rows: Rows, path: str | os.PathLike[str], *, utc: tuple[str, ...] = ()) -> None:
    """Write an object for each row. `utc` names the columns of times that have a zone."""

    def pieces() -> Iterator[Any]:
        for table in arrow_tables(rows, utc)[1]:
            step = max(_BYTES_AT_ONCE * table.num_rows // (table.get_total_buffer_size() + 1), 1)
            yield from (table.slice(start, step) for start in range(0, table.num_rows, step))

    with open(path, "wb") as file:
        for text in map_in_order(_lines, pieces(), available_cpus()):
            file.write(text.data.data)


vars(write_jsonl).update(input_form="json", writes_one_file=True)


def _lines(table: Any) -> TextColumn:
    members = {}
    for name in table.column_names:
        try:
            members[name] = _values(table.column(name))
        except (DataError, pa.ArrowException) as error:
            raise DataError(f"column {name!r}: {error}") from None
    return _objects(members, table.num_rows, b"\n")


def _objects(members: dict[str, _Values], rows: int, end: bytes = b"") -> TextColumn:
    labelled = [
        (f"{',' if place else '{'}{encode_basestring(name)}:".encode(), *values)
        for place, (name, values) in enumerate(members.items())
    ]
    return TextColumn(*format_members(labelled, (b"}" if members else b"{}") + end, rows))


def _values(array: Any) -> _Values:
    array = plain(array)
    kind, is_null = array.type, null_mask(array)
    if types.is_null(kind) or not len(array):
        return _Values(is_null, None, is_null)
    if types.is_boolean(kind):
        return _Values(unpack_bits(array.buffers()[1], array), None, is_null)
    if types.is_duration(kind):  # It is a count of its unit.
        return _values(array.view(pa.int64()))
    if types.is_integer(kind) or types.is_floating(kind):
        numbers = stored_numbers(array)
        return _Values(numbers.astype(float) if types.is_float16(kind) else numbers, None, is_null)
    is_nested = is_json(kind) or types.is_struct(kind) or is_list(kind)
    text = _nested(array) if is_nested else stored_text(_as_strings(array))
    return _Values(text.data, text.offsets, is_null, is_nested or types.is_decimal(kind))


def _as_strings(array: Any) -> Any:
    if not is_binary(array.type):
        return array if is_text(array.type) else spelled(array)
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise DataError("it is not all text. Leave it out, or write Parquet or a cache.") from None


def _nested(array: Any) -> TextColumn:
    if is_json(array.type):
        text = stored_text(array.storage)
        data = text.data[text.offsets[0] : text.offsets[-1]]
        # In JSON text, a control character can only be space between values.
        return TextColumn(np.maximum(data, ord(" ")), text.offsets - text.offsets[0])
    if types.is_struct(array.type):
        members = dict(zip(array.type.names, map(_values, array.flatten()), strict=True))
        return _objects(members, len(array))
    items, firsts = array.flatten(), np.asarray(list_offsets(array))
    data, offsets = format_members([(b"", *_values(items))], b",", len(items))
    # Each list drops the comma after its last item.
    has_items = firsts[1:] > firsts[:-1]
    data = np.delete(data, offsets[firsts[1:][has_items]] - 1)
    offsets = offsets[firsts] - np.append(0, np.cumsum(has_items))
    inside = _Values(data, offsets, np.zeros(len(array), bool), True)
    return TextColumn(*format_members([(b"[", *inside)], b"]", len(array)))
