"""Runs of JSON lines as Arrow tables.

Arrow's parser takes clean text. Python's takes the rest: NaN, huge integers, columns of mixed
types that are declared or not wanted, and faults, whose line it finds.
"""

import codecs
import json
import math
import re
from bisect import bisect_left
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.json import ParseOptions, ReadOptions, read_json

from feedline.arrow._fields import is_list
from feedline.arrow._to_numpy import Converter
from feedline.core.files import Input
from feedline.schema import Bytes, DataError, Feature, Hashed, Tensor, Text
from feedline.schema.errors import excerpt

SECTION_BYTES = 1 << 21
MAX_LINE_BYTES = 1 << 27
_LONG_INTEGER = re.compile(rb"[\s:,\[-]\d{16,}[\s,\]}]")
_NULL_FIRST, _NULL_AFTER_OBJECT = re.compile(rb"\s*null"), re.compile(rb"}\s*null")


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
        is_plain = pa.types.is_integer(kind) or kind in (pa.string(), pa.null(), pa.timestamp("s"))
        return not is_plain and isinstance(self.feature(name), Text | Bytes | Hashed)


class Section(NamedTuple):
    file: str
    text: bytes
    lines_before: int

    def parse(self, keys: KeyOptions, expected: Any = None, others: str = "infer") -> Any:
        """Parse the lines as a table. Keys that are not wanted may be given as nulls."""
        # Before version 27, Arrow makes a row of a null that stands alone, or crashes on it.
        if _NULL_FIRST.match(self.text) or _NULL_AFTER_OBJECT.search(self.text):
            return self._parse_in_python(keys)
        with suppress(pa.ArrowException):
            table = read_json(
                pa.BufferReader(self.text),
                ReadOptions(use_threads=False, block_size=len(self.text) + 1),
                ParseOptions(expected, unexpected_field_behavior=others),
            )
            table.validate(full=True)
            chunks = (chunk for column in table.columns for chunk in column.chunks)
            rounded = any(map(_has_huge_floats, chunks)) and _LONG_INTEGER.search(self.text)
            if not (
                rounded
                or any(keys.needs_json_text(field.name, field.type) for field in table.schema)
            ):
                return table
        return self._parse_in_python(keys)

    def _parse_in_python(self, keys: KeyOptions) -> Any:
        lines = enumerate(self.text.splitlines(), self.lines_before + 1)
        rows = {number: self._object(line, number) for number, line in lines if line.strip()}
        names = dict.fromkeys(name for row in rows.values() for name in row)
        columns = [
            self._column(name, rows, keys) if keys.is_wanted(name) else pa.nulls(len(rows))
            for name in names
        ]
        # Through a struct, which knows its length even if all the objects are empty.
        kind = pa.struct([(name, column.type) for name, column in zip(names, columns, strict=True)])
        whole = pa.Array.from_buffers(kind, len(rows), [None], children=columns)
        return pa.Table.from_struct_array(whole)

    def _object(self, line: bytes, number: int) -> dict[str, Any]:
        try:
            row = json.loads(line.decode(), object_pairs_hook=_without_repeats)
            if isinstance(row, dict):
                return row
            problem = "it is not an object"
        except json.JSONDecodeError as error:
            problem = f"{error.msg} at character {error.colno}"
        except (ValueError, RecursionError) as error:
            problem = str(error)
        raise DataError(
            f"{self.file}, line {number}: {excerpt(line.decode(errors='replace'))}: {problem}. "
            "JSON Lines is UTF-8 text with one whole object on each line."
        )

    def _column(self, name: str, rows: dict[int, dict[str, Any]], keys: KeyOptions) -> Any:
        values = [row.get(name) for row in rows.values()]
        if (array := _array(values)) is not None and not keys.needs_json_text(name, array.type):
            return array
        if keys.is_declared(name):  # Text holds anything, and numbers are read from it exactly.
            texts = [_as_text(value, keys.feature(name)) for value in values]
            if (array := _array(texts)) is not None:
                return array
        row = bisect_left(range(len(rows)), True, key=lambda i: _array(values[: i + 1]) is None)
        earlier = next((value for value in values[:row] if value is not None), None)
        beside = "" if earlier is None else f" and earlier values such as {excerpt(earlier)}"
        raise DataError(
            f"{self.file}, line {list(rows)[row]}, column {name!r}: no inferred type holds "
            f"{excerpt(values[row])}{beside} unchanged. Declare one, as in "
            f"types={{{name!r}: str}}, or leave it out with columns=."
        )


def _as_text(value: Any, feature: Feature | None) -> str | None:
    if isinstance(feature, Hashed) and isinstance(value, float):  # Gaps make floats of ids.
        if math.isnan(value):
            return None
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _array(values: list[Any]) -> Any:
    if {bool, float} <= set(map(type, values)):  # Arrow would make numbers of them all.
        return None
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice")
    return row


def _has_huge_floats(array: Any) -> bool:
    """Whether an integer may have been rounded to fit among floats."""
    if pa.types.is_struct(array.type):
        return any(map(_has_huge_floats, array.flatten()))
    if is_list(array.type):
        return _has_huge_floats(array.flatten())
    return array.type == pa.float64() and bool((abs(np.asarray(_FLOATS(array))) >= 2**53).any())


_FLOATS = Converter(Tensor((), np.float64))


def sections(source: Input) -> Generator[Section, None, None]:
    """Yield the file in runs of whole lines that are not all blank."""
    held: list[bytes] = []
    lines = 0

    def section(text: bytes) -> list[Section]:
        text = text if lines else text.removeprefix(codecs.BOM_UTF8)
        return [] if not text or text.isspace() else [Section(source.name, text, lines)]

    with closing(source.pieces(SECTION_BYTES)) as pieces:
        for piece in pieces:
            if end := piece.rfind(b"\n") + 1:
                yield from section(b"".join([*held, piece[:end]]))
                held, lines = [], lines + piece.count(b"\n")
            held.append(piece[end:])
            if sum(map(len, held)) > MAX_LINE_BYTES:
                raise DataError(
                    f"{source.name}, line {lines + 1} is longer than the limit of "
                    f"{MAX_LINE_BYTES >> 20} MiB. Is this JSON Lines?"
                )
    yield from section(b"".join(held))
