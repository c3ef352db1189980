"""Splitting runs of JSON lines into their values, and saying what is wrong with a bad line."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from feedline.arrow._json_input import Run
from feedline.parse.json_values import MOST_DEPTH, Kind, Objects
from feedline.schema import DataError, Feature
from feedline.schema.columns import Indices
from feedline.schema.errors import excerpt

T = TypeVar("T")

SKIP_FIX = "Mend it, or pass on_error='skip' to leave such rows out."
MOST_VALUES = 1 << 22
"""Rows have a place for every key, so where there are very many keys, few are split at once."""
_has_surrogate = re.compile("[\ud800-\udfff]").search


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


class Split(NamedTuple):
    """The good lines among some of a run's."""

    run: Run
    rows: Indices
    """The number of each in the run."""
    objects: Objects
    skipped: dict[int, DataError]
    """The errors of the lines that were left out, by their numbers in the run."""

    def place(self, row: int) -> str:
        return self.run.place(int(self.rows[row]))

    def present(self) -> list[str]:
        """Return the keys that were looked for and occur."""
        pairs = zip(self.objects.positions, self.objects.seen, strict=True)
        return [name for name, seen in pairs if seen & ~Kind.ABSENT]


def split_lines(
    run: Run, names: tuple[str, ...], keys: KeyOptions, skips: bool = False
) -> Iterator[Split]:
    """Find the values of `names` and of other wanted keys. A bad line raises, unless it `skips`."""
    lines, first = run.lines(), 0
    if not names:  # Keys that are not looked for are slow to pass, so the first line is asked.
        names = tuple(filter(keys.is_wanted, lines.objects((), slice(1)).others))
    while first < len(lines):
        stop = min(first + max(MOST_VALUES // max(len(names), 1), 1), len(lines))
        rows = np.arange(first, stop)
        objects = lines.objects(names, rows)
        if new := [name for name in objects.others if keys.is_wanted(name) or _has_surrogate(name)]:
            names = (*names, *new)
            continue
        skipped = {}
        for row in rows[bad := _bad_rows(objects, keys)].tolist():
            problem = _problem(run.place(row), lines.text(row), keys)
            if not skips:
                raise DataError(f"{problem} {SKIP_FIX}")
            skipped[row] = DataError(problem)
        if skipped:
            objects = lines.objects(names, rows := rows[~bad])
        yield Split(run, rows, objects, skipped)
        first = stop


def begun(results: Iterator[T]) -> Iterator[T]:
    """Make the result of a run's first split now, and the others only when they are asked for.

    Most runs have one split. One that has more has so many keys that they may not fit in memory.
    """
    return chain(list(islice(results, 1)), results)


def _bad_rows(objects: Objects, keys: KeyOptions) -> Any:
    bad = objects.bad
    for name, seen in zip(objects.positions, objects.seen, strict=True):
        if seen & Kind.SURROGATE and keys.is_wanted(name):
            bad = bad | objects[name].of_kind(Kind.SURROGATE)
        if not name.isascii() and _has_surrogate(name):
            bad = bad | ~objects[name].of_kind(Kind.ABSENT)
    return bad


def _problem(place: str, line: bytes, keys: KeyOptions) -> str:
    if place.endswith(", line 1") and line.strip() in (b"{", b"["):
        raise DataError(
            f"{place.removesuffix(', line 1')} is one JSON value over many lines. It must be an "
            "array of objects, or have one whole object on each line."
        )
    return f"{place}: {excerpt(line.decode(errors='replace'))}: {_cause(line, keys)}"


def _cause(line: bytes, keys: KeyOptions) -> str:
    """The kernels only tell that a line is bad, so Python's parser is asked why."""
    try:
        pairs = json.loads(line.decode(), object_pairs_hook=tuple)
        problem = "it is not an object"
        if isinstance(pairs, tuple):
            if cause := _half_of_a_pair(pairs, keys):
                return cause
            if len(dict(pairs)) == len(pairs):
                raise RecursionError
            problem = "a key occurs twice"
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.colno}"
    except RecursionError:
        return f"it is nested more deeply than the limit of {MOST_DEPTH} levels."
    except ValueError as error:
        problem = str(error)
    return f"{problem}. JSON Lines is UTF-8 text with one whole object on each line."


def _half_of_a_pair(pairs: tuple[tuple[str, Any], ...], keys: KeyOptions) -> str | None:
    for name, value in pairs:
        text = json.dumps([name, value if keys.is_wanted(name) else None], ensure_ascii=False)
        if half := _has_surrogate(text):
            return (
                f"column {name!r} holds {half[0]!r}, which is half of a surrogate pair and so is "
                "not Unicode text. An emoji was probably cut in two."
            )
    return None
