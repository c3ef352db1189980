"""The first rows of a file, and what their cells look like."""

import re
from collections import Counter
from functools import cached_property
from itertools import filterfalse

from feedline.parse import Dialect, count_lines, find_rows, split_row

_MOST_ROWS = 200
_MOST_CELLS = 4000

_NUMBER = rb"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?"
_VALUE = re.compile(_NUMBER + rb"|\d{4}-\d\d-\d\d([T ][\d:.,+Z -]+)?")
_GAP = re.compile(rb"|#?n/?a|nan|null", re.IGNORECASE)


def is_value(cell: bytes) -> bool:
    """Whether the cell looks like a number or a date, as a column's name seldom does."""
    return bool(_VALUE.fullmatch(cell))


def is_gap(cell: bytes) -> bool:
    return bool(_GAP.fullmatch(cell))


def filled_width(row: list[bytes]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1]), 0)


class Sample:
    """The complete rows of `text` from `start` on, with their cells stripped of spaces."""

    def __init__(self, text: bytes, start: int, final: bool, dialect: Dialect):
        self.text, self.dialect = text, dialect
        starts, self.end = find_rows(text, dialect, start, len(text), final)
        self.starts: list[int] = []
        self.rows: list[list[bytes]] = []
        self.stray_quotes = cells = 0
        for offset in starts[:_MOST_ROWS].tolist():
            row = split_row(memoryview(text)[offset:], dialect)
            self.stray_quotes += b"".join(row).count(b'"')
            self.starts.append(offset)
            self.rows.append(list(map(bytes.strip, row)))
            cells += len(row)
            if cells > _MOST_CELLS and len(self.rows) > 8:
                break

    @cached_property
    def width(self) -> int:
        """The commonest number of cells; of two as common, the one that is found later."""
        counts = Counter(len(row) for row in reversed(self.rows))
        return max(counts, key=counts.__getitem__, default=1)

    def line(self, row: int) -> int:
        return count_lines(self.text[: self.starts[row]]) + 1

    def columns(self, first: int) -> list[list[bytes]]:
        """Each column's cells that are not gaps, in the rows of usual width from `first` on."""
        rows = [row for row in self.rows[first:] if len(row) == self.width]
        return [list(filterfalse(_GAP.fullmatch, column)) for column in zip(*rows, strict=True)]

    def value_columns(self, first: int) -> list[int]:
        """The positions of the columns that hold only numbers or dates from row `first` on."""
        columns = enumerate(self.columns(first))
        return [i for i, cells in columns if cells and all(map(_VALUE.fullmatch, cells))]
