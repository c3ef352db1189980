"""JSON files as a table, as a table with a chunk for each file, or as a stream."""

import copy
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from feedline.arrow._columns import ColumnOptions, reporting_skips
from feedline.arrow._file import File
from feedline.arrow._json_columns import JsonColumns
from feedline.arrow._json_fields import JSON
from feedline.arrow._json_input import JsonInput, MappedRun, Run
from feedline.arrow._json_types import InferredTypes
from feedline.arrow._json_values import arrow_array, json_array
from feedline.arrow._lines import MOST_VALUES, Split, begun, split_lines
from feedline.arrow._skipping import RowChecker
from feedline.arrow._source import FileSource
from feedline.core import Skipped, Stacking, Stream, Table
from feedline.core.extend import FileChunks, available_cpus, index_rows, map_in_order
from feedline.schema import Block
from feedline.schema.columns import Indices, concatenate, read_parts

T = TypeVar("T")
Folder = str | os.PathLike[str] | None

_GATHER_BYTES = 1 << 21
_BYTES_PER_COLUMN = 1 << 13
_MOST_RUN_BYTES = 1 << 28


class JsonReader:
    """Splits the lines of the files, and holds them to what the sample showed."""

    def __init__(
        self,
        inputs: Sequence[JsonInput],
        inferred: InferredTypes,
        checker: RowChecker | None,
        skipped: Skipped | None,
    ):
        self.inputs, self.inferred, self._checker, self.skipped = inputs, inferred, checker, skipped

    def splits(self, run: Run) -> Generator[Split, None, None]:
        inferred, checker = self.inferred, self._checker
        for split in split_lines(run, inferred.names, inferred.keys, checker is not None):
            good = split if checker is None else checker.good_rows(split)
            inferred.confirm(good)
            yield good

    def read(
        self, numbers: range, convert: Callable[[Split], T], threads: int
    ) -> Generator[tuple[int, T], None, None]:
        """Yield what `convert` makes of all good rows of some files, with their file's number."""

        def runs() -> Generator[Run, None, None]:
            for number in numbers:
                yield from self.inputs[number].runs()

        def parse(run: Run) -> Iterator[tuple[Split, T]]:
            return begun((split, convert(split)) for split in self.splits(run))

        with closing(runs()) as each:
            for parsed in map_in_order(parse, each, threads):
                for split, result in parsed:
                    for row in sorted(split.skipped):
                        assert self.skipped is not None
                        self.skipped.add(split.skipped[row])
                    if len(split.rows):
                        yield int(split.run.files[0]), result


class JsonFile(File):
    """One file in Arrow's terms, for its columns' types and for writers."""

    kind = "JSON Lines"
    times_are_text = True

    def __init__(self, reader: JsonReader, number: int):
        self._reader, self._number, self._inferred = reader, number, reader.inferred
        self.input, self.schema = reader.inputs[number].input, reader.inferred.schema
        self.names = list(reader.inferred.fields)

    def fields(self, names: Sequence[str]) -> list[Any]:
        return [self._inferred.fields[name] for name in names]

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        own = range(self._number, self._number + 1)
        with closing(self._reader.read(own, partial(self._table, names), available_cpus())) as each:
            yield from (table for _, table in each)

    def _table(self, names: Sequence[str], split: Split) -> Any:
        def array(name: str) -> Any:
            if name not in split.objects.positions:  # It only counts the rows.
                return pa.nulls(len(split.rows))
            if self._inferred.fields[name].type == JSON:
                return json_array(split.objects[name])
            return arrow_array(split.objects[name], self._inferred.keys.feature(name))

        return pa.table({name: array(name) for name in names})

    def take(self, rows: Indices, names: tuple[str, ...]) -> Any:
        """Return rows without values, to which partitions are added. `JsonTable` reads values."""
        return pa.table({name: pa.nulls(len(rows)) for name in names})


class _JsonSource(FileSource):
    def __init__(self, reader: JsonReader, files: Sequence[File], options: ColumnOptions):
        FileSource.__init__(self, "read_jsonl", files, options)
        self._reader, self.skipped = reader, reader.skipped
        self._outputs = JsonColumns(self._columns, list(reader.inferred.fields))

    def stacked(self, stacking: Stacking) -> Self | None:
        if (outputs := self._outputs.stacked(stacking)) is None:
            return None
        source = copy.copy(self)
        source._outputs, source.schema = outputs, outputs.schema
        return source

    def blocks_of(
        self, indices: range, columns: Sequence[str], threads: int
    ) -> Generator[tuple[int, Block], None, None]:
        return self._reader.read(indices, partial(self._outputs.block, names=columns), threads)


class JsonTable(_JsonSource, Table):
    def __init__(
        self, reader: JsonReader, files: Sequence[File], options: ColumnOptions, index: Folder
    ):
        super().__init__(reader, files, options)
        self.threads, self._inputs = available_cpus(), [each.input for each in reader.inputs]
        self._index = index_rows(reader.inputs, self.threads, index)
        self.bytes_on_disk = self._index.total_bytes

    def __len__(self) -> int:
        return len(self._index)

    def count_up_to(self, stop: int) -> int:
        return self._index.count_up_to(stop)

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        # Each column costs some time whatever its length, so wide rows are taken in larger runs.
        rows = self._index.rows_per_gather(max(_GATHER_BYTES, _BYTES_PER_COLUMN * len(columns)))
        # A short line that lacks most keys still takes a place in each column.
        return min(rows, max(MOST_VALUES // max(len(self._reader.inferred.names), 1), 1))

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return self._empty_block(columns)
        files, starts, stops = self._index.locate(indices)

        def read(_: int, rows: Any) -> Block:
            run = MappedRun(self._inputs, files[rows], starts[rows], stops[rows])
            return concatenate([self._outputs.block(s, columns) for s in self._reader.splits(run)])

        # A process can map only so many files at once, and the kernels take only so much text.
        sizes, most_files = np.cumsum(stops - starts), self._index.MOST_FILES_AT_ONCE
        if len(self._inputs) <= most_files and sizes[-1] <= _MOST_RUN_BYTES:
            return read(0, slice(None))
        parts = sizes // _MOST_RUN_BYTES * len(self._inputs) + files // most_files
        return read_parts(parts, np.arange(len(indices)), read)


class JsonChunks(_JsonSource, FileChunks):
    def __init__(
        self, reader: JsonReader, files: Sequence[File], options: ColumnOptions, index: Folder
    ):
        super().__init__(reader, files, options)
        inputs = [each.input for each in reader.inputs]
        FileChunks.__init__(self, inputs, "JSON Lines", available_cpus(), index)

    def fingerprint(self) -> Any:
        return self._with_options(self.file_fingerprints())

    def measure(self, index: int) -> tuple[int, int]:
        runs = [(len(r.files), r.size) for r in self._reader.inputs[index].runs(reads_ahead=False)]
        return sum(rows for rows, _ in runs), sum(size for _, size in runs)


class JsonStream(_JsonSource, Stream):
    def blocks(self, columns: Sequence[str]) -> Generator[Block, None, None]:
        numbered = self.blocks_of(range(len(self._reader.inputs)), columns, available_cpus())
        with reporting_skips(self.skipped), closing(numbered):
            yield from (block for _, block in numbered)

    def fingerprint(self) -> Any:
        if self.skipped is None:
            return super().fingerprint()
        # The types decide which rows are skipped.
        return [*super().fingerprint(), self._columns.schema.arguments()]

    def identity(self) -> object:
        return super().identity() if self.skipped is None else (super().identity(), "skip")
