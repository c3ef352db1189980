"""The first rows of a file, and what their cells look like."""

import re
from collections import Counter
from functools import lru_cache
from itertools import filterfalse

import numpy as np

from feedline.parse import (
    Dialect,
    Field,
    Kind,
    Layout,
    Reading,
    Rows,
    count_lines,
    find_rows,
    measure_rows,
    split_row,
    survey,
)
from feedline.schema import Text
from feedline.schema.gaps import MISSING_WORDS

_MOST_ROWS = 200
_MOST_CELLS = 4000

_NUMBER = rb"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?"
_DATE = re.compile(rb"\d{4}-\d\d-\d\d([T ][\d:.,+Z -]+)?")
_VALUE = re.compile(_NUMBER + b"|" + _DATE.pattern)
_GAP = re.compile("|".join(["", *map(re.escape, MISSING_WORDS)]).encode(), re.IGNORECASE)
_NO_VALUE = re.compile(_GAP.pattern + rb"|[?.*_-]+|[+-]?inf(inity)?|none", re.IGNORECASE)
_WORD = re.compile(rb"(?!(%b|(?i:%b))\Z)" % (_VALUE.pattern, _NO_VALUE.pattern))


def is_value(cell: bytes) -> bool:
    """Whether the cell looks like a number or a date, as a column's name seldom does."""
    return bool(_VALUE.fullmatch(cell))


def is_date(cell: bytes) -> bool:
    return bool(_DATE.fullmatch(cell))


def is_year(cell: bytes) -> bool:
    return bool(re.fullmatch(rb"(1[89]|20)\d\d", cell))


def is_missing(cell: bytes) -> bool:
    """Whether the cell is a gap, or a mark such as `?` that people write in place of a number."""
    return bool(_NO_VALUE.fullmatch(cell))


def is_word(cell: bytes) -> bool:
    """Whether the cell is neither a value nor missing."""
    return bool(_WORD.match(cell))


@lru_cache(maxsize=4)
def _all_fields(width: int) -> list[Field]:
    reading = Reading(Text())
    return [Field(position, reading) for position in range(width)]


class Sample:
    """The first complete rows of `text` from `start` on. Cells are stripped of spaces.

    `widths` holds the number of cells in each row, and `filled_widths` the number up to the last
    that is not empty. `width` is the commonest; of two as common, the one that is found later.
    """

    def __init__(self, text: bytes, start: int, final: bool, dialect: Dialect):
        self.text, self.dialect = text, dialect
        starts, self.end = find_rows(text, dialect, start, len(text), final)
        self.widths, self.filled_widths, self.stray_quotes = measure_rows(
            text, dialect, starts[:_MOST_ROWS], _MOST_CELLS
        )
        self.offsets = np.concatenate((starts, [self.end]))[: len(self.widths) + 1]
        """Where each row starts, and then where the last one ends."""
        counts = Counter(reversed(self.widths))
        self.width = max(counts, key=counts.__getitem__, default=1)
        self._rows: dict[int, list[bytes]] = {}
        self._number_columns: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self.widths)

    def written_row(self, number: int) -> list[bytes]:
        """Return a row's cells with their spaces."""
        return split_row(memoryview(self.text)[self.offsets[number] :], self.dialect)

    def row(self, number: int) -> list[bytes]:
        if number not in self._rows:
            self._rows[number] = list(map(bytes.strip, self.written_row(number)))
        return self._rows[number]

    def rows(self, first: int) -> list[list[bytes]]:
        """Return the rows of usual width from `first` on."""
        return [self.row(i) for i in range(first, len(self)) if self.widths[i] == self.width]

    def line(self, row: int) -> int:
        return count_lines(self.text[: self.offsets[row]]) + 1

    def columns(self, first: int) -> list[list[bytes]]:
        """Return each column's cells that are not gaps, from row `first` on."""
        columns = zip(*self.rows(first), strict=True)
        return [list(filterfalse(_GAP.fullmatch, column)) for column in columns]

    def value_columns(self, first: int) -> list[int]:
        """Return the positions of the columns of only numbers or dates, from row `first` on."""
        columns = enumerate(self.columns(first))
        return [i for i, cells in columns if cells and all(map(_VALUE.fullmatch, cells))]

    def number_columns(self, first: int) -> list[int]:
        """Return those of `value_columns` whose numbers are plain. This makes no cells."""
        if first not in self._number_columns:
            rows = Rows([self.text], self.offsets[first:-1], self.offsets[first + 1 :])
            layout = Layout(self.dialect, self.width, self.width)
            counts = survey(rows, layout, _all_fields(self.width)).counts
            numbers = counts[:, Kind.INTEGER] + counts[:, Kind.REAL]
            others = counts[:, Kind.BOOL : Kind.TEXT + 1].sum(axis=1)
            self._number_columns[first] = ((numbers > 0) & (others == 0)).nonzero()[0].tolist()
        return self._number_columns[first]
