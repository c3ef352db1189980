"""The keys and types of JSON Lines files, from the start of the data."""

from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._casts import map_leaf_types
from feedline.arrow._fields import is_text, merged, observed, without_gaps
from feedline.arrow._json_values import JSON_VALUES
from feedline.arrow._lines import KeyOptions, as_written, parse_in_arrow, parse_in_python
from feedline.arrow._sections import Section, sections
from feedline.arrow._to_numpy import Converter
from feedline.core.extend import available_cpus, map_in_order
from feedline.core.files import Input
from feedline.schema import DataError, Timestamp

_TIMES = Converter(Timestamp(), read_only=True)
_FIRST_DAY = np.datetime64("0001-01-01")
INFERENCE_BYTES = 256 << 20
HEAD_BYTES = 1 << 20
"""How much is always looked at, since even declared types do not say which keys there are."""


class InferredTypes:
    """The keys and types of a sample, which ends as soon as it has told all that is needed.

    Args:
        inputs: The files.
        keys: What the user said about keys.
        named: The keys that options name, which the sample goes on to look for.
        rows: After how many rows the sample may end although types are inferred.
        skips: Whether bad lines are passed over.
    """

    def __init__(
        self, inputs: list[Input], keys: KeyOptions, named: set[str], rows: int | None, skips: bool
    ):
        self.keys, self._named, self._skips = keys, named, skips
        self._is_limited = rows is not None
        self.complete = True
        """Whether the sample was all of the data."""
        self.fields: dict[str, Any] = {}
        self.rows = self._size = 0
        self._expected = None
        with closing(_all_sections(inputs)) as each:
            # The head is read by one thread, so that nothing is read ahead in vain.
            for section in each:
                self._add(*self._observe(section))
                if self._size >= HEAD_BYTES and self.rows >= (rows or 0):
                    break
            if not self._has_enough():
                with closing(
                    map_in_order(self._observe, self._rest(each), available_cpus())
                ) as seen:
                    for found in seen:
                        self._add(*found)
            elif next(each, None) is not None:
                self.complete = False

    def _rest(self, each: Iterable[Section]) -> Generator[Section, None, None]:
        size = self._size
        for section in each:
            if size >= INFERENCE_BYTES:
                self.complete = False
                return
            size += len(section.text)
            yield section

    def _has_enough(self) -> bool:
        if not self._named <= {name.casefold() for name in self.fields}:
            return False
        if self._is_limited:
            return True
        keys = self.keys
        if keys.for_all is not None and keys.wanted is None:
            # Where rows differ in their keys, more keys are likely to follow.
            return not any(field.nullable for field in self.fields.values())
        return all(keys.is_declared(name) for name in self.fields if keys.is_wanted(name))

    def _observe(self, section: Section) -> tuple[Section, int, dict[str, Any]]:
        table = parse_in_arrow(section, self.keys, self._expected)
        if table is None:
            table, _ = parse_in_python(section, self.keys, {} if self._skips else None)
        columns = zip(table.schema, table.columns, strict=True)
        return section, table.num_rows, {f.name: self._seen(f, column) for f, column in columns}

    def _seen(self, field: Any, column: Any) -> Any:
        if not self.keys.is_wanted(field.name) or field.type == JSON_VALUES:
            return _absent(field.name)
        return observed(field, column, None if self.keys.is_declared(field.name) else _time_or_text)

    def _add(self, section: Section, rows: int, seen: dict[str, Any]) -> None:
        self._size += len(section.text)
        for name in (self.fields | seen) if rows else ():
            before = self.fields.get(name, _absent(name) if self.rows else seen.get(name))
            self.fields[name] = self._merged(before, seen.get(name, _absent(name)), section)
        if rows and not self.rows:
            # Told where the text is, Arrow does not take it for times, and one parse is enough.
            self._expected = as_written(f for f in seen.values() if _has_text(f.type))
        self.rows += rows

    def _merged(self, before: Any, now: Any, section: Section) -> Any:
        try:
            return merged(before, now, times_are_text=True)
        except DataError as error:
            if self.keys.is_declared(now.name):
                return before
            raise DataError(
                f"{section.start()}: {error}. Declare a type that holds both, as in "
                f"types={{{now.name!r}: str}}."
            ) from None

    def expect(self, names: Iterable[str]) -> None:
        """Add declared keys, which may first occur after the sample."""
        seen = {name.casefold() for name in self.fields}
        self.fields |= {name: _absent(name) for name in names if name.casefold() not in seen}

    @cached_property
    def schema(self) -> Any:
        return pa.schema((name, map_leaf_types(field.type)) for name, field in self.fields.items())

    def confirm(self, table: Any, section: Section) -> None:
        """Raise if rows after the sample have keys or types that would be lost."""
        for field, column in zip(table.schema, table.columns, strict=True):
            name, known = field.name, self.fields.get(field.name)
            if not self.keys.is_wanted(name) or (known is not None and self.keys.is_declared(name)):
                continue
            if known is None:
                raise DataError(f"{section.start()}: {self._new_key(name)}")
            with suppress(DataError):
                both = merged(known, self._seen(field, column), times_are_text=True)
                if without_gaps(both).equals(without_gaps(known)):
                    continue
            was_number = types.is_integer(known.type) or types.is_null(known.type)
            is_widened = was_number and types.is_floating(field.type)
            raise DataError(
                f"{section.start()}: {name!r} holds {field.type}, unlike in the first "
                f"{self.rows:,} rows, from which types are inferred. Declare it, as in "
                f"types={{{name!r}: {'float' if is_widened else 'str'}}}, or leave it out with "
                "columns=."
            )

    def _new_key(self, name: str) -> str:
        fix = f"Declare it too, as in types={{{name!r}: str}}, or leave it out with columns=."
        if self.keys.for_all is not None:
            fix = f"Name the keys, as in columns={[*self.fields, name]}."
        return f"the key {name!r} does not occur in the first {self.rows:,} rows. {fix}"


def _all_sections(inputs: list[Input]) -> Generator[Section, None, None]:
    for source in inputs:
        yield from sections(source)


def _absent(name: str) -> Any:
    return pa.field(name, pa.null())


def _has_text(kind: Any) -> bool:
    if kind.num_fields:
        return any(_has_text(kind.field(i).type) for i in range(kind.num_fields))
    return is_text(kind) or bool(types.is_timestamp(kind))


def _time_or_text(array: Any) -> Any:
    """ISO 8601 text is a time if all or none of it has an offset, as in a CSV file."""
    if not is_text(array.type):
        return array.type
    if array.null_count == len(array):
        return pa.null()
    # A failing cast is slow, as it words an error for each value; so a few are tried first.
    first = array.slice(0, 8) if not array.null_count else array.drop_null().slice(0, 8)
    for kind in (pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")):
        with suppress(pa.ArrowException):
            first.cast(kind)
            times = array.cast(kind).drop_null()
            # Arrow takes the year 0, which is a placeholder and no date.
            is_real = kind.unit == "ns" or np.asarray(_TIMES(times)).min() >= _FIRST_DAY
            return kind if is_real else array.type
    return array.type
