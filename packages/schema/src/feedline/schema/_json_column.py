"""A column of JSON values that stay text until someone needs the objects."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.schema._json_loading import LoadedRows
from feedline.schema._text import EncodedColumn, TextColumn
from feedline.schema.errors import DataError, excerpt

_SCALARS = frozenset((str, int, float, bool, type(None)))


class JsonColumn(EncodedColumn):
    """A column of `Json` values, held as their text: row `i` is `data[offsets[i]:offsets[i + 1]]`.

    Sources and built-in stages pass values on in this form. User code gets the objects.

    Args:
        data: The bytes of the values, as a uint8 array. Each must be JSON that Python reads.
        offsets: Where each value starts, and where the last one ends. The first need not be 0.

    Example:
        >>> from feedline.schema import JsonColumn
        >>> column = JsonColumn.from_array([{"a": [1]}, None])
        >>> column.data.tobytes(), column[:1].tolist()
        (b'{"a":[1]}null', [{'a': [1]}])
    """

    __slots__ = ()

    dtype = np.dtype(object)

    @classmethod
    def from_array(cls, values: Iterable[Any]) -> Self:
        """Copy values into a column.

        Args:
            values: The value of each row.

        Raises:
            DataError: If JSON has no form for one.
        """
        if isinstance(values, JsonColumn):
            return cls(values.data, values.offsets)
        return cls.join(list(map(dump_json, values)))

    @classmethod
    def join(cls, texts: list[bytes]) -> Self:
        """Make a column of values that are JSON already. They are not checked.

        Args:
            texts: The JSON of each row.
        """
        offsets = np.cumsum([0, *map(len, texts)])
        return cls(np.frombuffer(b"".join(texts), np.uint8), offsets)

    @classmethod
    def from_text(cls, texts: TextColumn) -> Self:
        """Take each string as the JSON of a value. An empty one is null.

        Args:
            texts: The strings.

        Raises:
            DataError: If one is not JSON.
        """
        if (texts.offsets[1:] == texts.offsets[:-1]).any():
            texts = TextColumn.from_array([text or "null" for text in texts])
        column = cls(texts.data, texts.offsets)
        column.tolist()
        return column

    def lazy_rows(self) -> LoadedRows:
        """Return a sequence that makes each row when it is asked for, and keeps none."""
        import orjson

        return LoadedRows(self.data, self.offsets, orjson.loads, _load_exactly)

    def tolist(self) -> list[Any]:
        """Return the rows as new Python objects."""
        rows: Any = self.lazy_rows()
        return list(rows)

    def to_array(self) -> NDArray[np.object_]:
        """Return the rows as a new object array."""
        return np.fromiter(self.tolist(), object, len(self))


def _load_exactly(text: bytes) -> Any:
    """Read what orjson refuses or rounds: NaN, infinities and integers past 64 bits."""
    import json

    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        shown = excerpt(text.decode(errors="replace"))
        raise DataError(f"{shown} is not JSON: {error}") from None


def dump_json(value: Any) -> bytes:
    """Return JSON from which an equal value is read."""
    import orjson

    # orjson writes NaN as null and a date as text, which the comparison shows.
    with suppress(TypeError, ValueError):
        if orjson.loads(text := orjson.dumps(value)) == value:
            return text
    import json

    try:
        return json.dumps(plain_value(value), separators=(",", ":")).encode()
    except ValueError as error:
        raise DataError(str(error)) from None


def plain_value(value: Any) -> Any:
    """Return a copy that is made of Python's own types, or raise if JSON has no form for it."""
    try:
        return _plain(value)
    except RecursionError:
        raise DataError("a value is nested too deeply for JSON, or holds itself") from None


def _plain(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise DataError(f"the keys of a JSON object are text, unlike {excerpt(key)}")
        return {str.__str__(key): _plain(item) for key, item in value.items()}
    is_numpy = isinstance(value, np.ndarray | np.generic)
    if is_numpy and value.dtype.kind in "biufUTO" and value.dtype.char != "g":  # No long double.
        return _plain(value.tolist())
    raise DataError(f"JSON has no form for {excerpt(value)}")


def holds_json(column: Any) -> bool:
    """Whether this is a `JsonColumn`, or a flat object array with plain dicts or lists in it."""
    if isinstance(column, JsonColumn):
        return True
    if not (isinstance(column, np.ndarray) and column.dtype.kind == "O" and column.ndim == 1):
        return False
    kinds = set(map(type, column)) - _SCALARS
    return bool(kinds) and kinds <= {dict, list}
