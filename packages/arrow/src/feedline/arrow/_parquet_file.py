"""One Parquet file, whose chunks are its row groups."""

import inspect
import json
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from feedline.arrow._chunked_file import ChunkedFile, Layout, Statistics, gaps_in
from feedline.arrow._file_group import FileGroup, Index
from feedline.arrow._footer import Footer, read_footer
from feedline.arrow._int96 import exceeds_nanoseconds, in_microseconds, with_far_times
from feedline.arrow._tensors import row_major
from feedline.core.extend import available_cpus
from feedline.core.files import Input

_KEPT_FOOTERS, _KEPT_FOOTER_BYTES = 16, 4 << 20
"""The bytes are those in the file. A parsed footer takes about twenty times as many."""
_LOCAL_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 1 << 18, 4 << 20
_HEAD_BUFFER_BYTES = 1 << 15
_FEW_BYTES, _MOST_FETCHED_BYTES = 1 << 20, 256 << 20
_TAKES_POOL = "memory_pool" in inspect.signature(ParquetFile).parameters  # Older ones do not.


class ParquetGroup(FileGroup):
    """Keeps the footers that were used last, since all of them may not fit in memory."""

    _transients = (*FileGroup._transients, "_footers", "_lock")

    def __init__(self, inputs: Sequence[Input], index: Index):
        self.uses_threads = False
        super().__init__(inputs, _ParquetFile, index)
        # With few row groups, only their columns can keep the CPUs busy.
        self.uses_threads = sum(len(file.layout.lengths) for file in self.files) < available_cpus()

    def _begin(self) -> None:
        super()._begin()
        self._footers: OrderedDict[ChunkedFile, Footer] = OrderedDict()
        self._lock = threading.Lock()

    def footer(self, file: ChunkedFile, raw: Any = None) -> Footer:
        """Return a file's footer. `raw` is the file, if it is open already."""
        footers = self._footers
        if (footer := footers.get(file)) is None:
            with file.opened() if raw is None else nullcontext(raw) as opened:
                footer = read_footer(opened)
        with self._lock:
            footers[file] = footer
            footers.move_to_end(file)
            size = sum(each.size for each in footers.values())
            while len(footers) > _KEPT_FOOTERS or (size > _KEPT_FOOTER_BYTES and len(footers) > 1):
                size -= footers.popitem(last=False)[1].size
        return footer

    def _settle(self, names: list[str]) -> None:
        """First give all files microseconds for each INT96 column that needs them in any."""
        int96 = sorted({name for file in self.files for name in file.layout.int96} & set(names))
        files = [file for file in self.files if isinstance(file, _ParquetFile)]
        if int96:
            facts = self.survey(["far times", int96], lambda n: files[n].far_times(int96))
            far = {name for fact in facts for name in json.loads(fact)}
            for file in files:
                file.use_microseconds(far)
        super()._settle(names)


class _ParquetFile(ChunkedFile):
    kind, chunk_word = "Parquet", "row group"
    group: ParquetGroup

    def describe(self) -> Layout:
        footer = self.group.footer(self)
        schema, lengths = footer.schema, [group.num_rows for group in footer.groups()]
        gaps = "".join(gaps_in(field, footer.null_counts) for field in schema)
        return Layout(
            schema, lengths, footer.row_bytes(), gaps, footer.int96_names(), footer.digest
        )

    def null_counts(self, name: str) -> list[list[int | None]]:
        return self.group.footer(self).null_counts(name)

    def statistics(self, name: str) -> list[Statistics]:
        return self.group.footer(self).statistics(name)

    def items(self, name: str) -> list[int | None]:
        return self.group.footer(self).items(name)

    def head(self, number: int, names: Sequence[str], rows: int) -> Any:
        """Only the first pages are read."""
        with self.opened() as raw:
            reader = self._reader(raw, pre_buffer=False, buffer_size=_HEAD_BUFFER_BYTES)
            return row_major(next(reader.iter_batches(rows, [number], names, use_threads=False)))

    def far_times(self, names: list[str]) -> bytes:
        """Return, as JSON, those of the INT96 columns that have a time outside 1677 to 2262."""
        own, far = [name for name in names if name in self.layout.int96], set()
        for number in range(len(self.layout.lengths)) if own else ():
            with self.opened() as raw:
                for batch in self._reader(raw, unit="us").iter_batches(1 << 16, [number], own):
                    far |= {name for name in own if exceeds_nanoseconds(batch.column(name))}
        return json.dumps(sorted(far)).encode()

    def use_microseconds(self, names: set[str]) -> None:
        for name in names.intersection(self.layout.int96):
            field = self.schema.field(name)
            self.schema = self.schema.set(self.names.index(name), in_microseconds(field))

    def _reader(self, raw: Any, unit: str = "ns", **options: Any) -> Any:
        return ParquetFile(
            raw,
            metadata=self.group.footer(self, raw).metadata,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=unit,
            **options,
        )

    def decode(
        self, raw: Any, numbers: range, names: Sequence[str], rows: int, coded: Collection[str]
    ) -> Iterator[Any]:
        footer, is_remote = self.group.footer(self, raw), self.contents.mapped is None
        total = self.row_count(numbers)
        in_pieces, size = rows < total, total * self.row_bytes(names)
        options: dict[str, Any] = {
            "pre_buffer": False,
            "buffer_size": _LOCAL_BUFFER_BYTES * in_pieces,
        }
        if is_remote:  # To fetch all at once takes the fewest requests, but holds all the bytes.
            at_once = sum(footer.stored_bytes(n, names) for n in numbers) <= _MOST_FETCHED_BYTES
            options = {"pre_buffer": at_once, "buffer_size": 0 if at_once else _REMOTE_BUFFER_BYTES}
        # The default pool keeps what it frees. That suits pieces, but adds half to a rank's memory.
        if _TAKES_POOL and not in_pieces:
            options["memory_pool"] = pa.system_memory_pool()
        is_one = len(numbers) == 1  # Each row group has a dictionary of its own.
        as_codes = [name for name in coded if is_one and footer.has_codes(numbers[0], name, rows)]
        reader = self._reader(raw, read_dictionary=as_codes or None, **options)
        int96 = [name for name in names if name in self.layout.int96]
        threads = in_pieces or self.group.uses_threads
        if is_one and size > _FEW_BYTES and not (threads or is_remote or int96):
            batches = _column_by_column(reader, numbers[0], names)
        else:
            batches = reader.iter_batches(rows, list(numbers), names, use_threads=threads)
        if int96:
            coarse = self._reader(raw, "us", **options).iter_batches(rows, list(numbers), int96)
            batches = with_far_times(batches, coarse, self.schema)
        return map(row_major, batches)


def _column_by_column(reader: Any, number: int, names: Sequence[str]) -> Any:
    """Read a row group with the pages of one column in memory, where pyarrow keeps those of all."""
    tables = [reader.read_row_group(number, [name], use_threads=False) for name in names]
    schema = pa.schema([table.field(name) for table, name in zip(tables, names, strict=True)])
    columns = [table.column(name) for table, name in zip(tables, names, strict=True)]
    return pa.Table.from_arrays(columns, schema=schema).to_batches()
