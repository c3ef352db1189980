"""Counting the kinds of cell that each column holds."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import map_in_order
from feedline.core.files import MappedFile
from feedline.csv._faults import CsvError, csv_error, readable
from feedline.csv._files import Section
from feedline.csv._positions import Positions
from feedline.parse import Field, Kind, Reading, Survey, survey

BASIC = {Kind.INTEGER, Kind.REAL, Kind.BOOL, Kind.LOCAL_TIME, Kind.ZONED_TIME, Kind.TEXT}
NUMBERS = {Kind.INTEGER, Kind.REAL}
_KINDS = list(Kind)[: Kind.KINDS]


class Example(NamedTuple):
    """The first cell of some kind in a column."""

    section: Section
    row: int
    position: int

    def cell(self) -> bytes:
        return self.section.cells(self.row)[self.position]

    def line(self) -> int:
        return self.section.line_at(self.section.starts[self.row])

    def error(self, problem: str, name: str) -> CsvError:
        file = self.section.file.input.name
        return csv_error(problem, file, self.line(), name, readable(self.cell()))


class _Sighting(NamedTuple):
    """A section in which some column first had some kind of cell."""

    section: Section
    positions: Positions
    first_rows: NDArray[np.int64]


class Findings:
    """What one column was seen to hold. `counts` and `places` are those of a `Survey`."""

    def __init__(
        self, name: str, number: int, counts: list[int], places: list[int], seen: list[_Sighting]
    ):
        self._name, self._number, self._seen = name, number, seen
        self.counts, self.places = counts, places
        self.kinds = frozenset(compress(_KINDS, counts))

    def example(self, kind: Kind) -> Example:
        section, positions, rows = next(s for s in self._seen if s[2][self._number, kind] >= 0)
        return Example(section, int(rows[self._number, kind]), positions[self._name])


def survey_columns(
    sections: Iterable[Section],
    readings: Mapping[str, Reading],
    positions: dict[tuple[str, ...], Positions],
    threads: int,
    skips: bool,
    narrow: bool = False,
) -> dict[str, Findings]:
    """Return what the columns hold. In a file that lacks a column, its cells count as gaps."""
    fields = {
        names: [Field(own[name], reading) for name, reading in readings.items() if name in own]
        for names, own in positions.items()
    }

    def look(section: Section) -> tuple[Section, Survey]:
        file, names = section.file, section.file.header.names
        with MappedFile.reading([file.mapped] if file.mapped else []):
            found = survey(section.rows(), file.header.layout, fields[names], narrow)
            if found.faults and not skips:
                raise section.broken(found.faults[0])
        if len(fields[names]) < len(readings):
            found = _with_absent_columns(found, [name in positions[names] for name in readings])
        return section, found

    counts = np.zeros((len(readings), Kind.KINDS), np.int64)
    places = np.zeros((len(readings), 2), np.int64)
    seen: list[_Sighting] = []
    for section, found in map_in_order(look, sections, threads):
        if not seen or found.counts[counts == 0].any():
            seen.append(_Sighting(section, positions[section.file.header.names], found.first_rows))
        counts += found.counts
        places |= found.places
    all_counts, all_places = counts.tolist(), places.tolist()
    return {
        name: Findings(name, i, all_counts[i], all_places[i], seen)
        for i, name in enumerate(readings)
    }


def _with_absent_columns(found: Survey, is_present: list[bool]) -> Survey:
    counts = np.zeros((len(is_present), Kind.KINDS), np.int64)
    first_rows, places = counts - 1, np.zeros((len(is_present), 2), np.int64)
    counts[:, Kind.GAP] = 1
    counts[is_present], first_rows[is_present], places[is_present] = found[:3]
    return Survey(counts, first_rows, places, found.faults)


class LimitedSections:
    """The sections as far as a number of bytes or rows. `complete` says whether that was all."""

    def __init__(
        self, sections: Iterable[Section], most_bytes: float = np.inf, most_rows: float = np.inf
    ):
        self._sections, self._most_bytes, self._most_rows = sections, most_bytes, most_rows
        self.complete = False

    def __iter__(self) -> Iterator[Section]:
        size, rows_left = 0, self._most_rows
        for section in self._sections:
            if size >= self._most_bytes or rows_left <= 0:
                return
            if len(section.starts) > rows_left:
                count = int(rows_left)
                yield section._replace(starts=section.starts[:count], stops=section.stops[:count])
                return
            yield section
            size += int(section.stops[-1] - section.starts[0])
            rows_left -= len(section.starts)
        self.complete = True
