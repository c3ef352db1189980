"""Finding the keys and types of JSON Lines files from the start of the data."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from feedline.arrow._json_fields import JSON, common_field, field_of_values
from feedline.arrow._json_input import JsonInput, Run, joined
from feedline.arrow._json_types import InferredTypes, absent, first_misfit, names_to_find, shown
from feedline.arrow._lines import KeyOptions, Split, begun, split_lines
from feedline.core.extend import available_cpus, fact_keeper, map_in_order
from feedline.parse.json_values import Kind, Values
from feedline.schema import DataError

INFERENCE_BYTES = 256 << 20
HEAD_BYTES = 1 << 20
"""How much is always looked at, since even declared types do not say which keys there are."""
_PLAIN_KINDS = Kind.GAP | Kind.TRUTH | Kind.INTEGER | Kind.REAL
"""Those that give a type without a look at the values."""


def infer_types(
    inputs: Sequence[JsonInput],
    keys: KeyOptions,
    named: set[str],
    rows: int | None,
    skips: bool,
    index: str | os.PathLike[str] | None,
) -> InferredTypes:
    """Return what a sample shows, which ends as soon as it has told all that is needed.

    Args:
        inputs: The files.
        keys: What the user said about keys.
        named: The keys that options name, which the sample goes on to look for.
        rows: After how many rows the sample may end although types are inferred.
        skips: Whether bad lines are passed over.
        index: A folder that keeps the result, so that only one rank reads the sample.
    """

    def sampled() -> InferredTypes:
        sample = _Sample(inputs, keys, named, rows, skips)
        return InferredTypes(keys, sample.fields, sample.rows, sample.complete)

    if (keep := fact_keeper([each.input for each in inputs], index)) is None:
        return sampled()
    wanted = None if keys.wanted is None else sorted(keys.wanted)
    settings = [
        "JSON types",
        wanted,
        sorted(keys.declared),
        keys.for_all is None,
        sorted(named),
        rows,
    ]
    return InferredTypes.from_bytes(keys, keep(settings, lambda: sampled().to_bytes()))


class _Seen(NamedTuple):
    split: Split
    fields: dict[str, Any]
    """By key: its field, or None if its values are mixed."""


class _Sample:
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
        self._names: tuple[str, ...] = ()
        self.rows = self._size = 0
        self._plain_fields: dict[tuple[str, int], Any] = {}  # by key and kinds of value
        self._mixed: dict[str, str] = {}  # Later rows may yet show that such a key is Json.
        with closing(_all_runs(inputs)) as runs:
            each = runs if self._is_limited else joined(runs, HEAD_BYTES)
            # The head is read by one thread, so that nothing is read ahead in vain.
            for run in each:
                self._size += run.size
                self._add(self._observe(run))
                if self._size >= HEAD_BYTES and self.rows >= (rows or 0):
                    break
            if not self._has_enough():
                rest = map_in_order(
                    lambda run: begun(self._observe(run)), self._rest(each), available_cpus()
                )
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

    def _observe(self, run: Run) -> Iterator[_Seen]:
        for split in split_lines(run, self._names, self.keys, self._skips):
            objects, fields = split.objects, {}
            for name in split.present():
                key = name, objects.seen[objects.positions[name]]
                fields[name] = self._plain_fields.get(key)
                if fields[name] is None:
                    fields[name] = self._field(name, objects[name])
                    if not key[1] & ~_PLAIN_KINDS:
                        self._plain_fields[key] = fields[name]
            yield _Seen(split, fields | {name: absent(name) for name in objects.others})

    def _field(self, name: str, values: Values) -> Any:
        known = self.fields.get(name)
        if not self.keys.is_wanted(name):
            return absent(name)
        if self.keys.is_declared(name):  # Only its gaps matter.
            return pa.field(name, pa.string(), bool(values.seen & Kind.GAP))
        return known if known is not None and known.type == JSON else field_of_values(name, values)

    def _add(self, found: Iterable[_Seen]) -> None:
        for split, seen in found:
            count = len(self.fields)
            for name in (self.fields | seen) if len(split.rows) else ():
                self.fields[name] = self._merged(
                    name, seen[name] if name in seen else absent(name), split
                )
            self.rows += len(split.rows)
            if len(self.fields) > count:
                self._names = names_to_find(self.fields, self.keys)

    def _merged(self, name: str, now: Any, split: Split) -> Any:
        before = self.fields.get(name)
        if before is None:
            before = absent(name) if self.rows or now is None else now
        if now is before:
            return before
        try:
            if now is not None:
                return common_field(before, now)
        except DataError:
            pass
        if name not in self._mixed and before.type != JSON:
            self._mixed[name] = _mixed(name, before, split)
        return before


def _all_runs(inputs: Sequence[JsonInput]) -> Generator[Run, None, None]:
    for source in inputs:
        yield from source.runs(reads_ahead=False)


def _mixed(name: str, before: Any, split: Split) -> str:
    def has_common_type(values: Values) -> bool:
        try:
            now = field_of_values(name, values)
            return now is not None and common_field(before, now) is not None
        except DataError:
            return False

    values = split.objects[name]
    row = first_misfit(values, has_common_type)
    earlier = values[:row][~values[:row].of_kind(Kind.GAP)][:1]
    beside = "" if types.is_null(before.type) else f" and earlier values of type {before.type}"
    if len(earlier):
        beside = f" and earlier values such as {shown(earlier)}"
    return (
        f"{split.place(row)}, column {name!r}: no inferred type holds {shown(values[row:][:1])}"
        f"{beside} unchanged. Declare one, as in types={{{name!r}: str}}, or Json() for the values "
        "as they are; or leave it out with columns=."
    )
