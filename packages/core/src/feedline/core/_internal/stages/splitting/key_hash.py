"""The hash of `split(key=)`. docs/formats.md defines it, and a version never changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.stages.splitting.values import Values
from feedline.schema import DataError, TextColumn
from feedline.schema.columns import Indices, concatenate, flatten_text, gather
from feedline.schema.errors import excerpt
from feedline.schema.hashing import hash_rows

VERSION = 1
BUCKETS = 1 << 32


def hash_keys(columns: Mapping[str, Values], seed: int, level: int) -> Indices:
    """Return the bucket of each row. `level` counts the splits by key that came before."""
    texts = [_as_text(values, name) for name, values in columns.items()]
    spans = [(text.data, text.offsets) for text in texts]
    return hash_rows(spans, BUCKETS, f"{seed}/{level}".encode())


def _as_text(values: Values, name: str) -> TextColumn:
    """Ids are hashed as text, since more data can turn a column of 7 into one of 7.0 or "7"."""
    kind = values.dtype.kind
    if kind in "OS" or hasattr(values.dtype, "na_object"):
        return _of_each(values.tolist(), name)
    if isinstance(values, TextColumn) or kind in "TU":
        return TextColumn.from_array(values)
    if kind in "iu":
        return TextColumn(*flatten_text(values))
    if (is_gap := values != values).any():
        texts = concatenate([TextColumn.from_array([""]), _as_text(values[~is_gap], name)])
        return gather(texts, np.where(is_gap, 0, np.cumsum(~is_gap)))
    if kind == "b" or (kind == "f" and _are_whole(values)):
        return _as_text(values.astype(np.int64), name)
    distinct, places = np.unique(values, return_inverse=True)
    if kind == "M":
        return gather(TextColumn.from_array(np.datetime_as_string(distinct, "auto")), places)
    return gather(_of_each(list(distinct), name), places)


def _are_whole(floats: NDArray[Any]) -> bool:
    return bool(((np.abs(floats) < np.float64(2**63)) & (floats == np.floor(floats))).all())


def _of_each(values: list[Any], name: str) -> TextColumn:
    texts = [value if isinstance(value, bytes) else _text(value, name).encode() for value in values]
    return TextColumn(np.frombuffer(b"".join(texts), np.uint8), np.cumsum([0, *map(len, texts)]))


def _text(value: Any, name: str) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, int | np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else np.format_float_positional(value)
    raise DataError(
        f"split(key=): column {name!r} must hold text, numbers or timestamps, got {excerpt(value)}"
    )
