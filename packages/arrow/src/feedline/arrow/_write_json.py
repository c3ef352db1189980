"""Writing JSON Lines. Nested values become text from the inside out, a level at a time."""

import os
from collections.abc import Iterator
from itertools import chain
from json.encoder import encode_basestring
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._buffers import null_mask, unpack_bits
from feedline.arrow._fields import is_binary, is_json, is_list, is_text, plain
from feedline.arrow._masked import stored_numbers, stored_text
from feedline.arrow._spelling import spelled
from feedline.arrow._to_arrow import naming_column
from feedline.arrow._write import Rows, arrow_tables
from feedline.arrow._write_packing import size_of
from feedline.core.extend import available_cpus, map_in_order
from feedline.parse.line_writer import Lines
from feedline.schema import DataError, TextColumn

_BYTES_AT_ONCE, _BYTES_OF_A_COLUMN = 1 << 20, 8 << 10
_MOST_SHORT_PIECES, _SHORT_PIECE = 16, 4096


def write_jsonl(rows: Rows, path: str | os.PathLike[str], *, utc: tuple[str, ...] = ()) -> None:
    """Write an object for each row. `utc` names the columns of times that have a zone."""
    pieces = chain.from_iterable(map(_pieces, arrow_tables(rows, utc)[1]))
    with open(path, "wb") as file:
        for text in map_in_order(_lines, pieces, available_cpus()):
            file.write(text.data.data)


vars(write_jsonl).update(input_form="json", writes_one_file=True)


def _pieces(table: Any) -> Iterator[Any]:
    wanted, rows = max(_BYTES_AT_ONCE, _BYTES_OF_A_COLUMN * table.num_columns), table.num_rows
    # The size may be far too high, if the rows share their bytes with those of a whole file.
    least = min(rows // _MOST_SHORT_PIECES + 1, _SHORT_PIECE)
    step = max(rows * wanted // (size_of(table) + 1), least)
    return (table.slice(start, step) for start in range(0, rows, step))


def _lines(table: Any) -> TextColumn:
    return _objects(table.column_names, table.columns, table.num_rows, b"\n")


def _objects(names: list[str], members: list[Any], rows: int, end: bytes = b"") -> TextColumn:
    objects = Lines(rows, (b"}" if names else b"{}") + end, is_json=True)
    for place, (name, member) in enumerate(zip(names, members, strict=True)):
        with naming_column(name):
            _add(objects, f"{',' if place else '{'}{encode_basestring(name)}:".encode(), member)
    return TextColumn(*objects.format(0, rows))


def _add(lines: Lines, label: bytes, array: Any) -> None:
    array = plain(array)
    kind, is_null = array.type, null_mask(array)
    if types.is_null(kind) or not len(array):
        lines.add_numbers(label, is_null, is_null)
    elif types.is_boolean(kind):
        lines.add_numbers(label, unpack_bits(array.buffers()[1], array), is_null)
    elif types.is_duration(kind):  # It is a count of its unit.
        _add(lines, label, array.view(pa.int64()))
    elif types.is_float16(kind):
        lines.add_numbers(label, stored_numbers(array).astype(float), is_null)
    elif types.is_integer(kind) or types.is_floating(kind):
        lines.add_numbers(label, stored_numbers(array), is_null)
    elif is_json(kind) or types.is_struct(kind) or is_list(kind):
        lines.add_text(label, _nested(array), is_null, is_json=True)
    else:
        text = stored_text(_as_strings(array))
        lines.add_text(label, text, is_null, is_json=types.is_decimal(kind))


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
        return _objects(array.type.names, array.flatten(), len(array))
    return _lists(array)


def _lists(array: Any) -> TextColumn:
    values, lengths = array.flatten(), array.value_lengths()
    items = Lines(len(values), b",", is_json=True)
    _add(items, b"", values)
    data, item_starts = items.format(0, len(values))
    counts = np.where(null_mask(lengths), 0, stored_numbers(lengths))
    offsets, is_empty = item_starts[np.append(0, np.cumsum(counts))], counts == 0
    # The comma after a list's last item becomes its closing bracket.
    data[offsets[1:][~is_empty] - 1] = ord("]")
    if is_empty.any():
        data = np.insert(data, offsets[1:][is_empty], ord("]"))
        offsets[1:] += np.cumsum(is_empty)
    lists = Lines(len(array), b"", is_json=True)
    lists.add_text(b"[", TextColumn(data, offsets), is_json=True)
    return TextColumn(*lists.format(0, len(array)))
