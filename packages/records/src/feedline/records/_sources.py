"""Files of records as a table, or as a chunk for each file where they are read in order."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from feedline.core.extend import (
    ChunkedTable,
    Source,
    Table,
    fact_keeper,
    file_fingerprints,
    map_in_order,
    size_in_bytes,
)
from feedline.core.files import MappedFile, partition_columns
from feedline.records._files import RecordFiles, Section
from feedline.records._format import Decoder, Place, Records
from feedline.schema import Block, DataError, Schema
from feedline.schema.coercion import first_fault
from feedline.schema.columns import Indices, concatenate, gather
from feedline.schema.errors import unknown_column

_GATHER_BYTES, _MOST_ROWS = 1 << 21, 1 << 15
_MEASURED_RECORDS = 16


def open_source(
    reader: str, files: RecordFiles, decoder: Decoder, columns: Sequence[str] | None
) -> "RecordTable | RecordChunks":
    """Return the rows of the files. `reader` is the function that the user has called."""
    return (RecordTable if files.mapped else RecordChunks)(reader, files, decoder, columns)


def column_names(columns: str | Iterable[str] | None) -> list[str] | None:
    if columns is None:
        return None
    if not (names := [columns] if isinstance(columns, str) else list(columns)):
        raise ValueError("columns= needs one or more names")
    return names


class _RecordSource(Source):
    def __init__(
        self, reader: str, files: RecordFiles, decoder: Decoder, columns: Sequence[str] | None
    ):
        self._reader, self._files, self._decoder = reader, files, decoder
        self._partitions = partition_columns(files.inputs, taken=decoder.schema)
        features = dict(decoder.schema) | {k: each.feature for k, each in self._partitions.items()}
        for name in columns or ():
            if name not in features:
                raise unknown_column(name, features, "columns=")
        self.schema = Schema({name: features[name] for name in columns or features})
        self.encoded_columns = tuple(n for n in decoder.encoded_columns if n in self.schema)
        self.threads = files.threads

    def _block(
        self,
        records: Records,
        file_numbers: Indices,
        columns: Sequence[str],
        place: Callable[[int], Place],
    ) -> Block:
        own = [name for name in columns if name not in self._partitions]
        try:
            block = self._decoder.read(records, own)
        except DataError as error:
            raise self._located(records, own, error, place) from None
        for name in self._partitions.keys() & columns:
            block[name] = gather(self._partitions[name].values, file_numbers)
        return {name: block[name] for name in columns}

    def _located(
        self, records: Records, columns: list[str], error: DataError, place: Callable[[int], Place]
    ) -> DataError:
        """Return the error of the first bad record, with its place."""

        def read(rows: Indices) -> Block:
            return self._decoder.read(records.take(rows), columns)

        row, error = first_fault(read, np.arange(len(records.starts)), error)
        try:
            read(np.array([row or 0]))
        except DataError as alone:
            error = alone
        return self._decoder.error(place(row or 0), error)

    def _no_rows(self, columns: Sequence[str]) -> Block:
        return {
            name: (feature.stored() if name in self.encoded_columns else feature).collate([])
            for name, feature in ((name, self.schema[name]) for name in columns)
        }

    def place(self, row: int) -> str:
        return self._decoder.describe(self._files.place(row))

    def fingerprint(self) -> Any:
        return file_fingerprints(self._files.inputs, self._files.index)

    def identity(self) -> object:
        files = [file.identity() for file in self._files.inputs]
        if self._decoder.settings is None:
            return files
        return files, self._decoder.settings, [each.texts for each in self._partitions.values()]

    def __repr__(self) -> str:
        first, *others = self._files.inputs
        more = f" and {len(others):,} more" if others else ""
        return f"{self._reader}({first.name!r}{more})"


class RecordTable(_RecordSource, Table):
    """Plain local files, whose records are read in place by their offsets."""

    def __init__(
        self, reader: str, files: RecordFiles, decoder: Decoder, columns: Sequence[str] | None
    ):
        super().__init__(reader, files, decoder, columns)
        self.bytes_on_disk = sum(file.size for file in files.mapped)

    def __len__(self) -> int:
        return int(self._files.survey().firsts[-1])

    def count_up_to(self, stop: int) -> int:
        return min(stop, int(self._files.survey(stop).firsts[-1]))

    @property
    def chunk_lengths(self) -> Sequence[int]:  # type: ignore[override]
        lengths: list[int] = np.diff(self._files.survey().firsts).tolist()
        return lengths

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        survey = self._files.survey(1)
        fitting = _GATHER_BYTES * int(survey.firsts[-1]) // max(int(survey.sizes.sum()), 1)
        return min(max(fitting, 1), _MOST_ROWS)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return self._no_rows(columns)
        survey = self._files.survey(last := int(indices.max()) + 1)
        if indices.min() < 0 or last > survey.firsts[-1]:
            raise IndexError(f"there are {len(self)} records")
        numbers = survey.firsts.searchsorted(indices, "right") - 1
        is_used = np.bincount(numbers) > 0
        files = [self._files.mapped[number] for number in np.flatnonzero(is_used).tolist()]
        starts, stops = survey.spans(indices, numbers)
        with MappedFile.reading(files):
            views = [file.view() for file in files]
            records = Records(views, (np.cumsum(is_used) - 1)[numbers], starts, stops)
            return self._block(
                records, numbers, columns, lambda row: self._files.place(int(indices[row]))
            )


class RecordChunks(_RecordSource, ChunkedTable):
    """Compressed or remote files. Each is a chunk, and is counted only if a stage needs that."""

    def __init__(
        self, reader: str, files: RecordFiles, decoder: Decoder, columns: Sequence[str] | None
    ):
        super().__init__(reader, files, decoder, columns)
        # The key of a kept fact names the features, but not the defaults that fill them.
        if not decoder.has_defaults:
            self.keep_fact = fact_keeper(files.inputs, files.index)

    @property
    def chunk_lengths(self) -> Sequence[int]:
        lengths: list[int] = np.diff(self._files.survey().firsts).tolist()
        return lengths

    @property
    def is_counted(self) -> bool:
        return self._files.is_surveyed

    def chunk_bytes(self, columns: Sequence[str]) -> Sequence[int]:
        """Columns take about as much memory for each byte of a file as in the first records."""
        held = stored = 0
        for section in self._files.sample(_MEASURED_RECORDS):
            held += size_in_bytes(self._read(section, columns))
            stored += int((section.records.stops - section.records.starts).sum())
        return [size * held // max(stored, 1) for size in self._files.survey().sizes.tolist()]

    def chunk_name(self, index: int) -> str:
        return self._files.inputs[index].name

    def read_chunk(self, index: int, columns: Sequence[str]) -> Block:
        with closing(self._files.sections(index)) as sections:
            blocks = [self._read(section, columns) for section in sections]
        block: Block = concatenate(blocks) if blocks else self._no_rows(columns)
        return block

    def blocks_from(self, first: int, columns: Sequence[str]) -> Iterator[tuple[int, Block]]:
        def read(section: Section) -> tuple[int, Block]:
            return section.file_number, self._read(section, columns)

        with closing(self._sections_from(first)) as sections:
            yield from map_in_order(read, sections, self.threads)

    def _sections_from(self, first: int) -> Generator[Section, None, None]:
        for number in range(first, len(self._files.inputs)):
            yield from self._files.sections(number)

    def _read(self, section: Section, columns: Sequence[str]) -> Block:
        numbers = np.full(len(section.records.starts), section.file_number)
        return self._block(
            section.records, numbers, columns, lambda row: self._files.place_in(section, row)
        )
