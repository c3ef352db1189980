"""Working out a file's delimiter, decimal mark and thousands separator from its first rows."""

import re
from typing import NamedTuple

from feedline.csv._faults import csv_error, warn
from feedline.csv._sample import Sample, filled_width
from feedline.parse import Dialect

DELIMITERS = ",;\t|"


def find_delimiter(
    text: bytes, start: int, final: bool, name: str, decimal: str | None, may_have_title: bool
) -> Sample:
    """Return the sample under the delimiter that splits the header and the rows alike."""
    present = [d for d in DELIMITERS if text.find(d.encode(), start) >= 0]
    samples = [Sample(text, start, final, Dialect(delimiter)) for delimiter in present]
    # Further down, a delimiter that the first row lacks counts only if the first row is a title.
    tables = [
        s
        for s in samples
        if s.rows and (len(s.rows[0]) > 1 or (may_have_title and _is_table_below_title(s)))
    ]
    if not tables:
        unused = [d for d in DELIMITERS[1:] + "\x1f" if d not in present]
        return Sample(text, start, final, Dialect(unused[0] if decimal == "," else ","))
    best = max(map(_fit, tables))
    fitting = [sample for sample in tables if _fit(sample) == best]
    if len(fitting) == 1:
        return fitting[0]
    others = [sample for sample in fitting if sample.dialect.delimiter != ","]
    if len(others) == 1 and _commas_are_within_numbers(others[0]):
        return others[0]
    widest = max(len(sample.rows[0]) for sample in fitting)
    fitting = [sample for sample in fitting if len(sample.rows[0]) == widest]
    by_suffix = [s for s in fitting if s.dialect.delimiter == "\t" and ".tsv" in name.lower()]
    if len(by_suffix or fitting) > 1:
        options = " or ".join(f"delimiter={sample.dialect.delimiter!r}" for sample in fitting)
        raise csv_error(f"the rows can be split in several ways. Pass {options}.", name)
    return (by_suffix or fitting)[0]


def _is_table_below_title(sample: Sample) -> bool:
    """In one column of text, cells such as `a|b` would not form columns of numbers."""
    first = next((i for i, row in enumerate(sample.rows) if len(row) == sample.width), 0)
    if sample.width == 1 or _share_of_usual_width(sample, first) < 0.9:
        return False
    numeric = sample.value_columns(first + 1)
    if numeric:
        return not set(numeric) <= set(sample.value_columns(first))
    return len(sample.rows) > first + 2


def _share_of_usual_width(sample: Sample, first: int = 0) -> float:
    rows = sample.rows[first:]
    return sum(len(row) == sample.width for row in rows) / len(rows)


def _fit(sample: Sample) -> tuple[bool, bool, int, float]:
    """Score how well the sample's delimiter splits the rows. Greater is better."""
    first = sample.rows[0]
    header_fits = sample.width > 1 and filled_width(first) <= sample.width <= len(first) + 1
    usual = _share_of_usual_width(sample) if sample.width > 1 else 0
    return (
        (header_fits and len(first) > 1) or _is_table_below_title(sample),
        usual > 0.5,
        -sample.stray_quotes,
        usual,
    )


def _commas_are_within_numbers(sample: Sample) -> bool:
    body = sample.rows[1:] or sample.rows
    cells = [cell for row in body for cell in row if b"," in cell]
    return all(re.fullmatch(rb"[+-]?[\d.]+,\d+", cell) for cell in cells)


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


def shown_decimal(cells: list[bytes]) -> str | None:
    """Return the only decimal mark that makes numbers of all cells. `1,234` alone shows none."""
    marks = [mark for mark, (number, _) in _SPELLINGS.items() if all(map(number.fullmatch, cells))]
    if len(marks) == 1 and any(marks[0].encode() in cell for cell in cells):
        return marks[0]
    return None


def find_marks(
    sample: Sample, first: int, name: str, decimal: str | None, thousands: str | None
) -> tuple[str | None, str]:
    """Return the decimal mark, or None if nothing shows it yet, and the thousands separator."""
    columns = [cells for cells in sample.columns(first) if cells]
    shown = [shown_decimal(cells) for cells in columns]
    if decimal is None and thousands in _OTHER_MARK:
        decimal = _OTHER_MARK[thousands]
    if decimal is None:
        decimal = next((mark for mark in ".," if mark in shown), None)
        # Between commas, "28,12" is as likely a list as a number. Only "1.028,12" shows more.
        cells = (cell for column in columns for cell in column)
        if decimal == sample.dialect.delimiter and not any(
            map(_SPELLINGS[","].both_marks.fullmatch, cells)
        ):
            decimal = None
    if decimal is None and sample.dialect.delimiter == ";":
        _warn_of_bare_points(columns, name)
    if thousands is None and decimal in _SPELLINGS:
        both_marks = _SPELLINGS[decimal].both_marks.fullmatch
        pairs = zip(columns, shown, strict=True)
        if any(mark == decimal and any(map(both_marks, cells)) for cells, mark in pairs):
            thousands = _OTHER_MARK[decimal]
    return decimal, thousands or ""


def _warn_of_bare_points(columns: list[list[bytes]], name: str) -> None:
    for cells in columns:
        dotted = [cell for cell in cells if b"." in cell]
        if dotted and all(map(_SPELLINGS[","].number.fullmatch, cells)):
            warn(
                f"{name}: {dotted[0].decode()} is read with a decimal point. Pass decimal='.' to "
                "confirm that, or thousands='.' if it is a separator."
            )
            return
