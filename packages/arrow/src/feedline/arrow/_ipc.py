"""Arrow IPC (Feather) files: a table where they can be read in place, and else a stream."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from feedline.arrow._columns import ColumnOptions, FileBatch
from feedline.arrow._fields import gaps_change_dtype, merged, observed, without_gaps
from feedline.arrow._file import File
from feedline.arrow._partitions import data_files, partitioned
from feedline.arrow._source import FileSource, FileStream
from feedline.arrow._tensors import row_major, row_major_schema
from feedline.core import Dataset, Table, from_source
from feedline.core.extend import HasTransients, available_cpus, reader
from feedline.core.files import Input, MappedFile, Paths, Seekable
from feedline.schema import Block, FeatureLike
from feedline.schema.columns import Indices, group_rows, read_parts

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
    """Read Arrow IPC (Feather) files or streams. Folders named `key=value` add columns.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The names to read, in the order wanted. All by default.
        types: Features or dtypes by column, or one for all, in place of the stored types.
        defaults: What nulls become, by column. Such a column may be absent from some files.
        storage_options: Passed to fsspec for URLs.

    Returns:
        A memory-mapped table, or a stream if the files cannot be read in place.

    Raises:
        DataError: A file is damaged, or the files' columns do not agree.

    Example:
        >>> import pyarrow as pa
        >>> from pyarrow.feather import write_feather
        >>> from feedline.arrow import read_arrow
        >>> write_feather(pa.table({"n": [1, 2]}), "a.arrow", "uncompressed")
        >>> len(read_arrow("a.arrow"))
        2
    """
    options = ColumnOptions(columns, types, defaults)
    inputs, folders = data_files(paths, SUFFIXES, storage_options)
    found = [_IpcFile(source) for source in inputs]
    files = partitioned(found, folders)
    if all(not file.partition and file.batch_starts is not None for file in found):
        return from_source(_IpcTable(found, options))
    return from_source(FileStream("read_arrow", files, options))


class _IpcFile(File, HasTransients):
    kind = "Arrow IPC"
    _transients = ("_batches",)

    def __init__(self, source: Input):
        self.input, self._file = source, Seekable(source)
        self.mapped = [self._file.mapped] if self._file.mapped else []
        with self.reading(), self._file.open() as raw:
            self.schema = row_major_schema(_open(raw).schema)
        self.names = self.schema.names
        self._validated: set[tuple[int, tuple[str, ...]]] = set()
        self._begin()

    def _begin(self) -> None:
        self._batches: list[Any] | None = None

    def in_place(self) -> list[Any] | None:
        """Return views of the mapped file, unless it is compressed or Arrow cannot take rows."""
        if self._batches is not None or not self.mapped:
            return self._batches
        batches: list[Any] = []
        with self.reading(), MappedFile.reading(self.mapped):
            whole = pa.py_buffer(self.mapped[0].view())
            for batch in _each_batch(_open(pa.BufferReader(whole))):
                buffers = (b for column in batch.columns for b in column.buffers() if b)
                if not all(0 <= b.address - whole.address < whole.size for b in buffers):
                    return None
                batch.validate()  # Values are checked later, and only in the columns that are read.
                if batch.num_rows:
                    batches.append(batch)
        if not batches or not all(map(_can_take, self.schema.types)):
            return None
        if self.mapped[0].is_kept:
            self._batches = batches
        return batches

    @cached_property
    def batch_starts(self) -> Indices | None:
        """The first row of each batch and the number of rows, if the file is read in place."""
        batches = self.in_place()
        return None if batches is None else np.cumsum([0, *(each.num_rows for each in batches)])

    def row_count(self) -> int:
        if self.batch_starts is not None:
            return int(self.batch_starts[-1])
        with self.reading(), self._file.open() as raw:
            return sum(batch.num_rows for batch in _each_batch(_open(raw, [0])))

    def take(self, rows: Indices, names: tuple[str, ...]) -> Any:
        batches, starts = self.in_place(), self.batch_starts
        assert batches is not None and starts is not None
        order, bounds = group_rows(np.searchsorted(starts, rows, "right") - 1, len(batches))
        taken, grouped = [], rows[order]
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            batch = batches[number].select(names)
            if (number, names) not in self._validated:  # Arrow trusts offsets when it takes rows.
                batch.validate(full=True)
                self._validated.add((number, names))
            own = grouped[bounds[number] : bounds[number + 1]]
            taken.append(row_major(batch.take(_as_arrow(own - starts[number]))))
        table = pa.Table.from_batches(taken)
        if (grouped == rows).all():
            return table
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return table.take(_as_arrow(places))

    def fields(self, names: Sequence[str]) -> list[Any]:
        fields = {name: without_gaps(self.schema.field(name)) for name in names}
        unsettled = [name for name, field in fields.items() if gaps_change_dtype(field.type)]
        with MappedFile.reading(self.mapped):
            for batch in (self.in_place() or self.batches(unsettled)) if unsettled else ():
                (own := batch.select(unsettled)).validate(full=True)
                for name, column in zip(unsettled, row_major(own).columns, strict=True):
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
                        yield row_major(batch.slice(start, _MOST_ROWS))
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


def _can_take(kind: Any) -> bool:
    try:
        pa.nulls(1, kind).take(_as_arrow(np.zeros(1, np.int64)))
    except pa.ArrowNotImplementedError:
        return False
    return True


def _as_arrow(indices: Indices) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer])


class _IpcTable(FileSource, Table):
    def __init__(self, files: list[_IpcFile], options: ColumnOptions):
        super().__init__("read_arrow", files, options)
        self._files = files
        self._starts = np.cumsum([0, *(file.row_count() for file in files)])
        self.threads = available_cpus()

    def __len__(self) -> int:
        return int(self._starts[-1])

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return {name: self.schema[name].collate([]) for name in columns}
        first, last = indices.min(), indices.max()
        if first < 0 or last >= len(self):
            raise IndexError(f"rows {first} to {last} are not all within {len(self)} rows")
        stored = tuple(self._columns.stored_names[name] for name in columns)

        # A part is a file, so that its rows are converted once however many batches it has.
        def read(number: int, rows: Indices) -> Block:
            file = self._columns.files[number]
            with MappedFile.reading(self._files[number].mapped), file.reading():
                return self._columns.block(FileBatch(file.take(rows, stored), file, rows), columns)

        which = np.searchsorted(self._starts, indices, "right") - 1
        block: Block = read_parts(which, indices - self._starts[which], read)
        return block
