"""JSON without a schema."""

from datetime import date, time
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.encoders._arrays import exact_array, is_frame, is_null, is_series
from feedline.encoders._bodies import Body, as_bytes, as_text, as_text_or_bytes
from feedline.encoders._values import EXACT_INTEGERS, MAX_DEPTH, exact_numbers, text_array
from feedline.encoders.errors import ClientError
from feedline.parse.arrays import json_depth, read_json_numbers
from feedline.parse.formatting import can_format, format_json
from feedline.schema.casting import cast
from feedline.schema.errors import excerpt

_PLAIN = {bool, int, float}


def _as_plain(value: Any) -> Any:
    """Return what `json` should write in the place of a value that it does not know."""
    if is_null(value):
        return None
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if is_frame(value) or is_series(value):
        value = exact_array(value, merge_numbers=False)
    # `tolist` would make bare integers of times in nanoseconds.
    if isinstance(value, np.ndarray) and value.dtype.kind in "mMV":
        return list(value) if value.ndim else value[()]
    if isinstance(value, np.void) and value.dtype.names:
        return [value[name] for name in value.dtype.names]
    if hasattr(value, "tolist") and not isinstance(value, np.timedelta64 | np.longdouble):
        return value.tolist()
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def array_to_json(array_like: Any) -> str:
    """Write an array as JSON.

    Args:
        array_like: An array, series or data frame, or any value that `json` takes with those in
            it. A frame is a list of rows, and dates and times are ISO 8601 text.

    Raises:
        TypeError: JSON has no type for a value.

    Example:
        >>> import numpy as np
        >>> from feedline.encoders import array_to_json
        >>> array_to_json({"scores": np.array([0.5, 1.0])})
        '{"scores": [0.5, 1.0]}'
    """
    if type(array_like) is np.ndarray and can_format(array_like):
        return format_json(array_like)
    import json

    return json.dumps(array_like, default=_as_plain)


def json_to_numpy(string_like: Body, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Read a JSON value as an array.

    Args:
        string_like: Text, or its bytes.
        dtype: The result's dtype. By default the one that NumPy chooses, unless that would round.

    Raises:
        ClientError: It is not JSON, its lists are uneven, or `dtype` cannot hold a value.

    Example:
        >>> from feedline.encoders import json_to_numpy
        >>> json_to_numpy("[[1, 2], [3, 4]]").shape
        (2, 2)
    """
    target = None if dtype is None else np.dtype(dtype)
    found = None
    if target is None or target.kind in "iuf":
        found = read_json_numbers(as_text_or_bytes(string_like))
    try:
        if found is None:
            return _as_array(load_json(string_like), target)
        values, are_integers = found
        numbers = values.astype(np.int64) if are_integers else values
        return numbers if target is None else cast(numbers, target)
    except ClientError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        kind = "" if target is None else f" of {target}"
        raise ClientError(f"the JSON is not an array{kind}: {str(error)[:200]}") from error


def load_json(body: Body) -> Any:
    import json

    codec = "utf-8" if isinstance(body, str) else json.detect_encoding(bytes(as_bytes(body)[:4]))
    text = as_text(body, codec)
    if text.count("[") + text.count("{") > MAX_DEPTH and (
        json_depth(text.encode(errors="replace")) > MAX_DEPTH
    ):
        raise ClientError(f"the JSON is nested more than {MAX_DEPTH} levels deep")
    try:
        return json.loads(text)
    except ValueError as error:
        raise ClientError(f"the body is not valid JSON: {error}") from None


def _as_array(value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    if dtype is not None and dtype.kind == "O":
        return np.array(value, object)
    shape, items, kinds = _flatten(value)
    if dtype == np.dtype(str) or (dtype is None and str in kinds and kinds <= {str, *_PLAIN}):
        return text_array(items if kinds == {str} else list(map(str, items))).reshape(shape)
    if dtype is not None and dtype.kind in "biu":
        kind, exempt = (bool, bool) if dtype.kind == "b" else (int, str)  # NumPy parses "1".
        for item in items:
            if not isinstance(item, exempt) and item != kind(item):
                raise ValueError(f"{excerpt(item)} would change")
    if dtype is not None and dtype.char in "ef":
        return cast(np.array(items, np.float64), dtype).reshape(shape)
    array = np.array(items, dtype).reshape(shape)
    may_round = dtype is None and int in kinds and array.dtype == np.float64
    if may_round and (np.abs(array) >= EXACT_INTEGERS).any():
        return exact_numbers(items, array)
    return array


def _flatten(value: Any) -> tuple[list[int], list[Any], set[type]]:
    """Return the shape of nested lists, their items, and the types of the items."""
    shape: list[int] = []
    items, kinds = [value], {type(value)}
    while list in kinds:
        if kinds != {list} or len(set(map(len, items))) > 1:
            raise ValueError(f"its lists at depth {len(shape) + 1} differ in length")
        shape.append(len(items[0]))
        items = items[0] if len(items) == 1 else list(chain.from_iterable(items))
        kinds = set(map(type, items))
    return shape, items, kinds
