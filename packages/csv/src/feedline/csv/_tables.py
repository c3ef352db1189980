"""CSV files as a table: through a row index, or with a chunk for each file."""

import os
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from feedline.core import Table
from feedline.core.extend import FileChunks, RowIndex
from feedline.core.files import MappedFile
from feedline.csv._columns import Columns
from feedline.csv._files import CsvFile, Section
from feedline.csv._sources import CsvSource
from feedline.parse import Rows
from feedline.schema import Block
from feedline.schema.columns import Indices, read_parts

_GATHER_BYTES = 1 << 22


class CsvTable(CsvSource, Table):
    def __init__(self, files: list[CsvFile], columns: Columns, threads: int, index: RowIndex):
        super().__init__(files, columns, threads)
        self._index, self.bytes_on_disk = index, index.total_bytes
        # Files that differ in dialect or column order are parsed apart. So are files that are far
        # apart in a long list, since a process can map only so many at once.
        groups: dict[object, int] = {}
        keys = (
            (file.header.names, file.header.layout, place // index.MOST_FILES_AT_ONCE)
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


class CsvChunks(CsvSource, FileChunks):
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

    def fingerprint(self) -> Any:
        return self._with_options(self.file_fingerprints())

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
