"""Choosing each column's type from the cells that it holds."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from feedline.core.extend import map_in_order
from feedline.core.files import MappedFile
from feedline.csv._columns import Positions
from feedline.csv._faults import ENCODING_FIX, csv_error, marks_fix, place, readable, warn
from feedline.csv._files import Section
from feedline.parse import Field, Kind, Reading, Survey, survey
from feedline.schema import Feature, Tensor, Text, Timestamp
from feedline.schema.errors import excerpt

_MOST_WARNINGS = 10
_MONTH = rb"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = (
    rb"(?i)\s*(\d{1,2}([./-])\d{1,2}\2(\d{4}|\d\d)|\d{4}([./])\d{1,2}\4\d{1,2}"
    rb"|(\d{1,2}[ -]%b|%b \d{1,2},?)[ -](\d{4}|\d\d))(\s.*)?" % (_MONTH, _MONTH)
)
_AMOUNT = r"\s*-?([$€£¥]\s?-?\d[\d.,]*|\d[\d.,]*\s?[$€£¥%])\s*"


class Example(NamedTuple):
    """The first cell of some kind in a column."""

    section: Section
    row: int
    position: int

    def cell(self) -> bytes:
        return self.section.cells(self.row)[self.position]

    def line(self) -> int:
        return self.section.line_at(self.section.starts[self.row])


class Findings(NamedTuple):
    """What one column was seen to hold."""

    counts: list[int]
    examples: dict[Kind, Example]

    def kinds(self) -> set[Kind]:
        return {kind for kind in Kind if kind < Kind.KINDS and self.counts[kind]}


def survey_columns(
    sections: Iterable[Section],
    readings: Mapping[str, Reading],
    positions: dict[tuple[str, ...], Positions],
    threads: int,
    skips: bool,
    narrow: bool = False,
) -> dict[str, Findings]:
    fields = {
        names: [Field(own[name], reading) for name, reading in readings.items()]
        for names, own in positions.items()
    }

    def look(section: Section) -> tuple[Section, Survey]:
        file = section.file
        with MappedFile.reading([file.mapped] if file.mapped else []):
            found = survey(section.rows(), file.header.layout, fields[file.header.names], narrow)
            if found.faults and not skips:
                raise section.broken(found.faults[0])
        return section, found

    counts = np.zeros((len(readings), Kind.KINDS), np.int64)
    examples: list[dict[Kind, Example]] = [{} for _ in readings]
    for section, found in map_in_order(look, sections, threads):
        for column, kind in np.argwhere((counts == 0) & (found.counts > 0)).tolist():
            position = fields[section.file.header.names][column].position
            examples[column][Kind(kind)] = Example(
                section, int(found.first_rows[column, kind]), position
            )
        counts += found.counts
    return dict(zip(readings, map(Findings, counts.tolist(), examples), strict=True))


class LimitedSections:
    """The sections as far as a number of bytes or rows. `complete` says whether that was all."""

    def __init__(
        self, sections: Iterable[Section], most_bytes: float = np.inf, most_rows: float = np.inf
    ):
        self._sections, self._bytes, self._rows = sections, most_bytes, most_rows
        self.complete = False

    def __iter__(self) -> Iterator[Section]:
        for section in self._sections:
            if self._bytes <= 0 or self._rows <= 0:
                return
            if len(section.starts) > self._rows:
                count = int(self._rows)
                yield section._replace(starts=section.starts[:count], stops=section.stops[:count])
                return
            yield section
            self._bytes -= int(section.stops[-1] - section.starts[0])
            self._rows -= len(section.starts)
        self.complete = True


_BASIC = {Kind.INTEGER, Kind.REAL, Kind.BOOL, Kind.LOCAL_TIME, Kind.ZONED_TIME, Kind.TEXT}
_NUMBERS = {Kind.INTEGER, Kind.REAL}


def choose_feature(findings: Findings, filled: bool) -> Feature:
    """Return the narrowest of int64, float64, bool, timestamp and text that changes no value.

    `filled` says that gaps have a default of the column's own kind.
    """
    kinds = findings.kinds()
    basic, has_gaps = kinds & _BASIC, Kind.GAP in kinds and not filled
    if basic and basic <= _NUMBERS and Kind.CODE not in kinds:
        if basic == {Kind.INTEGER} and not has_gaps and Kind.PAST_INT64 not in kinds:
            return Tensor((), np.int64)
        if Kind.PAST_DOUBLES not in kinds:
            return Tensor((), np.float64)
    if basic == {Kind.BOOL} and not has_gaps:
        return Tensor((), np.bool_)
    if basic in ({Kind.LOCAL_TIME}, {Kind.ZONED_TIME}):
        return Timestamp(unit="ns" if Kind.NANOSECONDS in kinds else "us")
    return Text()


def explain_text_columns(columns: Mapping[str, Findings]) -> None:
    """Warn of the columns that stay text although they look like something else."""
    notes = [note for name, findings in columns.items() if (note := _why_text(name, findings))]
    for note in notes[:_MOST_WARNINGS]:
        warn(note)
    if len(notes) > _MOST_WARNINGS:
        warn(f"{len(notes) - _MOST_WARNINGS} more columns stay text for such reasons")


def _why_text(name: str, findings: Findings) -> str | None:
    counts, kinds = findings.counts, findings.kinds()
    total = sum(counts[kind] for kind in _BASIC)
    numbers, times = (
        counts[Kind.INTEGER] + counts[Kind.REAL],
        counts[Kind.LOCAL_TIME] + counts[Kind.ZONED_TIME],
    )
    odd = next((kind for kind in (Kind.TEXT, *sorted(_BASIC - _NUMBERS)) if kind in kinds), None)

    def note(kind: Kind, reason: str) -> str:
        example = findings.examples[kind]
        where = place(example.section.file.input.name, example.line(), name)
        return f"{where}: the column stays text, since {excerpt(readable(example.cell()))} {reason}"

    def cell(kind: Kind) -> bytes:
        return findings.examples[kind].cell()

    if not total or (Kind.CODE in kinds and not counts[Kind.PUNCTUATED]):
        return None
    if odd and isinstance(readable(cell(odd)), bytes):
        example = findings.examples[odd]
        problem = f"{excerpt(cell(odd))} is not valid UTF-8. {ENCODING_FIX}"
        raise csv_error(problem, example.section.file.input.name, example.line(), name, cell(odd))
    if odd is None:
        large = Kind.PAST_INT64 if Kind.PAST_INT64 in kinds else Kind.PAST_DOUBLES
        return note(large, "has no numeric type that holds it, and the other cells, exactly.")
    if (
        Kind.PUNCTUATED in kinds
        and 2 * (numbers + counts[Kind.PUNCTUATED]) > total
        and marks_fix(cell(Kind.PUNCTUATED))
    ):
        return note(Kind.PUNCTUATED, f"is not a plain number. {marks_fix(cell(Kind.PUNCTUATED))}")
    if 2 * numbers >= total:
        gap = f"na_values=[{excerpt(readable(cell(odd)), 30)}]"
        return note(odd, f"is not a number. Pass {gap} if it is a gap, or types={{{name!r}: str}}.")
    if times == total:
        return note(
            Kind.LOCAL_TIME, "has no offset, as others do. Declare Timestamp() to read it as UTC."
        )
    if odd == Kind.TEXT and (2 * times > total or re.fullmatch(_OTHER_DATE, cell(odd))):
        return note(odd, "is not an ISO date. Declare its order, as in Timestamp('%d/%m/%Y').")
    if odd == Kind.TEXT and re.fullmatch(_AMOUNT, cell(odd).decode()):
        return note(odd, f"has a unit. Convert it with map, or pass types={{{name!r}: str}}.")
    return None
