"""What all CSV sources share, and the stream, which can leave bad rows out."""

import copy
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from feedline.core import Skipped, Stacking, Stream, from_source
from feedline.core.extend import Source, map_in_order
from feedline.csv._columns import Columns
from feedline.csv._faults import has_unclosed_quote, warn
from feedline.csv._files import CsvFile, Section
from feedline.parse import Fault, Problem, count_lines
from feedline.schema import Block
from feedline.schema.columns import gather
from feedline.schema.gaps import GapRule

if TYPE_CHECKING:
    from feedline.csv._export import CsvExport

_KEPT_PLACES = 1000


class CsvSource(Source):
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
        inferred = list(self._columns.inferred)
        thousands = self.files[0].header.layout.dialect.thousands
        return CsvExport(from_source(self), from_source(as_text), inferred, thousands)

    def fingerprint(self) -> Any:
        return self._with_options([file.input.fingerprint() for file in self.files])

    def _with_options(self, fingerprints: list[list[Any]]) -> list[Any]:
        files = [[*own, file.first_row] for own, file in zip(fingerprints, self.files, strict=True)]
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


class CsvStream(CsvSource, Stream):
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
