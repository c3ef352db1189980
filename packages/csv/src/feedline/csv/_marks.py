"""Working out a file's decimal mark and thousands separator from its first rows."""

import re
from typing import NamedTuple

from feedline.csv._sample import Sample


class _Spelling(NamedTuple):
    """A way to write numbers."""

    number: re.Pattern[bytes]
    both_marks: re.Pattern[bytes]
    """Matches the numbers that have a thousands separator and a decimal mark."""


def _spelling(decimal: bytes, thousands: bytes) -> _Spelling:
    mark, gap = re.escape(decimal), re.escape(thousands)
    grouped = rb"[1-9]\d{0,2}(%b\d{3})+" % gap
    number = rb"[+-]?((\d+|%b)(%b\d*)?|%b\d+)([eE][+-]?\d+)?" % (grouped, mark, mark)
    return _Spelling(re.compile(number), re.compile(rb"[+-]?%b%b\d+" % (grouped, mark)))


_SPELLINGS = {".": _spelling(b".", b","), ",": _spelling(b",", b".")}
_OTHER_MARK = {".": ",", ",": "."}
# Its quote opens a cell: it follows a comma, a line end, a byte-order mark or nothing.
_QUOTED_NUMBER_WITH_COMMA = rb'"(?<![^,\r\n\xbf]")\s*[+-]?[\d.]*,[\d.,]*([eE][+-]?\d+)?\s*"'


def shown_decimal(cells: list[bytes]) -> str | None:
    """Return the only decimal mark that makes numbers of all cells. `1,234` alone shows none."""
    marks = [mark for mark, (number, _) in _SPELLINGS.items() if all(map(number.fullmatch, cells))]
    if len(marks) == 1 and any(marks[0].encode() in cell for cell in cells):
        return marks[0]
    return None


def find_marks(
    sample: Sample, first: int, decimal: str | None, thousands: str | None
) -> tuple[str | None, str]:
    """Return the decimal mark, or None if nothing shows it yet, and the thousands separator."""
    if decimal is None and thousands in _OTHER_MARK:
        decimal = _OTHER_MARK[thousands]
    if not _may_have_other_marks(sample) or (decimal is not None and thousands is not None):
        return decimal, thousands or ""
    columns = [cells for cells in sample.columns(first) if cells]
    shown = [shown_decimal(cells) for cells in columns]
    if decimal is None:
        decimal = next((mark for mark in ".," if mark in shown), None)
        # Between commas, "28,12" is as likely a list as a number. Only "1.028,12" shows more.
        cells = (cell for column in columns for cell in column)
        if decimal == sample.dialect.delimiter and not any(
            map(_SPELLINGS[","].both_marks.fullmatch, cells)
        ):
            decimal = None
    if thousands is None and decimal in _SPELLINGS:
        both_marks = _SPELLINGS[decimal].both_marks.fullmatch
        pairs = zip(columns, shown, strict=True)
        if any(mark == decimal and any(map(both_marks, cells)) for cells, mark in pairs):
            thousands = _OTHER_MARK[decimal]
    return decimal, thousands or ""


def _may_have_other_marks(sample: Sample) -> bool:
    """Whether a number may hold a comma, or the file is from where points separate thousands."""
    if sample.dialect.delimiter == ",":
        return b'"' in sample.text and bool(re.search(_QUOTED_NUMBER_WITH_COMMA, sample.text))
    return sample.dialect.delimiter == ";" or b"," in sample.text
