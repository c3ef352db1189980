"""The keys and types of JSON Lines files, from the start of the data."""

from bisect import bisect_left
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from feedline.arrow._casts import map_leaf_types
from feedline.arrow._json_fields import JSON, common_field, field_of_values, fits
from feedline.arrow._json_input import JsonInput, Run
from feedline.arrow._lines import KeyOptions, Split, split_lines
from feedline.core.extend import available_cpus, map_in_order
from feedline.parse.json_values import Kind, Values
from feedline.schema import DataError
from feedline.schema.errors import excerpt

INFERENCE_BYTES = 256 << 20
HEAD_BYTES = 1 << 20
"""How much is always looked at, since even declared types do not say which keys there are."""
_MOST_UNWANTED_KEYS = 256


class _Seen(NamedTuple):
    split: Split
    fields: dict[str, Any]
    """By key: its field, or None if its values are mixed."""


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
        self,
        inputs: Sequence[JsonInput],
        keys: KeyOptions,
        named: set[str],
        rows: int | None,
        skips: bool,
    ):
        self.keys, self._named, self._skips = keys, named, skips
        self._is_limited = rows is not None
        self.complete = True
        """Whether the sample was all of the data."""
        self.fields: dict[str, Any] = {}
        self.names: tuple[str, ...] = ()
        """The keys to look for. A known one is passed more quickly, even if it is not wanted."""
        self.rows = self._size = 0
        self._mixed: dict[str, str] = {}  # Later rows may yet show that such a key is Json.
        with closing(_all_runs(inputs)) as each:
            # The head is read by one thread, so that nothing is read ahead in vain.
            for run in each:
                self._size += run.size
                self._add(self._observe(run))
                if self._size >= HEAD_BYTES and self.rows >= (rows or 0):
                    break
            if not self._has_enough():
                rest = map_in_order(self._observe, self._rest(each), available_cpus())
                with closing(rest):
                    for found in rest:
                        self._add(found)
            elif next(each, None) is not None:
                self.complete = False
        for name, problem in self._mixed.items():
            if self.fields[name].type != JSON:
                raise DataError(problem)

    def _rest(self, each: Iterable[Run]) -> Generator[Run, None, None]:
        size = self._size
        for run in each:
            if size >= INFERENCE_BYTES:
                self.complete = False
                return
            size += run.size
            yield run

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

    def _observe(self, run: Run) -> list[_Seen]:
        found = []
        for split in split_lines(run, self.names, self.keys, self._skips):
            objects = split.objects
            fields = {name: self._field(name, objects[name]) for name in split.present()}
            found.append(_Seen(split, fields | {name: _absent(name) for name in objects.others}))
        return found

    def _field(self, name: str, values: Values) -> Any:
        known = self.fields.get(name)
        if not self.keys.is_wanted(name):
            return _absent(name)
        if self.keys.is_declared(name):  # Only its gaps matter.
            return pa.field(name, pa.string(), bool(values.seen & Kind.GAP))
        return known if known is not None and known.type == JSON else field_of_values(name, values)

    def _add(self, found: list[_Seen]) -> None:
        for split, seen in found:
            count = len(self.fields)
            for name in (self.fields | seen) if len(split.rows) else ():
                self.fields[name] = self._merged(name, seen.get(name, _absent(name)), split)
            self.rows += len(split.rows)
            if len(self.fields) > count:
                self._choose_names()

    def _merged(self, name: str, now: Any, split: Split) -> Any:
        before = self.fields.get(name, _absent(name) if self.rows or now is None else now)
        try:
            if now is not None:
                return common_field(before, now)
        except DataError:
            pass
        if name not in self._mixed and before.type != JSON:
            self._mixed[name] = _mixed(name, before, split)
        return before

    def _choose_names(self) -> None:
        wanted = tuple(filter(self.keys.is_wanted, self.fields))
        is_few = len(self.fields) - len(wanted) <= _MOST_UNWANTED_KEYS
        self.names = tuple(self.fields) if is_few else wanted

    def expect(self, names: Iterable[str]) -> None:
        """Add declared keys, which may first occur after the sample."""
        seen = {name.casefold() for name in self.fields}
        self.fields |= {name: _absent(name) for name in names if name.casefold() not in seen}
        self._choose_names()

    @cached_property
    def schema(self) -> Any:
        return pa.schema(
            (name, JSON if field.type == JSON else map_leaf_types(field.type))
            for name, field in self.fields.items()
        )

    def confirm(self, split: Split) -> None:
        """Raise if rows after the sample have keys or types that would be lost."""
        for name in () if self.complete else filter(self.keys.is_wanted, split.present()):
            values, known = split.objects[name], self.fields.get(name)
            if known is None:
                row = int(values.of_kind(Kind.ABSENT).argmin())
                raise DataError(f"{split.place(row)}: {self._new_key(name)}")
            if not (self.keys.is_declared(name) or fits(values, known)):
                row = _first_misfit(values, lambda some, known=known: fits(some, known))
                raise DataError(f"{split.place(row)}: {self._new_type(known, values[row:][:1])}")

    def _new_type(self, known: Any, value: Values) -> str:
        was_number = types.is_integer(known.type) or types.is_null(known.type)
        fix = "Json()" if value.are(Kind.ARRAY | Kind.OBJECT) else "str"
        return (
            f"{known.name!r} holds {_shown(value)}, unlike in the first {self.rows:,} rows, from "
            f"which types are inferred. Declare it, as in types={{{known.name!r}: "
            f"{'float' if was_number and value.are(Kind.REAL) else fix}}}, or leave it out with "
            "columns=."
        )

    def _new_key(self, name: str) -> str:
        fix = f"Declare it too, as in types={{{name!r}: str}}, or leave it out with columns=."
        if self.keys.for_all is not None:
            fix = f"Name the keys, as in columns={[*self.fields, name]}."
        return f"the key {name!r} does not occur in the first {self.rows:,} rows. {fix}"


def _all_runs(inputs: Sequence[JsonInput]) -> Generator[Run, None, None]:
    for source in inputs:
        yield from source.runs(reads_ahead=False)


def _absent(name: str) -> Any:
    return pa.field(name, pa.null())


def _first_misfit(values: Values, are_good: Any) -> int:
    return bisect_left(
        range(len(values) - 1), True, key=lambda row: not are_good(values[: row + 1])
    )


def _shown(value: Values) -> str:
    return excerpt(value.json().data.tobytes().decode())[1:].removesuffix("'")


def _mixed(name: str, before: Any, split: Split) -> str:
    def has_common_type(values: Values) -> bool:
        try:
            now = field_of_values(name, values)
            return now is not None and common_field(before, now) is not None
        except DataError:
            return False

    values = split.objects[name]
    row = _first_misfit(values, has_common_type)
    earlier = values[:row][~values[:row].of_kind(Kind.GAP)][:1]
    beside = "" if types.is_null(before.type) else f" and earlier values of type {before.type}"
    if len(earlier):
        beside = f" and earlier values such as {_shown(earlier)}"
    return (
        f"{split.place(row)}, column {name!r}: no inferred type holds {_shown(values[row:][:1])}"
        f"{beside} unchanged. Declare one, as in types={{{name!r}: str}}, or Json() for the values "
        "as they are; or leave it out with columns=."
    )
