"""CSV files as a table, as a table with a chunk for each file, or as a stream."""

import copy
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from feedline.core import Skipped, Stacking, Stream, Table, from_source
from feedline.core.extend import FileChunks, RowIndex, Source, map_in_order
from feedline.core.files import MappedFile
from feedline.csv._columns import Columns
from feedline.csv._faults import has_unclosed_quote, warn
from feedline.csv._files import CsvFile, Section
from feedline.parse import Fault, Problem, Rows, count_lines
from feedline.schema import Block
from feedline.schema.columns import Indices, gather, read_parts
from feedline.schema.gaps import GapRule

if TYPE_CHECKING:
    from feedline.csv._export import CsvExport

_GATHER_BYTES = 1 << 22
_KEPT_PLACES = 1000
_MOST_FILES_AT_ONCE = 1024


class _CsvSource(Source):
    def __init__(self, files: list[CsvFile], columns: Columns, threads: int):
        self.files, self.threads = files, threads
        self._columns, self.schema = columns, columns.schema

    def stacked(self, stacking: Stacking) -> Self | None:
        if (columns := self._columns.stacked(stacking)) is None:
            return None
        source = copy.copy(self)
        source._columns, source.schema = columns, columns.schema
        return source

    def export(self, form: str) -> "CsvExport":
        """Return the rows with the types and nulls that NumPy cannot keep, for a writer."""
        from feedline.csv._export import CsvExport  # It loads masked arrays, which is slow.

        as_text = copy.copy(self)
        as_text._columns = self._columns.as_text()
        as_text.schema = as_text._columns.schema
        as_text.skipped = None if self.skipped is None else Skipped()
        inferred = self._columns.inferred
        thousands = self.files[0].header.layout.dialect.thousands
        return CsvExport(from_source(self), from_source(as_text), inferred, thousands)

    def fingerprint(self) -> Any:
        files = [[*file.input.fingerprint(), len(file.header.preamble)] for file in self.files]
        files += ([name, *column.texts] for name, column in self._columns.partitions.items())
        readings = self._columns.readings
        # make_csv_dataset fills gaps with zero or empty text without being asked to.
        return files + [
            [name, rule.to_dict()]
            for name, rule in self.gap_rules().items()
            if rule and (readings[name].usual_gaps or rule.na_values or rule.default)
        ]

    def gap_rules(self) -> dict[str, GapRule]:
        decimal, rules = self.files[0].header.layout.dialect.decimal, {}
        for name, reading in self._columns.readings.items():
            words = reading.na_values
            if not (words or reading.default is not None):
                continue
            if reading.feature.dtype.kind == "f":  # A model server gets decimal points.
                words = tuple(sorted({*words, *(word.replace(decimal, ".") for word in words)}))
            rules[name] = GapRule(words, reading.default)
        return rules

    def identity(self) -> object:
        files = [
            (
                f.input.identity(),
                f.encoding,
                f.header.preamble,
                repr(f.header.layout),
                f.header.names,
            )
            for f in self.files
        ]
        readings = [
            (r.default, r.na_values, r.usual_gaps, r.required)
            for r in self._columns.readings.values()
        ]
        partitions = [
            (name, column.texts, list(map(str, column.values)))
            for name, column in self._columns.partitions.items()
        ]
        return files, readings, *partitions

    def _parsed(
        self, files: list[CsvFile], names: Sequence[str], threads: int
    ) -> Generator[tuple[Section, Block, list[Fault]], None, None]:
        """Read files from their start."""

        def parse(section: Section) -> tuple[Section, Block, list[Fault]]:
            parser = self._columns.parser(section.file.header, names)
            block, faults = parser.parse(section.rows(), all_faults=self.skipped is not None)
            if len(block) < len(names):
                numbers = np.full(len(section.starts), section.file.number)
                block = self._columns.completed(block, names, numbers)
            return section, block, faults

        with closing(all_sections(files)) as sections:
            yield from map_in_order(parse, sections, threads)

    def __repr__(self) -> str:
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        reader = "read_text" if self.files[0].header.is_plain_text else "read_csv"
        return f"{reader}({self.files[0].input.name!r}{more})"


class CsvTable(_CsvSource, Table):
    def __init__(self, files: list[CsvFile], columns: Columns, threads: int, index: RowIndex):
        super().__init__(files, columns, threads)
        self._index, self.bytes_on_disk = index, index.total_bytes
        # Files that differ in dialect or column order are parsed apart. So are files that are far
        # apart in a long list, since a process can map only so many at once.
        groups: dict[object, int] = {}
        keys = (
            (file.header.names, file.header.layout, place // _MOST_FILES_AT_ONCE)
            for place, file in enumerate(files)
        )
        self._group_of_file = np.array([groups.setdefault(key, len(groups)) for key in keys])
        self._has_groups = len(groups) > 1
        self._input_numbers = np.array([file.number for file in files])

    def __len__(self) -> int:
        return len(self._index)

    def count_up_to(self, stop: int) -> int:
        return self._index.count_up_to(stop)

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return self._index.rows_per_gather(_GATHER_BYTES)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        which, starts, stops = self._index.locate(indices)
        if not self._has_groups:
            return self._parse(which, starts, stops, columns)

        def parse(_: int, rows: Indices) -> Block:
            return self._parse(which[rows], starts[rows], stops[rows], columns)

        block: Block = read_parts(self._group_of_file[which], np.arange(len(indices)), parse)
        return block

    def _parse(
        self, which: Indices, starts: Indices, stops: Indices, columns: Sequence[str]
    ) -> Block:
        numbers, slots = (
            np.unique(which, return_inverse=True) if which.any() else (np.zeros(1, int), None)
        )
        files = [self.files[number] for number in numbers.tolist()]
        mapped = [file.mapped for file in files if file.mapped]
        with MappedFile.reading(mapped):
            rows = Rows([file.view() for file in mapped], starts, stops, slots)
            block, faults = self._columns.parser(files[0].header, columns).parse(rows)
            if faults:
                row = faults[0].row
                file, own = self.files[which[row]], which == which[row]
                section = Section(file, file.view(), starts[own], stops[own])
                raise self._columns.error(section, faults[0]._replace(row=int(own[:row].sum())))
        if len(block) == len(columns):
            return block
        return self._columns.completed(block, columns, self._input_numbers[which])


class CsvChunks(_CsvSource, FileChunks):
    def __init__(
        self,
        files: list[CsvFile],
        columns: Columns,
        threads: int,
        index: str | os.PathLike[str] | None,
    ):
        super().__init__(files, columns, threads)
        rules = [[file.encoding, file.first_row, *file.row_rules()] for file in files]
        FileChunks.__init__(self, [file.input for file in files], ["CSV", rules], threads, index)
        self._chunk_of_input = {file.number: chunk for chunk, file in enumerate(files)}

    def measure(self, index: int) -> tuple[int, int]:
        sizes = [(len(each.starts), len(each.text)) for each in self.files[index].sections()]
        return sum(rows for rows, _ in sizes), sum(size for _, size in sizes)

    def blocks_of(
        self, indices: range, columns: Sequence[str], threads: int
    ) -> Generator[tuple[int, Block], None, None]:
        files = self.files[indices.start : indices.stop]
        for section, block, faults in self._parsed(files, columns, threads):
            if faults:
                raise self._columns.error(section, faults[0])
            yield self._chunk_of_input[section.file.number], block


class CsvStream(_CsvSource, Stream):
    def __init__(self, files: list[CsvFile], columns: Columns, threads: int, skips: bool):
        super().__init__(files, columns, threads)
        self.skipped = Skipped() if skips else None

    def of_files(self, files: list[CsvFile], threads: int | None = None) -> Self:
        """Return the stream of some of the files, in this order."""
        stream = copy.copy(self)
        stream.files, stream.threads = files, threads or self.threads
        return stream

    def stacked(self, stacking: Stacking) -> Self | None:
        # Which rows are bad must not depend on later stages.
        return super().stacked(stacking) if self.skipped is None else None

    def fingerprint(self) -> Any:
        if self.skipped is None:
            return super().fingerprint()
        # The types decide which rows are skipped.
        types = [[name, r.feature.dtype.str] for name, r in self._columns.readings.items()]
        return super().fingerprint() + types

    def identity(self) -> object:
        return super().identity(), self.skipped is None

    def blocks(self, columns: Sequence[str]) -> Generator[Block, None, None]:
        with self.counting_skips():
            yield from self.parsed(columns)

    @contextmanager
    def counting_skips(self) -> Iterator[None]:
        """Begin the count anew, and report it when the pass ends or is given up."""
        if self.skipped is not None:
            self.skipped.clear()
        try:
            yield
        finally:
            if self.skipped:
                shown = "\n".join(f"  {error}" for error in self.skipped.places[:3])
                warn(
                    f"skipped {self.skipped.count:,} bad rows; `skipped` on the dataset lists "
                    f"them:\n{shown}"
                )

    def parsed(self, columns: Sequence[str]) -> Generator[Block, None, None]:
        names = columns if self.skipped is None else list(self.schema)
        for section, block, faults in self._parsed(self.files, names, self.threads):
            yield self._without_bad_rows(section, block, faults) if faults else block

    def _without_bad_rows(self, section: Section, block: Block, faults: list[Fault]) -> Block:
        if self.skipped is None:
            raise self._columns.error(section, faults[0])
        line, offset = section.line_at(0), 0
        for fault in faults:
            start = int(section.starts[fault.row])
            line, offset = line + count_lines(section.text[offset:start]), start
            if self._hides_good_rows(section, fault):
                raise self._columns.error(section, fault, line)
            self.skipped.count += 1
            if len(self.skipped.places) < _KEPT_PLACES:
                self.skipped.places.append(self._columns.error(section, fault, line, True))
        good = np.delete(np.arange(len(section.starts)), [fault.row for fault in faults])
        return gather(block, good)

    def _hides_good_rows(self, section: Section, fault: Fault) -> bool:
        """Whether skipping would lose good rows, to a stray quote or a wrong guess."""
        if fault.problem in (Problem.MERGED_LINES, Problem.GROUPED):
            return True
        if fault.position < 0:
            return has_unclosed_quote(section.cells(fault.row))
        reading = self._columns.readings[self._columns.name_at(section.file.header, fault.position)]
        return reading.guessed and reading.keeps_codes


def all_sections(files: list[CsvFile]) -> Generator[Section, None, None]:
    for file in files:
        yield from file.sections()
