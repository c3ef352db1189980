"""Where each row of some mapped files starts: a few bytes a row, found as needed."""

import threading
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from feedline.core._internal.engine.threads import map_in_order
from feedline.core._internal.plan.chunk import as_run
from feedline.core._transient import HasTransients
from feedline.core.files import Input, MappedFile
from feedline.schema.columns import Indices, gather

SECTION_BYTES = 1 << 21
_FIRST_SCAN_BYTES = 1 << 18
_PARALLEL_BYTES = 1 << 23
_LINE_SEARCH_BYTES = 1 << 16
_MOST_SECTION_ROWS = 1 << 16
_MOST_GATHERED_ROWS = 1 << 15
_ROWS_PER_FILE = 12


class RowsInFile(Protocol):
    """What a `RowIndex` needs to know of a file of text, in which each row begins a line."""

    @property
    def input(self) -> Input:
        """The file. It must be one that can be mapped."""

    @property
    def first_row(self) -> int:
        """The offset from which on rows are looked for."""

    def view(self) -> memoryview:
        """Return the mapped text, as far as it may hold rows."""

    def find_rows(self, start: int, stop: int) -> tuple[Indices, int]:
        """Return the offsets of the rows that begin in a range, and where the next one begins.

        That is before `stop` only if the text ends there, or if the row has no end.

        Args:
            start: The offset of the start of a line.
            stop: The offset from which on no row is looked for.
        """

    def unfinished(self, offset: int) -> Exception:
        """Return the error for a row whose end was not found.

        Args:
            offset: Where the row begins.
        """

    def row_rules(self) -> list[Any]:
        """Return JSON of all else that decides where rows begin, for a saved index."""


class _Scan(NamedTuple):
    """The offsets of the rows that begin between `start` and `stop` in the file `number`."""

    number: int
    start: int
    stop: int
    rows: Indices
    end: int
    """Where the next row begins, or -1 at the end of the file."""


class RowIndex:
    """Where the rows of some files lie, as `index_rows` returns it.

    Offsets count through all the files end to end, so one array serves any number of them.

    Args:
        files: The files.
    """

    MOST_FILES_AT_ONCE = 1024
    """How many files a reader may parse together, since a process can map only so many."""

    def __init__(self, files: Sequence[RowsInFile]):
        self._files = files
        self._mapped = [mapped for file in files if (mapped := file.input.mapped())]
        self._bases = np.array([0, *accumulate(mapped.size for mapped in self._mapped)])
        self.total_bytes = int(self._bases[-1])
        # A last row stops before any end-of-file mark. Whoever reads rows checks their files.
        with MappedFile.reading(()):
            self._ends = np.array([len(file.view()) for file in files])

    def __len__(self) -> int:
        raise NotImplementedError

    def count_up_to(self, stop: int) -> int:
        """Return `min(stop, len(self))`, scanning no further than that needs.

        Args:
            stop: How many rows the caller needs to know of.
        """
        raise NotImplementedError

    def mean_row_bytes(self) -> int:
        """Return about how long a row is."""
        raise NotImplementedError

    def rows_per_gather(self, size: int) -> int:
        """Return how many rows a table should be asked for at once.

        Args:
            size: About how many bytes of text they should have.
        """
        usual = min(max(size // self.mean_row_bytes(), 1), _MOST_GATHERED_ROWS)
        # Each gather checks all the files that it touched, which a shuffle makes nearly all.
        return min(max(usual, _ROWS_PER_FILE * len(self._files)), 8 * usual)

    def _spans(self, indices: Indices) -> tuple[Indices, Indices]:
        """Return the offsets of these rows and of those after them, or of the end of the text."""
        raise NotImplementedError

    def locate(self, indices: Indices) -> tuple[Indices, Indices, Indices]:
        """Return for each row its file's number, and its start and stop in that file.

        Args:
            indices: The numbers of the rows.
        """
        stop = int(indices.max(initial=-1)) + 1
        if self.count_up_to(stop) == stop >= len(indices) and as_run(indices):
            return self._in_files(*self._spans_between(stop - len(indices), stop))
        return self._in_files(*self._spans(indices))

    def _spans_between(self, first: int, stop: int) -> tuple[Indices, Indices]:
        return self._spans(np.arange(first, stop))

    def _in_files(self, starts: Indices, stops: Indices) -> tuple[Indices, Indices, Indices]:
        if len(self._files) == 1:
            return np.zeros(len(starts), np.int64), starts, stops
        which = np.searchsorted(self._bases, starts, side="right") - 1
        bases = self._bases[which]
        return which, starts - bases, np.minimum(stops - bases, self._ends[which])

    def sections(self) -> Iterator[tuple[int, Indices, Indices]]:
        """Yield all rows in order, as runs in one file: its number, and their starts and stops."""
        first, step = 0, 256
        while (stop := self.count_up_to(first + step)) > first:
            which, starts, stops = self._in_files(*self._spans_between(first, stop))
            edges, size = which.searchsorted(np.arange(which[0], which[-1] + 2)).tolist(), 0
            for a, b in pairwise(edges):
                if a < b:
                    yield int(which[a]), starts[a:b], stops[a:b]
                    size += int(stops[b - 1] - starts[a])
            fitting = 2 * SECTION_BYTES * len(which) // (size + 1)
            first, step = stop, min(max(fitting, 1), _MOST_SECTION_ROWS)


class ScannedIndex(RowIndex, HasTransients):
    """In memory, and only as far as rows have been asked for."""

    _transients = ("_starts", "_count", "_next", "_lock")

    def __init__(self, files: Sequence[RowsInFile], threads: int):
        super().__init__(files)
        self._threads = threads
        self._begin()

    def _begin(self) -> None:
        self._starts, self._count = np.zeros(1, np.min_scalar_type(self.total_bytes)), 0
        self._next = 0, self._first_offset(0)  # the file and offset to scan from
        self._lock = threading.Lock()

    def count_up_to(self, stop: int) -> int:
        if self._count < stop:
            with self._lock:
                while self._count < stop and self._next[0] < len(self._files):
                    self._add(self._next_scan())
        return min(stop, self._count)

    def __len__(self) -> int:
        with self._lock:
            for scan in self._remaining_scans():
                self._add(scan)
        return self._count

    def scan_without_keeping(self) -> Iterator[Indices]:
        """Yield the offsets of all rows, a few at a time. The index is of no use afterwards."""
        for scan in self._remaining_scans():
            self._move_past(scan)
            yield scan.rows + self._bases[scan.number]

    def _remaining_scans(self) -> Iterator[_Scan]:
        """Yield scans that each start at `_next`. The caller must move `_next` past each one."""
        spans = list(self._remaining_spans())
        large = self.total_bytes > len(self._files) * SECTION_BYTES // 4 and len(spans) > 1
        for guess in map_in_order(self._scan_from_a_line, spans, self._threads if large else 1):
            number, offset = self._next
            if number == guess.number and offset < guess.stop:
                yield guess if guess.start == offset else self._scan((number, offset, guess.stop))
        while self._next[0] < len(self._files):
            yield self._next_scan()

    def _next_scan(self) -> _Scan:
        """The first is short, since a caller may want only a few rows."""
        number, start = self._next
        size = SECTION_BYTES if self._count else min(_FIRST_SCAN_BYTES, SECTION_BYTES)
        return self._scan((number, start, start + size))

    def _remaining_spans(self) -> Iterator[tuple[int, int, int]]:
        for number in range(self._next[0], len(self._files)):
            first = self._next[1] if number == self._next[0] else self._first_offset(number)
            for start in range(first, self._mapped[number].size + 1, _PARALLEL_BYTES):
                yield number, start, start + _PARALLEL_BYTES

    def _first_offset(self, number: int) -> int:
        return self._files[number].first_row if number < len(self._files) else 0

    def _scan_from_a_line(self, span: tuple[int, int, int]) -> _Scan:
        """Scan from the next line, guessing that it is not within quotes. The caller checks."""
        number, start, stop = span
        if start > self._first_offset(number):
            with MappedFile.reading(()):
                ahead = bytes(self._mapped[number].view()[start - 1 :][:_LINE_SEARCH_BYTES])
            start += ahead.find(b"\n")
        return self._scan((number, start, stop))

    def _scan(self, span: tuple[int, int, int]) -> _Scan:
        number, start, stop = span
        with MappedFile.reading([self._mapped[number]]):
            rows, end = self._files[number].find_rows(start, stop)
        size = int(self._ends[number])
        return _Scan(number, start, min(stop, size + 1), rows, end if end < size else -1)

    def _add(self, scan: _Scan) -> None:
        base, count = self._bases[scan.number], self._count + len(scan.rows)
        end = scan.end if scan.end >= 0 else int(self._ends[scan.number])
        if count >= len(self._starts):
            # Pages that stay unused cost nothing, so a generous guess saves copying.
            expected = min(count * self.total_bytes // max(int(base) + end, 1), 256 * count)
            grown = np.empty(max(expected + expected // 8, 2 * count) + 1, self._starts.dtype)
            grown[: self._count + 1] = self._starts[: self._count + 1]
            self._starts = grown
        np.add(scan.rows, base, out=self._starts[self._count : count], casting="unsafe")
        self._starts[count], self._count = base + end, count
        self._move_past(scan)

    def _move_past(self, scan: _Scan) -> None:
        if scan.end < 0:
            self._next = scan.number + 1, self._first_offset(scan.number + 1)
            return
        self._next = scan.number, scan.end
        if scan.end < scan.stop:
            with MappedFile.reading([self._mapped[scan.number]]):
                raise self._files[scan.number].unfinished(scan.end)

    def _spans(self, indices: Indices) -> tuple[Indices, Indices]:
        offsets = self._starts[: self._count + 1]
        starts, stops = gather(offsets[:-1], indices), gather(offsets[1:], indices)
        return starts.astype(np.int64), stops.astype(np.int64)

    def _spans_between(self, first: int, stop: int) -> tuple[Indices, Indices]:
        offsets = self._starts[first : stop + 1].astype(np.int64)
        return offsets[:-1], offsets[1:]

    def mean_row_bytes(self) -> int:
        self.count_up_to(1)  # This scans a first section, if none has been scanned.
        count = self._count
        return max(int(self._starts[count] - self._starts[0]) // max(count, 1), 1)
