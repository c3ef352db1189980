"""Warnings for the columns that stay text although they look like something else.

Text loses nothing, so these are warnings. A guess that could change a value is an error.
"""

import re
from collections.abc import Mapping
from itertools import islice

from feedline.csv._bad_cells import zones_fix
from feedline.csv._faults import ENCODING_FIX, place, readable, warn
from feedline.csv._findings import BASIC, NUMBERS, Findings, LimitedSections
from feedline.csv._fixes import FLOAT, Fixes
from feedline.csv._opened import OpenedFiles
from feedline.parse import Kind, Reading
from feedline.schema import Timestamp
from feedline.schema.errors import excerpt

_MOST_WARNINGS = 10
_TRIED_BYTES = 4 << 20
_MONTH = rb"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = re.compile(
    rb"(?i)\s*(\d{1,2}([./-])\d{1,2}\2(\d{4}|\d\d)|\d{4}([./-])\d{1,2}\4\d{1,2}"
    rb"|(\d{1,2}[ -]%b|%b \d{1,2},?)[ -](\d{4}|\d\d))([\sT,].*)?" % (_MONTH, _MONTH)
)
_AMOUNT = re.compile(r"\s*-?([$€£¥]\s?-?\d[\d.,]*|\d[\d.,]*\s?[$€£¥%])\s*")


def explain_text_columns(
    columns: Mapping[str, tuple[Findings, Reading]], opened: OpenedFiles
) -> None:
    """Warn of the first few such columns."""
    notes = (_Column(name, *found, opened).why_text() for name, found in columns.items())
    shown = list(islice(filter(None, notes), _MOST_WARNINGS + 1))
    if len(shown) > _MOST_WARNINGS:
        shown[-1] = "more columns stay text for such reasons"
    for note in shown:
        warn(note)


class _Column:
    def __init__(self, name: str, findings: Findings, reading: Reading, opened: OpenedFiles):
        self._name, self._findings, self._reading, self._opened = name, findings, reading, opened

    def _fixes(self, kind: Kind) -> Fixes:
        example = self._findings.example(kind)
        sections = LimitedSections(self._opened.sections(), most_bytes=_TRIED_BYTES)
        cells = [example.cell(), *self._opened.cells(self._name, sections)]
        dialect = example.section.file.header.layout.dialect
        return Fixes(self._name, list(dict.fromkeys(cells)), self._reading, dialect)

    def _note(self, kind: Kind, reason: str) -> str:
        example = self._findings.example(kind)
        where = place(example.section.file.input.name, example.line(), self._name)
        return f"{where}: the column stays text, since {excerpt(readable(example.cell()))} {reason}"

    def why_text(self) -> str | None:
        counts, kinds = self._findings.counts, self._findings.kinds
        total = sum(counts[Kind.INTEGER : Kind.TEXT + 1])
        if not total or (Kind.CODE in kinds and not counts[Kind.PUNCTUATED]):
            return None
        if kinds & BASIC <= NUMBERS:
            return self._why_numbers_are_text()
        odd = Kind.TEXT if Kind.TEXT in kinds else min(kinds & BASIC - NUMBERS)
        example = self._findings.example(odd)
        cell = example.cell()
        if isinstance(text := readable(cell), bytes):
            raise example.error(f"{excerpt(cell)} is not valid UTF-8. {ENCODING_FIX}", self._name)

        numbers = counts[Kind.INTEGER] + counts[Kind.REAL]
        times = counts[Kind.LOCAL_TIME] + counts[Kind.ZONED_TIME]
        is_other_date = odd == Kind.TEXT and bool(_OTHER_DATE.fullmatch(cell))
        punctuated = 0 if is_other_date else counts[Kind.PUNCTUATED]
        has_marks = punctuated and 2 * (numbers + punctuated) > total
        if has_marks and (fix := self._fixes(Kind.PUNCTUATED).marks(FLOAT)):
            return self._note(Kind.PUNCTUATED, f"is not a plain number. {fix}")
        if 2 * numbers >= total:
            return self._note(odd, f"is not a number. {self._fixes(odd).gaps_or_text(FLOAT)}")
        if times == total:
            fix = zones_fix(self._fixes(Kind.LOCAL_TIME))
            return self._note(Kind.LOCAL_TIME, f"has no offset, as others do. {fix}")
        if is_other_date or (odd == Kind.TEXT and 2 * times > total):
            fixes = self._fixes(odd)
            if not (fix := fixes.time_format()) and 2 * times > total:
                fix = fixes.gaps_or_text(Timestamp())
            fix = fix or f"No one format fits its cells. Pass {fixes.declare('str')}."
            return self._note(odd, f"is not an ISO date. {fix}")
        if odd == Kind.TEXT and _AMOUNT.fullmatch(text):
            fix = f"Convert it with map, or pass types={{{self._name!r}: str}}."
            return self._note(odd, f"has a unit. {fix}")
        return None

    def _why_numbers_are_text(self) -> str:
        kinds, fix = self._findings.kinds, f"types={{{self._name!r}: str}}"
        if large := kinds & {Kind.PAST_INT64, Kind.PAST_DOUBLES}:
            reason = "has no numeric type that holds it, and the other cells, exactly."
            return self._note(max(large), f"{reason} Pass {fix}.")
        return self._note(
            Kind.PADDED,
            "may be a list: it ends in 0, though other cells have fewer digits after the comma. "
            f"If it is a number, pass decimal=','; or else pass {fix}.",
        )
