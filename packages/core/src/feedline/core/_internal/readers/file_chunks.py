"""Files that can only be read from their start, as a table with a chunk for each."""

import json
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import Any

from feedline.core._internal.plan.source import estimated_row_bytes
from feedline.core._internal.readers.survey import fact_keeper, file_fingerprints, survey_files
from feedline.core._internal.sources.chunked import ChunkedTable
from feedline.core.files import Input, index_path
from feedline.schema import Block
from feedline.schema.columns import concatenate


class FileChunks(ChunkedTable):
    """Compressed or remote files of text. Their rows are counted only when a stage needs that.

    A subclass gives `schema`, `measure` and `blocks_of`.

    Args:
        inputs: The files.
        row_rules: JSON of all that decides how many rows they have, besides their bytes.
        threads: How many files are counted or read at once.
        index: A folder that keeps the counts for later runs and other ranks.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        row_rules: Any,
        threads: int,
        index: str | os.PathLike[str] | None = None,
    ):
        self._inputs, self._row_rules, self.threads = inputs, row_rules, threads
        self._index = index_path(index)
        self.keep_fact = fact_keeper(inputs, self._index)
        self._measures: list[tuple[int, int]] | None = None

    def measure(self, index: int) -> tuple[int, int]:
        """Return the number of a file's rows, and the size of its uncompressed text.

        Args:
            index: The number of the file, from 0.
        """
        raise NotImplementedError

    def blocks_of(
        self, indices: range, columns: Sequence[str], threads: int
    ) -> Generator[tuple[int, Block], None, None]:
        """Yield the rows of some files in order, as blocks, each with the number of its file.

        Args:
            indices: The numbers of the files.
            columns: The names of the columns to give.
            threads: How many threads may parse.
        """
        raise NotImplementedError

    def _measured(self) -> list[tuple[int, int]]:
        def fact(index: int) -> bytes:
            return json.dumps(self.measure(index)).encode()

        if self._measures is None:
            facts = survey_files(self._inputs, fact, self._row_rules, self.threads, self._index)
            self._measures = list(map(json.loads, facts))
        return self._measures

    def file_fingerprints(self) -> list[list[Any]]:
        """Return the `fingerprint()` of each file, which the index keeps too."""
        return file_fingerprints(self._inputs, self._index)

    @property
    def is_counted(self) -> bool:
        return self._measures is not None

    @property
    def chunk_lengths(self) -> Sequence[int]:
        return [rows for rows, _ in self._measured()]

    def chunk_bytes(self, columns: Sequence[str]) -> Sequence[int]:
        features = {name: self.schema[name] for name in columns}
        fixed = [n for n, f in features.items() if f.dtype.kind not in "OT" and None not in f.shape]
        row_bytes = estimated_row_bytes(self.schema, fixed)
        # Text and lists are taken to need as much room as the whole file.
        has_others = len(fixed) < len(columns)
        return [rows * row_bytes + size * has_others for rows, size in self._measured()]

    def chunk_name(self, index: int) -> str:
        return self._inputs[index].name

    def blocks_from(self, first: int, columns: Sequence[str]) -> Iterable[tuple[int, Block]]:
        return self.blocks_of(range(first, len(self._inputs)), columns, self.threads)

    def read_chunk(self, index: int, columns: Sequence[str]) -> Block:
        # Other threads read other files meanwhile, if there are enough of them.
        threads = max(self.threads // len(self._inputs), 1)
        with closing(self.blocks_of(range(index, index + 1), columns, threads)) as numbered:
            blocks = [block for _, block in numbered]
        if not blocks:
            return {name: self.schema[name].collate([]) for name in columns}
        return concatenate(blocks)
