"""What both CSV readers do between opening the files and making a source of them."""

import os
from collections.abc import Container, Iterator, Mapping, Sequence

from feedline.core.extend import RowIndex, Source, available_cpus, index_rows
from feedline.csv._columns import Columns
from feedline.csv._files import CsvFile, Section
from feedline.csv._findings import Findings, LimitedSections, survey_columns
from feedline.csv._positions import find_positions
from feedline.csv._sources import CsvStream, all_sections
from feedline.csv._tables import CsvChunks, CsvTable
from feedline.parse import Reading

SUFFIXES = (".csv", ".tsv")
_THREADED_BYTES = 1 << 17


class OpenedFiles:
    """Files whose headers are read. Their cells can be surveyed for types, and then read."""

    def __init__(
        self,
        files: list[CsvFile],
        names: Sequence[str],
        threads: int | None,
        skips: bool,
        index: bool | str | os.PathLike[str] = True,
        optional: Container[str] = (),
    ):
        self.files, self.threads, self.skips = files, threads or available_cpus(), skips
        self.positions = find_positions(files, names, optional)
        self.in_place = all(file.mapped for file in files)
        self.mapped_bytes = sum(file.mapped.size for file in files if file.mapped)
        self._folder = None if isinstance(index, bool) else index
        self._is_stream = skips or index is False
        if skips and self._folder is not None:
            raise ValueError("a saved index needs on_error='raise'. With 'skip', use cache(path).")
        self.index: RowIndex | None = None
        if self.in_place and index is not False:
            self.index = index_rows(files, self.threads, self._folder)

    def sections(self) -> Iterator[Section]:
        if self.index is None:
            yield from all_sections(self.files)
            return
        for number, starts, stops in self.index.sections():
            mapped = self.files[number].mapped
            assert mapped is not None
            yield Section(self.files[number], mapped.view(), starts, stops)

    def cells(self, name: str, sections: LimitedSections) -> Iterator[bytes]:
        """Yield the cells of a column, each once for a section."""
        for section in sections:
            if (position := self.positions[section.file.header.names].get(name)) is not None:
                yield from section.column(position)

    def survey(
        self, sections: LimitedSections, readings: Mapping[str, Reading], narrow: bool = False
    ) -> dict[str, Findings]:
        # Starting threads, or handing them small files, takes longer than the work.
        is_small = self.in_place and self.mapped_bytes < _THREADED_BYTES * len(self.files)
        threads = 1 if is_small else self.threads
        return survey_columns(sections, readings, self.positions, threads, self.skips, narrow)

    def source(self, columns: Columns, as_stream: bool = False) -> Source:
        columns.check(self.files[0].header)
        if self._is_stream or as_stream:
            return CsvStream(self.files, columns, self.threads, self.skips)
        if self.index is None:
            return CsvChunks(self.files, columns, self.threads, self._folder)
        return CsvTable(self.files, columns, self.threads, self.index)
