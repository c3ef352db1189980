"""Arrow IPC (Feather) files: a table where they can be read in place, and else a stream."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from feedline.arrow._columns import ColumnOptions, FileBatch
from feedline.arrow._fields import merged, minds_gaps, observed, without_gaps
from feedline.arrow._file import File
from feedline.arrow._partitions import data_files, partitioned
from feedline.arrow._source import FileSource, FileStream
from feedline.core import Dataset, Table, from_source
from feedline.core.extend import HasTransients, available_cpus, reader
from feedline.core.files import Input, MappedFile, Paths, Seekable
from feedline.schema import Block, FeatureLike
from feedline.schema.columns import Indices, concatenate, gather

SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
_MOST_ROWS = 1 << 16


@reader
def read_arrow(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    defaults: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The rows of Arrow IPC files or streams. The options are those of `read_parquet`."""
    options = ColumnOptions(columns, types, defaults)
    inputs, folders = data_files(paths, SUFFIXES, storage_options)
    found = [_Ipc(source) for source in inputs]
    files = partitioned(found, folders)
    if list(files) == found and all(file.in_place is not None for file in found):
        return from_source(_IpcTable(found, options))
    return from_source(FileStream("read_arrow", files, options))


class _Ipc(File, HasTransients):
    kind = "Arrow IPC"
    _transients = ("in_place",)

    def __init__(self, source: Input):
        self.input, self._file = source, Seekable(source)
        self.mapped = [self._file.mapped] if self._file.mapped else []
        with self.reading(), self._file.open() as raw:
            self.schema = _open(raw).schema
        self.names = self.schema.names

    @cached_property
    def in_place(self) -> list[Any] | None:
        """Views of the mapped file, unless it is compressed or Arrow cannot take rows from it."""
        if not self.mapped:
            return None
        batches: list[Any] = []
        with self.reading(), MappedFile.reading(self.mapped), suppress(pa.ArrowNotImplementedError):
            whole = pa.py_buffer(self.mapped[0].view())
            for batch in _each_batch(_open(pa.BufferReader(whole))):
                buffers = (b for column in batch.columns for b in column.buffers() if b)
                if not all(0 <= b.address - whole.address < whole.size for b in buffers):
                    return None
                batch.validate(full=not batches)
                if batch.num_rows:
                    batches.append(batch)
            if batches:
                batches[0].take(_as_arrow(np.zeros(1, np.int64)))
                return batches
        return None

    def fields(self, names: Sequence[str]) -> list[Any]:
        fields = {name: without_gaps(self.schema.field(name)) for name in names}
        unsettled = [name for name, field in fields.items() if minds_gaps(field.type)]
        with MappedFile.reading(self.mapped):
            for batch in (self.in_place or self.batches(unsettled)) if unsettled else ():
                for name in unsettled:
                    (column := batch.column(name)).validate(full=True)
                    fields[name] = merged(fields[name], observed(fields[name], column))
        return list(fields.values())

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        wanted = sorted(map(self.schema.get_field_index, names))
        self._file.check()
        try:
            path = self._file.path
            with self._file.open() if path is None else pa.OSFile(path) as raw:
                for batch in _each_batch(_open(raw, wanted)):
                    self._file.check()
                    batch.validate(full=True)
                    for start in range(0, batch.num_rows, _MOST_ROWS):
                        yield batch.slice(start, _MOST_ROWS)
        finally:
            self._file.check()


def _open(raw: Any, fields: list[int] | None = None) -> Any:
    is_file = raw.read(6) == b"ARROW1"
    raw.seek(0)
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=fields is not None)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(raw, options=options)


def _each_batch(file: Any) -> Iterable[Any]:
    if isinstance(file, pa.ipc.RecordBatchFileReader):
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from file


def _as_arrow(indices: Indices) -> Any:
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, pa.py_buffer(indices)])


class _IpcTable(FileSource, Table, HasTransients):
    _transients = ("_batches",)

    def __init__(self, files: list[_Ipc], options: ColumnOptions):
        super().__init__("read_arrow", files, options)
        self._ipc_files = files
        self._starts = np.cumsum([0, *(batch.num_rows for _, batch in self._batches)])
        self._first_rows: dict[File, int] = {}
        for (file, _), start in zip(self._batches, self._starts.tolist(), strict=False):
            self._first_rows.setdefault(file, start)
        self.threads = available_cpus()
        self._validated: set[tuple[int, tuple[str, ...]]] = set()

    @cached_property
    def _batches(self) -> list[tuple[_Ipc, Any]]:
        return [(file, batch) for file in self._ipc_files for batch in file.in_place or ()]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _take(self, number: int, rows: Indices, names: tuple[str, ...]) -> Any:
        batch = self._batches[number][1].select(names)
        if (number, names) not in self._validated:  # Arrow trusts offsets when it takes rows.
            batch.validate(full=True)
            self._validated.add((number, names))
        return batch.take(_as_arrow(rows - self._starts[number]))

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return {name: self.schema[name].collate([]) for name in columns}
        in_order = bool((indices[1:] >= indices[:-1]).all())
        order = np.arange(len(indices)) if in_order else np.argsort(indices)
        rows = indices[order]
        if rows[0] < 0 or rows[-1] >= len(self):
            raise IndexError(f"rows {rows[0]} to {rows[-1]} are not all within {len(self)} rows")
        edges = np.searchsorted(rows, self._starts)
        # Rows are converted once for each file, however many of its batches they come from.
        taken: dict[_Ipc, list[int]] = {}
        for number in np.flatnonzero(np.diff(edges)).tolist():
            taken.setdefault(self._batches[number][0], []).append(number)
        stored, blocks = tuple(self._columns.stored_names[name] for name in columns), []
        for file, numbers in taken.items():
            with MappedFile.reading(file.mapped), file.reading():
                parts = [self._take(n, rows[edges[n] : edges[n + 1]], stored) for n in numbers]
                own = rows[edges[numbers[0]] : edges[numbers[-1] + 1]] - self._first_rows[file]
                table = pa.Table.from_batches(parts)
                blocks.append(self._columns.block(FileBatch(table, file, own), columns))
        block: Block = concatenate(blocks)
        if not in_order:
            places = np.empty_like(order)
            places[order] = np.arange(len(order))
            block = gather(block, places)
        return block
