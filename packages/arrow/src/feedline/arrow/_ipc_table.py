"""Arrow IPC files that are read in place, as a table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from feedline.arrow._chunk_source import SurveyedSource
from feedline.arrow._chunked_file import ChunkedFile
from feedline.arrow._chunks import Chunks
from feedline.arrow._columns import FileBatch
from feedline.arrow._ipc_file import each_batch, open_ipc
from feedline.arrow._tensors import row_major
from feedline.core import Table
from feedline.core.extend import HasTransients
from feedline.core.files import MappedFile
from feedline.schema import Block
from feedline.schema.columns import Indices, group_rows, read_parts


def table_in_place(chunks: Chunks) -> Table | None:
    """Return the files as a table, if all of them can be read in place."""
    schemas = {id(file.schema): file.schema for file in chunks.group.files}.values()
    if not all(_can_take(kind) for schema in schemas for kind in schema.types):
        return None
    mapped = [_Mapped(file) for file in chunks.group.files]
    return _IpcTable(chunks, mapped) if all(m.batch_starts is not None for m in mapped) else None


class _Mapped(HasTransients):
    """The batches of a file as views of its memory."""

    _transients = ("_batches",)

    def __init__(self, file: ChunkedFile):
        self._file = file
        self._validated: set[tuple[int, tuple[str, ...]]] = set()
        self._begin()

    def _begin(self) -> None:
        self._batches: list[Any] | None = None

    @property
    def memory(self) -> list[MappedFile]:
        mapped = self._file.contents.mapped
        return [mapped] if mapped else []

    def batches(self) -> list[Any] | None:
        """Return the views, unless the file is remote or compressed."""
        if self._batches is not None or not self.memory:
            return self._batches
        batches: list[Any] = []
        with self._file.reading(), MappedFile.reading(self.memory):
            whole = pa.py_buffer(self.memory[0].view())
            for batch in each_batch(open_ipc(pa.BufferReader(whole))):
                buffers = (b for column in batch.columns for b in column.buffers() if b)
                if not all(0 <= b.address - whole.address < whole.size for b in buffers):
                    return None
                batch.validate()  # Values are checked later, and only in the columns that are read.
                if batch.num_rows:
                    batches.append(batch)
        if self.memory[0].is_kept:
            self._batches = batches
        return batches

    @cached_property
    def batch_starts(self) -> Indices | None:
        """The first row of each batch and the number of rows, if the file is read in place."""
        batches = self.batches()
        return None if batches is None else np.cumsum([0, *(each.num_rows for each in batches)])

    def take(self, rows: Indices, names: tuple[str, ...]) -> Any:
        batches, starts = self.batches(), self.batch_starts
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


def _can_take(kind: Any) -> bool:
    try:
        pa.nulls(1, kind).take(_as_arrow(np.zeros(1, np.int64)))
    except pa.ArrowNotImplementedError:
        return False
    return True


def _as_arrow(indices: Indices) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer])


class _IpcTable(SurveyedSource, Table):
    def __init__(self, chunks: Chunks, mapped: list[_Mapped]):
        super().__init__("read_arrow", chunks)
        self._mapped = mapped
        self._starts = np.cumsum([0, *(file.row_count() for file in chunks.group.files)])
        self.chunk_lengths = chunks.lengths().tolist()

    def __len__(self) -> int:
        return int(self._starts[-1])

    def place(self, row: int) -> str:
        number = int(np.searchsorted(self._starts, row, "right")) - 1
        return f"{self._columns.files[number].input.name}, row {row - self._starts[number] + 1}"

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return self._empty_block(columns)
        first, last = indices.min(), indices.max()
        if first < 0 or last >= len(self):
            raise IndexError(f"rows {first} to {last} are not all within {len(self)} rows")
        wanted = [self._columns.stored_names[name] for name in columns]

        # A part is a file, so that its rows are converted once however many batches it has.
        def read(number: int, rows: Indices) -> Block:
            file, mapped = self._columns.files[number], self._mapped[number]
            with MappedFile.reading(mapped.memory), file.reading():
                data = file.with_added(
                    mapped.take(rows, tuple(file.stored_among(wanted))), rows, wanted
                )
                return self._columns.block(FileBatch(data, file, rows), columns)

        which = np.searchsorted(self._starts, indices, "right") - 1
        block: Block = read_parts(which, indices - self._starts[which], read)
        return block
