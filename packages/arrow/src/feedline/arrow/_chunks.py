"""The chunks of some files as Arrow batches, with the rows that pass a filter."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, groupby, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from feedline.arrow._chunked_file import Statistics, Verdict
from feedline.arrow._columns import ColumnOptions, Columns, FileBatch
from feedline.arrow._dictionaries import LastDictionary
from feedline.arrow._file_group import FileGroup
from feedline.arrow._in_order import Counts, InOrder
from feedline.arrow._partitions import completed
from feedline.arrow._runs import Run, how_to_decode, runs_of
from feedline.core.extend import available_cpus
from feedline.schema.columns import Indices

if TYPE_CHECKING:
    from feedline.arrow._filters import Filter

T = TypeVar("T")

_REMOTE_THREADS = 4


class Chunks(Columns):
    """Chunks are numbered through all files. One that a filter empties keeps its number."""

    def __init__(self, group: FileGroup, options: ColumnOptions, row_filter: "Filter | None"):
        super().__init__(completed(group.files, options), options)
        self.group, self.filter = group, row_filter
        counts = [len(file.layout.lengths) for file in group.files]
        self._firsts = [0, *accumulate(counts)]
        """The number of each file's first chunk."""
        self._stored_lengths = [length for file in group.files for length in file.layout.lengths]
        self._starts = [0, *accumulate(self._stored_lengths)]
        self.known_lengths = None if row_filter else np.array(self._stored_lengths, np.int64)
        stored = {name for file in group.files for name in file.names}
        self._tests = [] if row_filter is None else row_filter.tests(self.files, stored)
        self._verdicts: dict[int, list[Verdict]] = {}
        self._is_remote, self.threads = any(source.is_remote for source in group.inputs), 1
        if all(source.allows_threads for source in group.inputs):
            self.threads = max(available_cpus(), _REMOTE_THREADS if self._is_remote else 1)

    def fingerprints(self) -> list[list[Any]]:
        return self.group.fingerprints()

    def locate(self, index: int) -> tuple[int, int]:
        """Return the number of a chunk's file, and its own number in that."""
        number = bisect_right(self._firsts, index) - 1
        return number, index - self._firsts[number]

    def run_of(self, index: int) -> Run:
        number, own = self.locate(index)
        return Run(number, range(own, own + 1))

    def lengths(self) -> Indices:
        """Return the number of rows in each chunk. With a filter, that may take a pass."""
        if self.known_lengths is None:
            assert self.filter is not None
            folders = [file.folders for file in self.files]
            facts = self.group.survey(
                ["passing", self.filter.key(), folders], self._count, reads_rows=True
            )
            self.known_lengths = np.array([n for fact in facts for n in json.loads(fact)], np.int64)
        return self.known_lengths

    def _count(self, number: int) -> bytes:
        file, verdicts = self.group.files[number], self._verdicts_of(number)
        counts = [
            n * (v is Verdict.ALL) for n, v in zip(file.layout.lengths, verdicts, strict=True)
        ]
        for verdict, run in self._by_verdict(self._runs_of(number, 0, [])):
            for batch in self.read(run, [], is_whole=False) if verdict is Verdict.SOME else ():
                for index, rows in self._counts(run, batch).items():
                    counts[index - self._firsts[number]] += rows
        return json.dumps(counts).encode()

    def _runs_of(self, number: int, first: int, names: Sequence[str]) -> Iterator[Run]:
        tested = self._tests[number].names if self._tests else []
        stored = [self.stored_names[name] for name in names] + tested
        return runs_of(self.group.files[number], number, first, stored)

    def _by_verdict(self, runs: Iterable[Run]) -> Iterator[tuple[Verdict, Run]]:
        """Cut runs where the filter's verdict on their chunks changes."""
        for run in runs:
            first = self._firsts[run.file]
            with self.files[run.file].reading():
                verdicts = [self._verdict(first + own) for own in run.chunks]
            start = run.chunks.start
            for verdict, same in groupby(verdicts):
                stop = start + len(list(same))
                yield verdict, run._replace(chunks=range(start, stop))
                start = stop

    def _verdicts_of(self, number: int) -> list[Verdict]:
        if number not in self._verdicts:
            file, test = self.group.files[number], self._tests[number]
            statistics = {
                name: file.statistics(name) if name in file.names else self._constant(number, name)
                for name in test.names
            }
            self._verdicts[number] = test.verdicts(file.layout.lengths, statistics)
        return self._verdicts[number]

    def _constant(self, number: int, name: str) -> list[Statistics]:
        """Return the statistics of a column that a file does not store."""
        lengths, value = self.group.files[number].layout.lengths, self.files[number].constant(name)
        if value is None:
            return [Statistics()] * len(lengths)
        return [Statistics(0, (value, value)) if value.is_valid else Statistics(n) for n in lengths]

    def _verdict(self, index: int) -> Verdict:
        if self.filter is None:
            return Verdict.ALL
        stored = self._stored_lengths[index]
        if self.known_lengths is None and stored:
            number, own = self.locate(index)
            return self._verdicts_of(number)[own]
        if self.known_lengths is None or not self.known_lengths[index]:
            return Verdict.NONE
        return Verdict.ALL if self.known_lengths[index] == stored else Verdict.SOME

    def row_bytes(self, names: Sequence[str]) -> Indices:
        """Return for each chunk about how much memory a row of these columns takes."""
        stored = {self.stored_names[name] for name in names}
        return np.repeat([f.row_bytes(stored) for f in self.group.files], np.diff(self._firsts))

    def read(
        self, run: Run, names: Sequence[str], is_whole: bool, as_codes: bool = False
    ) -> Generator[FileBatch, None, None]:
        """Yield the rows of chunks with one verdict, in pieces if large and not `is_whole`.

        With `as_codes`, text that is stored as a dictionary and codes may stay that way.
        """
        file, stored = self.files[run.file], self.group.files[run.file]
        first = self._firsts[run.file]
        start = self._starts[first + run.chunks.start] - self._starts[first]
        with file.reading():
            verdict = self._verdict(first + run.chunks[0])
            if verdict is Verdict.NONE or not stored.row_count(run.chunks):
                return
            test = self._tests[run.file] if verdict is Verdict.SOME else None
            wanted = [self.stored_names[name] for name in names] + (test.names if test else [])
            read = list(dict.fromkeys(file.stored_among(wanted)))
            features = {self.stored_names[n]: self.schema[n] for n in names} if as_codes else {}
            rows, coded = how_to_decode(stored, run.chunks, read, features, is_whole)
            dictionaries = {name: LastDictionary() for name in coded}
            with closing(stored.read_chunks(run.chunks, read, rows, coded)) as batches:
                for data in batches:
                    places = range(start, start + data.num_rows)
                    start = places.stop
                    batch = FileBatch(
                        file.with_added(data, places, wanted), file, places, dictionaries
                    )
                    yield batch if test is None else _passing(batch, test)

    def items(self, name: str) -> list[int | None]:
        """Return how many items a column of lists has in each chunk, where the files tell."""
        files, stored = self.group.files, self.stored_names[name]
        facts = self.group.survey(
            ["items", stored], lambda number: json.dumps(files[number].items(stored)).encode()
        )
        return [count for fact in facts for count in json.loads(fact)]

    def head(self, index: int, names: Sequence[str], rows: int) -> FileBatch:
        """Return at least the first `rows` stored rows of a chunk that is not empty."""
        number, own = self.locate(index)
        file, wanted = self.files[number], [self.stored_names[name] for name in names]
        start = self._starts[index] - self._starts[self._firsts[number]]
        with file.reading():
            read = list(dict.fromkeys(file.stored_among(wanted)))
            data = self.group.files[number].head(own, read, rows)
            places = range(start, start + data.num_rows)
            return FileBatch(file.with_added(data, places, wanted), file, places)

    def _counts(self, run: Run, batch: FileBatch) -> Counts:
        """Return how many rows a batch has of each of a run's chunks."""
        first = self._firsts[run.file]
        indices = range(first + run.chunks.start, first + run.chunks.stop)
        inner = self._starts[indices.start + 1 : indices.stop]
        places = (bisect_left(batch.rows, start - self._starts[first]) for start in inner)
        ends = pairwise([0, *places, len(batch.rows)])
        return {index: b - a for index, (a, b) in zip(indices, ends, strict=True) if a < b}

    def in_order(
        self,
        first: int,
        names: Sequence[str],
        convert: Callable[[FileBatch], T],
        *,
        as_codes: bool,
        joins_files: bool,
    ) -> Generator[tuple[Counts, T], None, None]:
        """Yield the converted batches from chunk `first` on, each with its rows by chunk."""

        def decode(whole: Run) -> Generator[tuple[Counts, FileBatch], None, None]:
            for _, run in self._by_verdict([whole]):
                with closing(self.read(run, names, False, as_codes)) as batches:
                    yield from ((self._counts(run, b), b) for b in batches if len(b.rows))

        skipped = [max(first - own, 0) for own in self._firsts[:-1]]
        runs = (run for n, own in enumerate(skipped) for run in self._runs_of(n, own, names))
        # Remote files are better fetched side by side than one after another.
        joins_files = joins_files and not self._is_remote
        return InOrder(decode, convert, self.threads, joins_files).results(runs)

    def batches(
        self, names: Sequence[str], as_codes: bool = False
    ) -> Generator[FileBatch, None, None]:
        found = self.in_order(0, names, lambda batch: batch, as_codes=as_codes, joins_files=False)
        with closing(found):
            yield from (batch for _, batch in found)


def _passing(batch: FileBatch, test: Any) -> FileBatch:
    mask = test.mask(batch.data)
    rows = np.flatnonzero(mask.to_numpy(zero_copy_only=False)) + batch.rows[0]
    return batch._replace(data=test.passing(batch.data, mask), rows=rows)
