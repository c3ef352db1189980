"""Writing JSON Lines. The text is put together by Arrow, a column at a time."""

import os
from json.encoder import encode_basestring
from typing import Any

import pyarrow as pa
from pyarrow import compute, types

from feedline.arrow._casts import list_offsets
from feedline.arrow._fields import is_binary, is_json, is_list, is_text, plain
from feedline.arrow._spelling import spelled
from feedline.arrow._write import Rows, arrow_tables
from feedline.schema import DataError

_TEXT = pa.large_string()
_ESCAPES = {"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity"}


def write_jsonl(rows: Rows, path: str | os.PathLike[str], *, utc: tuple[str, ...] = ()) -> None:
    """Write an object for each row. `utc` names the columns of times that have a zone."""
    _, tables = arrow_tables(rows, utc)
    with open(path, "wb") as file:
        for table in tables:
            members = {}
            for name in table.column_names:
                try:
                    members[name] = _json(table.column(name))
                except (DataError, pa.ArrowException) as error:
                    raise DataError(f"column {name!r}: {error}") from None
            if table.num_rows:
                lines = _objects(members, "}\n")
                whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
                file.write(compute.binary_join(whole, pa.scalar("", _TEXT))[0].as_buffer())


vars(write_jsonl).update(input_form="json", writes_one_file=True)


def _json(array: Any) -> Any:
    """Return the JSON text of each value."""
    array = plain(array)
    kind = array.type
    if is_json(kind):
        # A line break in JSON text can only be space between values.
        texts = compute.replace_substring_regex(array.storage.cast(_TEXT), r"[\r\n]", " ")
    elif types.is_struct(kind):
        members = dict(zip(kind.names, map(_json, array.flatten()), strict=True))
        texts = _objects(members, "}") if members else pa.repeat(pa.scalar("{}", _TEXT), len(array))
    elif is_list(kind):
        items = pa.LargeListArray.from_arrays(list_offsets(array), _json(array.flatten()))
        texts = _joined("[", compute.binary_join(items, pa.scalar(",", _TEXT)), "]")
    else:
        texts = _scalars(array).cast(_TEXT)
    if not array.null_count:
        return texts
    return compute.if_else(array.is_null(), pa.scalar("null", _TEXT), texts)


def _objects(members: dict[str, Any], end: str) -> Any:
    parts: list[Any] = []
    for name, texts in members.items():
        parts += [("," if parts else "{") + encode_basestring(name) + ":", texts]
    return _joined(*parts, end)


def _joined(*parts: Any) -> Any:
    """Concatenate arrays and constant strings, row by row."""
    arguments = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return compute.binary_join_element_wise(*arguments)


def _scalars(array: Any) -> Any:
    kind = array.type
    if is_text(kind):
        return _quoted(array.cast(_TEXT))
    if is_binary(kind):
        try:
            return _quoted(array.cast(_TEXT))
        except pa.ArrowInvalid:
            raise DataError(
                "it is not all text. Leave it out, or write Parquet or a cache."
            ) from None
    if types.is_floating(kind):
        return _floats(array.cast(pa.float64()))
    if types.is_decimal(kind):
        return spelled(array)
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return _joined('"', spelled(array).cast(_TEXT), '"')
    return array  # Integers, truth values and durations, which are counts of their unit.


def _floats(array: Any) -> Any:
    texts = array.cast(_TEXT)
    # Arrow writes 7.0 as 7, which would be read as an integer.
    is_whole = compute.ascii_is_decimal(compute.ascii_ltrim(texts, "-"))
    texts = compute.if_else(is_whole, _joined(texts, ".0"), texts)
    if not compute.all(compute.is_finite(array)).as_py():
        for word, spelling in _NOT_FINITE.items():
            texts = compute.replace_substring(texts, word, spelling)
    return texts


def _quoted(texts: Any) -> Any:
    if compute.any(compute.match_substring_regex(texts, r"[\x00-\x08\x0b\x0c\x0e-\x1f]")).as_py():
        return pa.array([encode_basestring(text or "") for text in texts.to_pylist()], _TEXT)
    for character, escape in _ESCAPES.items():
        texts = compute.replace_substring(texts, character, escape)
    return _joined('"', texts, '"')
