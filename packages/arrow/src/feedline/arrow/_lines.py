"""Runs of JSON lines as Arrow tables.

Arrow's parser takes clean text. Python's takes the rest: NaN, huge integers, columns of mixed
types that are declared or not wanted, and faults, whose line it finds.
"""

import json
import re
from bisect import bisect_left
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types
from pyarrow.json import ParseOptions, ReadOptions, read_json

from feedline.arrow._casts import with_text_for_times
from feedline.arrow._fields import is_list
from feedline.arrow._json_values import stored_values
from feedline.arrow._sections import Section
from feedline.arrow._to_numpy import Converter
from feedline.schema import DataError, Feature, Hashed, Schema, Tensor
from feedline.schema.coercion import as_text, item_feature, takes_text
from feedline.schema.errors import excerpt

SKIP_FIX = "Mend it, or pass on_error='skip' to leave such rows out."
_LONG_INTEGER = re.compile(rb"[\s:,\[-]\d{16,}[\s,\]}]")
_NULL_FIRST, _NULL_AFTER_OBJECT = re.compile(rb"\s*null"), re.compile(rb"}\s*null")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")

Faults = dict[int, DataError]
"""The errors of bad lines, by line number."""


class KeyOptions(NamedTuple):
    """What the user said about keys, by their case-folded names."""

    wanted: set[str] | None
    declared: dict[str, Feature]
    for_all: Feature | None = None

    def is_wanted(self, name: str) -> bool:
        return self.wanted is None or name.casefold() in self.wanted

    def feature(self, name: str) -> Feature | None:
        return self.declared.get(name.casefold(), self.for_all)

    def is_declared(self, name: str) -> bool:
        return self.feature(name) is not None

    def needs_json_text(self, name: str, kind: Any) -> bool:
        """Whether values of this type are wanted as text, which Arrow would word its own way."""
        feature = self.feature(name)
        return feature is not None and self.is_wanted(name) and _needs_json_text(feature, kind)


def _needs_json_text(feature: Feature, kind: Any, is_inner: bool = False) -> bool:
    if isinstance(feature, Schema):
        fields = [field for field in kind if field.name in feature] if types.is_struct(kind) else []
        return any(_needs_json_text(feature[f.name], f.type, True) for f in fields)
    if (item := item_feature(feature)) is not None:
        return is_list(kind) and _needs_json_text(item, kind.value_type, True)
    if is_inner and isinstance(feature, Hashed) and types.is_floating(kind):
        return False  # These hashes were released with Arrow's spelling, and never change.
    is_plain = types.is_integer(kind) or kind in (pa.string(), pa.null(), pa.bool_())
    return takes_text(feature) and not feature.shape and not is_plain


def as_written(fields: Any) -> Any:
    """Return a schema of the fields, with text in the place of times."""
    return pa.schema((field.name, with_text_for_times(field.type)) for field in fields)


def parse_in_arrow(
    section: Section, keys: KeyOptions, expected: Any = None, others: str = "infer"
) -> Any:
    """Return the lines as a table in which times are text, or None if Python must parse them.

    `expected` has the likely types, and `others` says what Arrow does with any other key.
    """
    text = section.text
    # Before version 27, Arrow makes a row of a null that stands alone, or crashes on it.
    if _NULL_FIRST.match(text) or _NULL_AFTER_OBJECT.search(text):
        return None
    table = _read(text, expected, others)
    if table is None and expected is not None:
        table = _read(text, None, "infer")
    # Arrow finds times by itself, and forgets their spelling and whether they had an offset.
    if table is not None and (written := as_written(table.schema)) != table.schema:
        table = _read(text, written, "ignore")
    if table is None or any(keys.needs_json_text(f.name, f.type) for f in table.schema):
        return None
    chunks = (chunk for column in table.columns for chunk in column.chunks)
    return None if any(map(_has_huge_floats, chunks)) and _LONG_INTEGER.search(text) else table


def _read(text: bytes, expected: Any, others: str) -> Any:
    with suppress(pa.ArrowException, UnicodeError):
        table = read_json(
            pa.BufferReader(text),
            ReadOptions(use_threads=False, block_size=len(text) + 1),
            ParseOptions(expected, unexpected_field_behavior=others),
        )
        table.validate(full=True)
        return table
    return None


def parse_in_python(
    section: Section, keys: KeyOptions, faults: Faults | None = None
) -> tuple[Any, list[int]]:
    """Return the lines as a table, and the line of each row. Unwanted keys are given as nulls.

    A bad line raises, or is left out and put into `faults` if that is given.
    """
    rows = {}
    for number, line in enumerate(section.text.splitlines(), section.lines_before + 1):
        try:
            if line.strip():
                rows[number] = _object(line, keys)
        except DataError as error:
            if number == 1 and line.strip() in (b"{", b"["):
                raise DataError(
                    f"{section.file} is one JSON value over many lines. It must be an array of "
                    "objects, or have one whole object on each line."
                ) from None
            problem = f"{section.place(number)}: {excerpt(line.decode(errors='replace'))}: {error}"
            if faults is None:
                raise DataError(f"{problem} {SKIP_FIX}") from None
            faults[number] = DataError(problem)
    names = dict.fromkeys(name for row in rows.values() for name in row)
    columns = [
        _column(section, name, rows, keys) if keys.is_wanted(name) else pa.nulls(len(rows))
        for name in names
    ]
    # Through a struct, which knows its length even if all the objects are empty.
    kind = pa.struct([(name, column.type) for name, column in zip(names, columns, strict=True)])
    whole = pa.Array.from_buffers(kind, len(rows), [None], children=columns)
    return pa.Table.from_struct_array(whole), list(rows)


def _object(line: bytes, keys: KeyOptions) -> dict[str, Any]:
    try:
        row = json.loads(line.decode(), object_pairs_hook=_without_repeats)
        if isinstance(row, dict):
            if _SURROGATE.search(line):
                _require_unicode(row, keys)
            return row
        problem = "it is not an object"
    except DataError:
        raise
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.colno}"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise DataError(f"{problem}. JSON Lines is UTF-8 text with one whole object on each line.")


def _require_unicode(row: dict[str, Any], keys: KeyOptions) -> None:
    for name, value in row.items():
        try:
            json.dumps([name, value if keys.is_wanted(name) else None], ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise DataError(
                f"column {name!r} holds {error.object[error.start]!r}, which is half of a "
                "surrogate pair and so is not Unicode text. An emoji was probably cut in two."
            ) from None


def _column(section: Section, name: str, rows: dict[int, dict[str, Any]], keys: KeyOptions) -> Any:
    values, feature = [row.get(name) for row in rows.values()], keys.feature(name)
    if feature is not None and takes_text(feature) and not feature.shape:
        return pa.array([as_text(value, feature) for value in values], pa.string())
    if (array := _array(values)) is not None and not keys.needs_json_text(name, array.type):
        return array
    if feature is not None:
        return stored_values(values)
    row = bisect_left(range(len(rows)), True, key=lambda i: _array(values[: i + 1]) is None)
    earlier = next((value for value in values[:row] if value is not None), None)
    beside = "" if earlier is None else f" and earlier values such as {excerpt(earlier)}"
    raise DataError(
        f"{section.place(list(rows)[row])}, column {name!r}: no inferred type holds "
        f"{excerpt(values[row])}{beside} unchanged. Declare one, as in "
        f"types={{{name!r}: str}}, or leave it out with columns=."
    )


def _array(values: list[Any]) -> Any:
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError):
        return None
    return None if _has_truths_among_floats(values, array.type) else array


def _has_truths_among_floats(values: list[Any], kind: Any) -> bool:
    """Whether Arrow has made numbers of truth values, at any depth."""
    if types.is_struct(kind):
        dicts = [value for value in values if value]
        return any(_has_truths_among_floats([d.get(f.name) for d in dicts], f.type) for f in kind)
    if is_list(kind):
        items = [item for value in values if value for item in value]
        return _has_truths_among_floats(items, kind.value_type)
    return bool(types.is_floating(kind)) and bool in set(map(type, values))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice")
    return row


def _has_huge_floats(array: Any) -> bool:
    """Whether an integer may have been rounded to fit among floats."""
    if types.is_struct(array.type):
        return any(map(_has_huge_floats, array.flatten()))
    if is_list(array.type):
        return _has_huge_floats(array.flatten())
    return array.type == pa.float64() and bool((abs(np.asarray(_FLOATS(array))) >= 2**53).any())


_FLOATS = Converter(Tensor((), np.float64), read_only=True)
