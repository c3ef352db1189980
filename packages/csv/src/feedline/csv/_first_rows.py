"""Telling titles, the header and data apart. Where a person could not be sure, it raises."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

from feedline.csv._faults import csv_error, warn
from feedline.csv._options import FormatOptions
from feedline.csv._sample import Sample, filled_width, is_gap, is_value
from feedline.schema.errors import listing

_MOST_TITLE_ROWS = 30


class FirstRows:
    """Judges the first rows of a sample. `top` is the number of the table's first row."""

    def __init__(self, sample: Sample, name: str, given: FormatOptions):
        self._sample, self._rows, self._name, self._given = sample, sample.rows, name, given

    def title_rows(self) -> int:
        """Return how many rows stand above the table."""
        given = self._given
        if given.skip_rows is not None or given.header is False:
            return 0
        if self._has_names(0, given.known_names):
            return 0
        if (top := self._first_full_row_below_titles()) and self._heads_the_table(top):
            return top
        if self._second_row_names_numbers():
            raise self._unsure_of_header(1)
        return 0

    def _first_full_row_below_titles(self) -> int | None:
        width = self._sample.width
        for top in range(1, min(len(self._rows), _MOST_TITLE_ROWS)):
            above, row = self._rows[top - 1], self._rows[top]
            if not (_is_lone_cell(above) or _is_comment(above) or len(above) != width):
                break
            named = sum(map(bool, row))
            is_full = len(row) == width and named >= max(2, filled_width(row) - 1)
            if is_full and not _is_comment(row):
                return top
        return None

    def _heads_the_table(self, top: int) -> bool:
        """Whether this row is a header, so that the rows above it are no part of the table."""
        above, row = self._rows[top - 1], self._rows[top]
        named = [cell for cell in row if cell]
        if len(set(named)) < len(named):
            return False
        if any(map(is_value, named)):
            has_labels = _names_then_labels(row) and (len(row) > 2 or _is_year(row[1]))
            if has_labels and _is_lone_cell(above):
                raise self._unsure_of_header(top)
            return False
        if self._has_names(top, self._given.known_names):
            return True
        if self._names_numbers(top):
            # A "#" line as wide as the table may be the header itself.
            if filled_width(above) == self._sample.width:
                raise self._unsure_of_header(top)
            if all(_is_lone_cell(r) or _is_comment(r) for r in self._rows[:top]):
                return True
        if top + 1 < len(self._rows) and filled_width(row) > filled_width(self._rows[0]):
            raise self._unsure_of_header(top)
        return False

    def _second_row_names_numbers(self) -> bool:
        """Whether it has a word of its own above every column of numbers, as a header has."""
        sample = self._sample
        if len(self._rows) <= 4 or len(self._rows[1]) != sample.width:
            return False
        cells = [self._rows[1][i] for i in sample.value_columns(2)]
        words = {cell for cell in cells if not is_value(cell) and not is_gap(cell)}
        after_a_blank_line = sample.line(1) > sample.line(0) + 1
        return len(words) == len(cells) >= (1 if after_a_blank_line else 2)

    def is_header(self, top: int) -> bool:
        """Whether this row, the first of the table, holds names."""
        row, given = self._rows[top], self._given
        if self._has_names(top, given.names or given.known_names):
            return True
        values = [cell for cell in row if is_value(cell)]
        words = [cell for cell in row if not is_value(cell) and not is_gap(cell)]
        names_numbers = self._names_numbers(top)
        if given.names:
            if not names_numbers:
                return False
        elif not values or (
            names_numbers and (len(words) > len(values) or _names_then_labels(row))
        ):
            return True
        elif not words and not _could_be_labels(values):
            warn(
                f"{self._name}: the first row holds numbers, so it is read as data and the columns "
                "are named column_1, column_2 and so on. Pass header=False to confirm that, or "
                "header=True."
            )
            return False
        elif len(values) < len(row) and _are_labels(values):
            return True
        raise csv_error(
            f"the first row, {self._show(top)}, could be names or data. Pass header=True or "
            "header=False.",
            self._name,
            self._sample.line(top),
        )

    def _has_names(self, row: int, names: Collection[str]) -> bool:
        cells = {cell.decode(errors="replace").casefold() for cell in self._rows[row]}
        return bool(names) and all(name.casefold() in cells for name in names)

    def _names_numbers(self, top: int) -> bool:
        """Whether this row has a word above a column of numbers."""
        row = self._rows[top]
        return any(_is_word(row[i]) for i in self._sample.value_columns(top + 1) if i < len(row))

    def _show(self, row: int) -> str:
        return listing((cell.decode(errors="replace") for cell in self._rows[row]), 5)

    def _unsure_of_header(self, top: int) -> Exception:
        line = self._sample.line(top)
        hint_lines = 1 if b"sep=" in self._sample.text[:8].lower() else 0  # skip_rows begins below.
        return csv_error(
            f"{self._show(top)} looks like a header, below {self._show(0)}. If it is, pass "
            f"skip_rows={line - 1 - hint_lines}; if the first row is, skip_rows=0.",
            self._name,
            line,
        )


def _is_lone_cell(row: list[bytes]) -> bool:
    return filled_width(row) == 1


def _is_comment(row: list[bytes]) -> bool:
    return row[0].startswith(b"#")


def _is_word(cell: bytes) -> bool:
    """Whether the cell could be a name, unlike a number and the marks for a missing one."""
    marks = rb"(?i)[?.*_-]+|[+-]?inf(inity)?|none"
    return not (is_value(cell) or is_gap(cell) or re.fullmatch(marks, cell))


def _names_then_labels(row: list[bytes]) -> bool:
    """Whether names are followed by rising numbers or dates, as in `id,2019,2020`."""
    values = [cell for cell in row if is_value(cell)]
    keys: Sequence[Any] = _as_floats(values) or values
    leads = not is_value(row[0]) and row[: filled_width(row)][-len(values) :] == values
    return leads and all(a < b for a, b in pairwise(keys))


def _is_year(cell: bytes) -> bool:
    return bool(re.fullmatch(rb"(19|20)\d\d", cell))


def _as_floats(values: list[bytes]) -> list[float]:
    try:
        return [float(value) for value in values]
    except ValueError:
        return []


def _could_be_labels(values: list[bytes]) -> bool:
    """Columns named by numbers, such as years or wavelengths, come in rising order."""
    numbers = _as_floats(values)
    return numbers == [0] or (len(numbers) > 1 and all(a < b for a, b in pairwise(numbers)))


def _are_labels(values: list[bytes]) -> bool:
    """Whether these are consecutive years, or pandas' 0, 1, 2 and so on."""
    numbers = _as_floats(values)
    consecutive = len(numbers) > 1 and all(b - a == 1 for a, b in pairwise(numbers))
    return consecutive and (1800 <= numbers[0] <= 2200 or (numbers[0] == 0 and len(numbers) > 2))
