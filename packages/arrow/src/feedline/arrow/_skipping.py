"""Leaving out the bad rows of JSON Lines, for `on_error="skip"`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline.arrow._json_columns import column_of
from feedline.arrow._lines import KeyOptions, Split
from feedline.arrow._to_numpy import Converter
from feedline.parse.json_values import Values
from feedline.schema import DataError


class RowChecker:
    """Finds the lines with a value that misfits a declared type.

    A value that only misfits an inferred type is not bad, since the guess is at fault.
    """

    def __init__(self, keys: KeyOptions, names: Iterable[str], defaults: Mapping[str, Any] | None):
        folded = {name.casefold(): value for name, value in (defaults or {}).items()}
        self._converters = {
            name: Converter(feature, folded.get(name.casefold()), rounding=True)
            for name in filter(keys.is_wanted, names)
            if (feature := keys.feature(name)) is not None
        }

    def good_rows(self, split: Split) -> Split:
        """Which rows are bad must not depend on the columns that later stages ask for."""
        misfits: dict[int, DataError] = {}
        for name, converter in self._converters.items():
            for row, error in _refused_rows(converter, split.objects[name], 0):
                problem = DataError(f"{split.place(row)}, column {name!r}: {error}")
                misfits.setdefault(int(split.rows[row]), problem)
        if not misfits:
            return split
        good = ~np.isin(split.rows, list(misfits))
        return Split(split.run, split.rows[good], split.objects.take(good), split.skipped | misfits)


def _refused_rows(
    converter: Converter, values: Values, start: int
) -> Iterator[tuple[int, DataError]]:
    """Find each row that does not convert, by halving."""
    if not len(values):
        return
    try:
        column_of(converter, values)
    except DataError as error:
        if len(values) == 1:
            yield start, error
            return
        half = len(values) // 2
        yield from _refused_rows(converter, values[:half], start)
        yield from _refused_rows(converter, values[half:], start + half)
