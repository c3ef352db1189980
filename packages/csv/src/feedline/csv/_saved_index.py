"""A row index that one process writes and all others map, so that no rank scans the files."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.core.extend import Store
from feedline.csv._files import CsvFile
from feedline.csv._index import RowIndex, ScannedIndex
from feedline.schema import Block, DataError
from feedline.schema.columns import Indices

KIND, VERSION = "feedline.csv.index", 1


class SavedIndex(RowIndex):
    """In the format of caches: one column of each row's offset, and then the end of the files."""

    def __init__(self, files: list[CsvFile], threads: int, folder: str | os.PathLike[str]):
        super().__init__(files)
        self._arguments = files, threads, os.path.abspath(folder)
        notes = {"kind": KIND, "version": VERSION, "files": list(map(_description, files))}

        def is_current(found: Any) -> bool:
            if not isinstance(found, dict) or found.get("kind") != KIND:
                raise FileExistsError(f"{folder} holds a cache; give the index a folder of its own")
            return bool(found == notes)

        offsets = self._offsets(ScannedIndex(files, threads))
        sources = [file.input.identity() for file in files]
        self._table = Store(folder).open_or_write(
            is_current, offsets, None, lambda: notes, sources=sources
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedIndex, self._arguments

    def _offsets(self, index: ScannedIndex) -> Iterator[Block]:
        for starts in index.scan_without_keeping():
            yield {"start": starts}
        yield {"start": np.array([self.total_bytes])}

    def __len__(self) -> int:
        return len(self._table) - 1

    def count_up_to(self, stop: int) -> int:
        return min(stop, len(self))

    def _spans(self, indices: Indices) -> tuple[Indices, Indices]:
        pairs = self._table.gather((indices[:, None] + (0, 1)).reshape(-1), ["start"])["start"]
        starts, stops = np.asarray(pairs).reshape(-1, 2).T.copy()
        # The first version of the format has no checksums.
        if not ((starts >= 0) & (starts < stops) & (stops <= self.total_bytes)).all():
            raise DataError("the saved row index is damaged; delete its folder to build it again")
        return starts, stops

    def mean_row_bytes(self) -> int:
        return max(self.total_bytes // max(len(self), 1), 1)


def _description(file: CsvFile) -> list[Any]:
    """Return all that decides where a file's rows start. Its path plays no part."""
    assert file.mapped is not None
    dialect = file.header.layout.dialect
    description = [
        *file.input.fingerprint(),
        file.mapped.modified,
        len(file.header.preamble),
        dialect.delimiter,
        dialect.keep_blank_lines,
    ]
    return description if dialect.quoting else [*description, "no quoting"]
