"""Leaving out the bad rows of JSON Lines, for `on_error="skip"`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from feedline.arrow._lines import Faults, KeyOptions, parse_in_python
from feedline.arrow._sections import Section
from feedline.arrow._to_numpy import Converter
from feedline.core import Skipped
from feedline.schema import DataError


class RowChecker:
    """Finds the lines that are no objects, and those with a value that misfits a declared type.

    A value that only misfits an inferred type is not bad, since the guess is at fault.
    """

    def __init__(
        self,
        keys: KeyOptions,
        names: Iterable[str],
        defaults: Mapping[str, Any] | None,
        skipped: Skipped,
    ):
        self._keys, self._skipped = keys, skipped
        folded = {name.casefold(): value for name, value in (defaults or {}).items()}
        self._converters = {
            name: Converter(feature, folded.get(name.casefold()), rounding=True)
            for name in filter(keys.is_wanted, names)
            if (feature := keys.feature(name)) is not None
        }

    def good_rows(self, section: Section, table: Any) -> tuple[Any, list[DataError]]:
        """Return a section's good rows and the others' errors, given what Arrow made of it."""
        if table is not None and next(self._misfits(table), None) is None:
            return table, []
        faults: Faults = {}
        table, lines = parse_in_python(section, self._keys, faults)
        for row, name, error in self._misfits(table):
            place = f"{section.place(lines[row])}, column {name!r}"
            faults.setdefault(lines[row], DataError(f"{place}: {error}"))
        good = np.array([line not in faults for line in lines], bool)
        if not good.all():
            table = table.filter(good) if table.num_columns else table.slice(0, 0)
        return table, [faults[line] for line in sorted(faults)]

    def count(self, errors: list[DataError]) -> None:
        for error in errors:
            self._skipped.add(error)

    def _misfits(self, table: Any) -> Iterator[tuple[int, str, DataError]]:
        for name, convert in self._converters.items():
            array = table.column(name) if name in table.column_names else pa.nulls(table.num_rows)
            for row, error in _refused_rows(convert, array, 0):
                yield row, name, error


def _refused_rows(convert: Converter, array: Any, start: int) -> Iterator[tuple[int, DataError]]:
    """Find each row that does not convert, by halving."""
    if not len(array):
        return
    try:
        convert(array)
    except DataError as error:
        if len(array) == 1:
            yield start, error
            return
        half = len(array) // 2
        yield from _refused_rows(convert, array[:half], start)
        yield from _refused_rows(convert, array[half:], start + half)
