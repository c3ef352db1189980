"""What both CSV readers do between opening the files and making a source of them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from feedline.core.extend import available_cpus
from feedline.csv._columns import Columns, Positions, find_positions
from feedline.csv._files import CsvFile, Section
from feedline.csv._index import RowIndex, ScannedIndex
from feedline.csv._inference import (
    Findings,
    LimitedSections,
    survey_columns,
)
from feedline.csv._saved_index import SavedIndex
from feedline.csv._sources import CsvStream, CsvTable, all_sections
from feedline.parse import Reading
from feedline.schema import DataError
from feedline.schema.errors import NameFinder, unknown_column

SUFFIXES = (".csv", ".tsv")


class OpenedFiles:
    """Files whose headers are read. Their cells can be surveyed for types, and then read."""

    def __init__(
        self,
        files: list[CsvFile],
        names: Sequence[str],
        all_columns: bool,
        threads: int | None,
        skips: bool,
        index: bool | str | os.PathLike[str] = True,
    ):
        self.files, self.threads, self.skips = files, threads or available_cpus(), skips
        self.positions: dict[tuple[str, ...], Positions] = find_positions(files, names, all_columns)
        self.in_place = all(file.mapped for file in files)
        self.index: RowIndex | None = None
        if isinstance(index, bool):
            self.index = ScannedIndex(files, self.threads) if index and self.in_place else None
        elif self.in_place and not skips:
            self.index = SavedIndex(files, self.threads, index)
        else:
            raise ValueError(
                "a saved index needs plain local files and on_error='raise'. For others, use "
                "cache(path)."
            )

    def sections(self) -> Iterator[Section]:
        if self.index is None:
            yield from all_sections(self.files)
            return
        for number, starts, stops in self.index.sections():
            mapped = self.files[number].mapped
            assert mapped is not None
            yield Section(self.files[number], mapped.view(), starts, stops)

    def survey(
        self, sections: LimitedSections, readings: Mapping[str, Reading], narrow: bool = False
    ) -> dict[str, Findings]:
        return survey_columns(sections, readings, self.positions, self.threads, self.skips, narrow)

    def source(
        self, readings: Mapping[str, Reading], as_stream: bool = False
    ) -> CsvTable | CsvStream:
        for name, reading in readings.items():
            try:
                reading.check(self.files[0].header.layout.dialect)
            except (DataError, TypeError) as error:
                raise type(error)(f"column {name!r}: {error}") from None
        columns = Columns(readings, self.positions)
        if self.index is None or self.skips or as_stream:
            return CsvStream(self.files, columns, self.threads, self.skips)
        return CsvTable(self.files, columns, self.threads, self.index)


class ColumnFinder:
    """Finds the file's own name for a name or position that the user gives."""

    def __init__(self, file: CsvFile):
        self._names, self._file = file.header.names, file.input.name
        self._finder = NameFinder(self._names)

    def find(self, wanted: str | int) -> str:
        if not isinstance(wanted, str) and -len(self._names) <= wanted < len(self._names):
            return self._names[wanted]
        if not isinstance(wanted, str) or (found := self._finder.find(wanted)) is None:
            raise unknown_column(wanted, self._names, self._file)
        return found

    def by_column(self, setting: Any) -> Callable[[str], Any]:
        """Return a lookup by name, for a setting that is a dict by column or one value for all."""
        if isinstance(setting, Mapping):
            return {self.find(name): value for name, value in setting.items()}.get
        return lambda _: setting
