"""One Parquet file, whose chunks are its row groups."""

import json
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from feedline.arrow._chunked_file import ChunkedFile, Layout, Statistics, gaps_in
from feedline.arrow._file_group import FileGroup, Index
from feedline.arrow._footer import Footer, read_footer
from feedline.arrow._int96 import exceeds_nanoseconds, in_microseconds, with_far_times
from feedline.arrow._parquet_reader import Reader
from feedline.arrow._side_by_side import aligned, shares_of, side_by_side
from feedline.arrow._tensors import row_major
from feedline.core.extend import available_cpus
from feedline.core.files import Input

_KEPT_FOOTERS, _FEW_FOOTER_BYTES, _MOST_FOOTER_BYTES = 16, 512 << 10, 4 << 20
"""The bytes are those in the file. A parsed footer takes about twenty times as many."""
_LOCAL_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 1 << 18, 4 << 20
_HEAD_BUFFER_BYTES = 1 << 15
_FEW_BYTES, _MOST_FETCHED_BYTES = 1 << 20, 256 << 20
_FEW_ROWS, _MOST_THREADS = 4096, 16
_LONG_ROWS, _MOST_CODES = 1 << 20, 1 << 25
"""The most rows of a long piece, and the most values in those of all columns together."""


class ParquetGroup(FileGroup):
    """Keeps the footers that were used last, since all of them may not fit in memory."""

    _transients = (*FileGroup._transients, "_footers", "_footer_bytes", "_lock")

    def __init__(self, inputs: Sequence[Input], index: Index):
        super().__init__(inputs, _ParquetFile, index)
        self.chunk_count = sum(len(file.layout.lengths) for file in self.files)

    def _begin(self) -> None:
        super()._begin()
        self._footers: OrderedDict[ChunkedFile, Footer] = OrderedDict()
        self._footer_bytes, self._lock = 0, threading.Lock()

    def footer(self, file: ChunkedFile, raw: Any = None) -> Footer:
        """Return a file's footer. `raw` is the file, if it is open already."""
        footers = self._footers
        if (footer := footers.get(file)) is None:
            with file.opened() if raw is None else nullcontext(raw) as opened:
                footer = read_footer(opened)
        with self._lock:
            if footers.pop(file, None) is None:
                self._footer_bytes += footer.size
            footers[file] = footer
            while len(footers) > 1 and self._has_too_many_footers():
                self._footer_bytes -= footers.popitem(last=False)[1].size
        return footer

    def _has_too_many_footers(self) -> bool:
        is_many = len(self._footers) > _KEPT_FOOTERS
        return self._footer_bytes > (_FEW_FOOTER_BYTES if is_many else _MOST_FOOTER_BYTES)

    def _settle(self, names: list[str]) -> None:
        """First give all files microseconds for each INT96 column that needs them in any."""
        int96 = sorted({name for file in self.files for name in file.layout.int96} & set(names))
        files = [file for file in self.files if isinstance(file, _ParquetFile)]
        if int96:
            facts = self.survey(
                ["far times", int96], lambda n: files[n].far_times(int96), reads_rows=True
            )
            far = {name for fact in facts for name in json.loads(fact)}
            for file in files:
                file.use_microseconds(far)
        super()._settle(names)


class _ParquetFile(ChunkedFile):
    kind, chunk_word = "Parquet", "row group"
    group: ParquetGroup

    def describe(self) -> Layout:
        footer = self.group.footer(self)
        schema, lengths = footer.schema, [group.num_rows for group in footer.groups]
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

    def coded_among(self, number: int, names: Sequence[str]) -> list[str]:
        if not names or self.layout.lengths[number] < _FEW_ROWS:
            return []
        footer = self.group.footer(self)
        return [name for name in names if footer.has_codes(number, name)]

    def head(self, number: int, names: Sequence[str], rows: int) -> Any:
        """Only the first pages are read."""
        with self.opened() as raw:
            reader = Reader(self.group.footer(self, raw), raw, buffer_size=_HEAD_BUFFER_BYTES)
            return row_major(next(reader.pieces([number], names, rows)))

    def far_times(self, names: list[str]) -> bytes:
        """Return, as JSON, those of the INT96 columns that have a time outside 1677 to 2262."""
        own, far = [name for name in names if name in self.layout.int96], set()
        for number in range(len(self.layout.lengths)) if own else ():
            with self.opened() as raw:
                reader = Reader(self.group.footer(self, raw), raw, pre_buffer=True)
                for batch in reader.pieces([number], own, 1 << 16, "us"):
                    far |= {name for name in own if exceeds_nanoseconds(batch.column(name))}
        return json.dumps(sorted(far)).encode()

    def use_microseconds(self, names: set[str]) -> None:
        for name in names.intersection(self.layout.int96):
            field = self.schema.field(name)
            self.schema = self.schema.set(self.names.index(name), in_microseconds(field))

    def decode(
        self, raw: Any, numbers: range, names: Sequence[str], rows: int, coded: Collection[str]
    ) -> Iterator[Any]:
        footer, total = self.group.footer(self, raw), self.row_count(numbers)
        in_pieces = rows < total
        if not isinstance(raw, pa.NativeFile):  # Its lock lets several readers share the file.
            raw = pa.PythonFile(raw, "r")
        if self.contents.mapped is not None:
            reader = Reader(footer, raw, coded, buffer_size=_LOCAL_BUFFER_BYTES if in_pieces else 0)
        elif footer.stored_bytes(numbers, names) <= _MOST_FETCHED_BYTES:
            reader = Reader(footer, raw, coded, pre_buffer=True)  # It takes the fewest requests.
        else:
            reader = Reader(footer, raw, coded, buffer_size=_REMOTE_BUFFER_BYTES)
        # pyarrow copies a dictionary for each piece, so columns with large ones get long pieces.
        long = {n for n in coded if in_pieces and footer.dictionary_bytes(numbers[0], n) > rows}
        long_rows = max(min(_LONG_ROWS, _MOST_CODES // max(len(long), 1)) // rows, 1) * rows
        streams = []
        for share in self._shares(names, total * self.row_bytes(names), in_pieces):
            parts = []
            if own := [name for name in share if name not in long]:
                parts.append(self._decoded(reader, numbers, own, rows))
            if own := [name for name in share if name in long]:
                parts.append(_cut(self._decoded(reader, numbers, own, long_rows), rows))
            streams.append(aligned(parts))
        return map(row_major, side_by_side(streams))

    def _decoded(
        self, reader: Reader, numbers: range, names: Sequence[str], rows: int
    ) -> Iterator[Any]:
        total = self.row_count(numbers)
        if int96 := [name for name in names if name in self.layout.int96]:
            coarse = reader.pieces(numbers, int96, rows, "us")
            yield from with_far_times(reader.pieces(numbers, names, rows), coarse, self.schema)
        elif rows < total:
            yield from reader.pieces(numbers, names, rows)
        else:
            is_large = total * self.row_bytes(names) > _FEW_BYTES
            yield from reader.whole(numbers, names, is_large and self.contents.mapped is not None)

    def _shares(self, names: Sequence[str], size: int, in_pieces: bool) -> Sequence[Sequence[str]]:
        """Divide the columns among the CPUs that other row groups do not keep busy."""
        if size <= 2 * _FEW_BYTES:
            return [names]
        cpus = available_cpus() if in_pieces else -(-available_cpus() // self.group.chunk_count)
        sizes = dict(zip(self.names, self.layout.row_bytes, strict=True))
        return shares_of({name: sizes[name] for name in names}, min(cpus, _MOST_THREADS))


def _cut(batches: Iterator[Any], rows: int) -> Iterator[Any]:
    """Codes are small, but the text or the matrix that is made of them may not be."""
    for batch in batches:
        yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))
