"""Where the lines of a JSON file are, in place or as its bytes are read."""

import codecs
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from feedline.arrow import _sections
from feedline.arrow._sections import Section, is_array, sections, too_long
from feedline.core.extend import RowIndex, read_ahead
from feedline.core.files import Input, MappedFile
from feedline.parse import Dialect, Rows, count_lines, find_rows, marked_encoding
from feedline.parse.json_values import Lines
from feedline.schema.columns import Indices

_LINES = Dialect("\n", quoting=False)


class Run:
    """Some lines of some files."""

    files: Indices
    """The number of each line's file."""
    size: int

    def lines(self) -> Lines:
        raise NotImplementedError

    def place(self, row: int) -> str:
        raise NotImplementedError


class MappedRun(Run):
    """Line `i` lies between `starts[i]` and `stops[i]` in `inputs[files[i]]`."""

    def __init__(self, inputs: Sequence[Input], files: Indices, starts: Indices, stops: Indices):
        self._inputs, self.files, self._starts, self._stops = inputs, files, starts, stops
        self.size = int((stops - starts).sum())
        self._counted = -1, 0, 0  # a file, an offset in it, and the lines before that

    @classmethod
    def of_runs(cls, runs: Sequence["MappedRun"]) -> "MappedRun":
        if len(runs) == 1:
            return runs[0]
        parts = zip(*((run.files, run._starts, run._stops) for run in runs), strict=True)
        return cls(runs[0]._inputs, *map(np.concatenate, parts))

    def lines(self) -> Lines:
        numbers, slots = self.files[:1], None
        if (self.files != numbers).any():
            numbers, slots = np.unique(self.files, return_inverse=True)
        mapped = [_mapped(self._inputs[number]) for number in numbers.tolist()]
        with MappedFile.reading(mapped):
            views = [file.view() for file in mapped]
            return Lines(Rows(views, self._starts, self._stops, slots, _sections.MAX_LINE_BYTES))

    def place(self, row: int) -> str:
        number, start = int(self.files[row]), int(self._starts[row])
        counted, offset, lines = self._counted
        if counted != number or offset > start:
            offset = lines = 0
        with MappedFile.reading([mapped := _mapped(self._inputs[number])]):
            lines += count_lines(mapped.view()[offset:start])
        self._counted = number, start, lines
        return f"{self._inputs[number].name}, line {lines + 1}"


def joined(runs: Iterable[Run], size: int) -> Iterator[Run]:
    """Join the runs of small files, since each run takes some time whatever its length.

    The run that brings the bytes so far past a multiple of `size` is still the end of one.
    """
    held: list[MappedRun] = []
    total = 0
    for run in runs:
        total = total % size + run.size
        if isinstance(run, MappedRun):
            held.append(run)
        is_full = total >= size or len(held) == RowIndex.MOST_FILES_AT_ONCE
        if held and (is_full or held[-1] is not run):
            yield MappedRun.of_runs(held)
            held = []
        if not isinstance(run, MappedRun):
            yield run
    if held:
        yield MappedRun.of_runs(held)


def _mapped(source: Input) -> MappedFile:
    mapped = source.mapped()
    assert mapped is not None
    return mapped


class _SectionRun(Run):
    def __init__(self, section: Section, number: int):
        self._section, self.size = section, len(section.text)
        self._starts, _ = find_rows(section.text, _LINES, 0, self.size, limit=self.size)
        self.files = np.full(len(self._starts), number)

    def lines(self) -> Lines:
        stops = np.append(self._starts, self.size)[1:]
        return Lines(Rows([self._section.text], self._starts, stops, limit=self.size))

    @cached_property
    def _lines_before(self) -> list[int]:
        text, edges = memoryview(self._section.text), pairwise([0, *self._starts.tolist()])
        return list(accumulate(count_lines(text[start:stop]) for start, stop in edges))

    def place(self, row: int) -> str:
        return self._section.place(self._section.lines_before + self._lines_before[row] + 1)


class JsonInput:
    """One of `inputs`. If it `is_in_place`, it is also what a `RowIndex` takes."""

    def __init__(self, inputs: Sequence[Input], number: int):
        self._inputs, self._number, self.input = inputs, number, inputs[number]
        self.is_in_place, self.first_row = False, 0
        if mapped := self.input.mapped():
            self.first_row = len(codecs.BOM_UTF8) * self.input.head.startswith(codecs.BOM_UTF8)
            with MappedFile.reading(()):  # Whoever reads its lines checks the file.
                self.is_in_place = not is_array(mapped.view()[self.first_row :])

    def runs(self, reads_ahead: bool = True) -> Generator[Run, None, None]:
        """Yield all lines that are not blank, in order."""
        if self.is_in_place:
            yield from self._mapped_runs()
            return
        each = read_ahead(sections(self.input), 2) if reads_ahead else sections(self.input)
        with closing(each):
            for section in each:
                yield _SectionRun(section, self._number)

    def _mapped_runs(self) -> Generator[Run, None, None]:
        mapped, start = _mapped(self.input), self.first_row
        while start < mapped.size:
            stop = min(start + _sections.SECTION_BYTES, mapped.size)
            with MappedFile.reading([mapped]):
                starts, start = self.find_rows(start, stop)
                if start < stop:
                    raise self.unfinished(start)
            if len(starts):
                files = np.full(len(starts), self._number)
                yield MappedRun(self._inputs, files, starts, np.append(starts[1:], start))

    def view(self) -> memoryview:
        return _mapped(self.input).view()

    def find_rows(self, start: int, stop: int) -> tuple[Indices, int]:
        return find_rows(self.view(), _LINES, start, stop, limit=_sections.MAX_LINE_BYTES)

    def unfinished(self, offset: int) -> Exception:
        return too_long(f"{self.input.name}, line {count_lines(self.view()[:offset]) + 1}")

    def row_rules(self) -> list[Any]:
        return ["JSON Lines"]


def json_inputs(found: Sequence[Input]) -> list[JsonInput]:
    """Files in UTF-16 or UTF-32, as PowerShell writes them, are copied as UTF-8."""

    def in_utf8(source: Input) -> Input:
        encoding = marked_encoding(source.head) if source.mapped() else None
        return source.as_utf8(encoding) if encoding and encoding != "utf-8" else source

    inputs = list(map(in_utf8, found))
    return [JsonInput(inputs, number) for number in range(len(inputs))]
