"""Files of records: read piece by piece, or counted and indexed."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import numpy as np

from feedline.core.extend import HasTransients, available_cpus
from feedline.core.files import FoundFiles, MappedFile, index_path
from feedline.records._format import Place, Records, Scanner
from feedline.records._survey import Scan, Survey, saved_survey, scan_files
from feedline.schema.columns import Indices

_PIECE_BYTES, _SAMPLED_PIECE_BYTES = 1 << 21, 1 << 16
_SAMPLED_RECORDS, _SAMPLED_BYTES = 1000, 1 << 22


class Section(NamedTuple):
    """Consecutive records of one file. `first` is the number of the first, in that file."""

    records: Records
    file_number: int
    first: int
    offset: int
    """Where its buffer begins in the file."""


class RecordFiles(HasTransients):
    """Files are scanned only when their rows are asked for, or all at once for a saved index."""

    _transients = ("_lock", "_survey")

    def __init__(
        self,
        inputs: FoundFiles,
        scanner: type[Scanner],
        threads: int | None = None,
        index: str | os.PathLike[str] | None = None,
    ):
        if threads is not None and threads < 1:
            raise ValueError(f"threads must be at least 1, got {threads}")
        self.inputs, self._scanner, self.threads = inputs, scanner, threads or available_cpus()
        if not all(file.allows_threads for file in inputs):
            self.threads = 1
        self.index = index_path(index)
        self.mapped: list[MappedFile] = []
        """The files, if all can be read in place."""
        for file in inputs:
            if (mapped := scanner.prepare(file).mapped()) is None:
                self.mapped = []
                break
            self.mapped.append(mapped)
        self._begin()

    def _begin(self) -> None:
        self._lock, self._survey = threading.Lock(), Survey()

    @property
    def is_surveyed(self) -> bool:
        return len(self._survey.sizes) == len(self.inputs)

    def survey(self, rows: int | None = None) -> Survey:
        """Return a survey of all files, or of enough of them to hold `rows` rows."""
        while not self.is_surveyed and (rows is None or self._survey.firsts[-1] < rows):
            done = len(self._survey.sizes)
            is_whole = rows is None or self.index is not None
            # Doubling keeps the cost of extending the arrays linear.
            stop = len(self.inputs) if is_whole else min(2 * done + 1, len(self.inputs))
            with self._lock:
                if len(self._survey.sizes) == done:
                    self._survey = self._extended(self._survey, stop)
        return self._survey

    def _extended(self, survey: Survey, stop: int) -> Survey:
        done, kind = len(survey.sizes), self._scanner.kind
        if self.mapped and self.index is not None:
            return saved_survey(self.inputs, self._scan, kind, self.threads, self.index)
        files = self.inputs[done:stop]
        return survey.extended(
            scan_files(files, lambda n: self._scan(done + n), kind, self.threads, self.index)
        )

    def _scan(self, number: int) -> Scan:
        scanner, bounds = self._scanner(self.inputs[number]), []
        if self.mapped:
            bounds = _bounds_in(self.mapped[number], scanner)
        else:
            for _ in self._sections(number, scanner, _PIECE_BYTES):
                pass
        return Scan([scanner.records, scanner.offset, *scanner.summary], bounds)

    def sections(self, number: int, size: int | None = None) -> Generator[Section, None, None]:
        """Yield the records of a file, about `size` bytes of them at a time."""
        return self._sections(number, self._scanner(self.inputs[number]), size or _PIECE_BYTES)

    def _sections(self, number: int, scanner: Scanner, size: int) -> Generator[Section, None, None]:
        pending: list[bytes] = []
        held = wanted = 0
        with closing(scanner.prepare(scanner.file).pieces(size)) as pieces:
            for piece in chain(pieces, [b""]):
                pending.append(piece)
                held += len(piece)
                if piece and held < wanted:
                    continue
                data, first, offset = b"".join(pending), scanner.records, scanner.offset
                records = scanner.scan(data, is_final=not piece)
                if len(records.starts):
                    yield Section(records, number, first, offset)
                pending = [data[scanner.offset - offset :]]
                held = len(pending[0])
                wanted = 2 * held  # This keeps the time for a long record linear.

    def sample(self, most: int = _SAMPLED_RECORDS) -> Iterator[Section]:
        """Yield the first records, the same ones however the files are stored."""
        room = _SAMPLED_BYTES
        for number in range(len(self.inputs)):
            with closing(self.sections(number, _SAMPLED_PIECE_BYTES)) as sections:
                for section in sections:
                    ends = np.cumsum(section.records.stops - section.records.starts)
                    count = min(int(ends.searchsorted(room)) + 1, len(ends), most)
                    yield section._replace(records=section.records.take(slice(count)))
                    most, room = most - count, room - int(ends[count - 1])
                    if most <= 0 or room <= 0:
                        return

    def place_in(self, section: Section, row: int) -> Place:
        offset = section.offset + int(section.records.starts[row])
        return Place(self.inputs[section.file_number], section.first + row, offset)

    def place(self, row: int) -> Place:
        """Find a row of all the files, for a message."""
        survey = self.survey(row + 1)
        number = int(survey.firsts.searchsorted(row, "right")) - 1
        own = row - int(survey.firsts[number])
        if self.mapped:
            starts, _ = survey.spans(np.array([row]), np.array([number]))
            return Place(self.inputs[number], own, int(starts[0]))
        with closing(self.sections(number)) as sections:
            section = next(s for s in sections if own < s.first + len(s.records.starts))
        return self.place_in(section, own - section.first)


def _bounds_in(file: MappedFile, scanner: Scanner) -> list[Indices]:
    """Return the offsets of the records and the size. Small pieces stay in the CPU's cache."""
    parts, size, is_final = [], _PIECE_BYTES, False
    with MappedFile.reading([file]):
        view = file.view()
        while not is_final:
            offset = scanner.offset
            is_final = offset + size >= file.size
            parts.append(offset + scanner.scan(view[offset : offset + size], is_final).starts)
            if scanner.offset == offset:
                size *= 2
    return [*parts, np.array([file.size])]
