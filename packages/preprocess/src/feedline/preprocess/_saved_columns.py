"""Whole columns in JSON: their bytes in Base64, which loads without a Python object for a value."""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from feedline.preprocess._keys import is_utf8
from feedline.schema import DataError, Ragged, TextColumn
from feedline.schema.columns import flatten_text, to_byte_strings

PLAIN_KINDS = "biufmM"


def saved_columns(columns: dict[str, Any]) -> list[Any]:
    return [[name, saved_column(column)] for name, column in columns.items()]


def loaded_columns(saved: list[Any]) -> dict[str, Any]:
    return {name: loaded_column(column) for name, column in saved}


def saved_column(column: Any) -> dict[str, Any]:
    if isinstance(column, Ragged):
        return {"items": saved_column(column.values), "lengths": _saved_lengths(column.offsets)}
    if column.dtype.kind in PLAIN_KINDS:
        array = np.ascontiguousarray(column, column.dtype.newbyteorder("<"))
        return {"dtype": array.dtype.name, "shape": list(array.shape), "data": _text_of(array)}
    if column.ndim > 1:
        return {"items": saved_column(column.reshape(-1)), "shape": list(column.shape)}
    if column.dtype.kind == "O":
        offsets = np.cumsum([0, *map(len, column)], dtype=np.int64)
        data = np.frombuffer(b"".join(column), np.uint8)
        return {"bytes": _text_of(data), "lengths": _saved_lengths(offsets)}
    data, offsets = flatten_text(column)
    return {"text": _text_of(data), "lengths": _saved_lengths(offsets)}


def _saved_lengths(offsets: Any) -> dict[str, Any]:
    lengths = np.diff(offsets)
    return saved_column(lengths.astype(np.min_scalar_type(lengths.max(initial=0))))


def _text_of(array: Any) -> str:
    return b64encode(array.reshape(-1).view(np.uint8)).decode()


def loaded_column(saved: dict[str, Any]) -> Any:
    """Return what `saved_column` was given. Text comes back as a `TextColumn`."""
    if "dtype" in saved:
        if not isinstance(name := saved["dtype"], str) or not _is_plain(name):
            raise DataError("a saved array must hold numbers or times")
        array = np.frombuffer(b64decode(saved["data"], validate=True), "<" + np.dtype(name).str[1:])
        return _shaped(array, saved["shape"])
    if "shape" in saved:
        return _shaped(np.asarray(loaded_column(saved["items"])), saved["shape"])
    if (lengths := loaded_column(saved["lengths"])).dtype.kind != "u" or lengths.ndim != 1:
        raise DataError("saved lengths must be unsigned integers")
    if "items" in saved:
        return Ragged.from_lengths(loaded_column(saved["items"]), lengths)
    data = b64decode(saved["bytes" if "bytes" in saved else "text"], validate=True)
    spans = Ragged.from_lengths(np.frombuffer(data, np.uint8), lengths)
    if "bytes" in saved:
        return to_byte_strings(spans.values, spans.offsets)
    if not is_utf8(spans.values, spans.offsets):
        raise DataError("a saved text is not UTF-8")
    return TextColumn(spans.values, spans.offsets)


def _is_plain(name: str) -> bool:
    return name.startswith(("bool", "int", "uint", "float", "datetime64[", "timedelta64[")) and (
        "," not in name  # NumPy would read a list of fields.
    )


def _shaped(array: Any, shape: list[int]) -> Any:
    # Rows without values would let a few bytes claim any number of rows.
    if not shape or 0 in shape[1:]:
        raise DataError(f"a saved column cannot have the shape {shape}")
    return array.reshape(shape)
