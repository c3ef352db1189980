"""A row index that one process writes and all others map, so that no rank scans the files."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.readers.row_index import RowIndex, RowsInFile, ScannedIndex
from feedline.core.files import index_path
from feedline.schema import Block, DataError
from feedline.schema.columns import Indices

KIND, VERSION = "feedline.csv.index", 1
"""The name is that of the released format, which serves any kind of text."""


def index_rows(
    files: Sequence[RowsInFile], threads: int, folder: str | os.PathLike[str] | None = None
) -> RowIndex:
    """Return the index of the rows of some plain local files.

    Args:
        files: The files.
        threads: How many threads scan them.
        folder: Where to keep the index for later runs and other ranks. Without it, the index is
            held in memory, and grows as rows are asked for.
    """
    path = index_path(folder)
    return ScannedIndex(files, threads) if path is None else SavedIndex(files, threads, path)


class SavedIndex(RowIndex):
    """In the format of caches: one column of each row's offset, and then the end of the files."""

    def __init__(self, files: Sequence[RowsInFile], threads: int, folder: str | os.PathLike[str]):
        from feedline.core._internal.store.folder import Store  # Few readers need all of caches.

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
        return starts, np.minimum(stops, self._bases[-2] + self._ends[-1])

    def mean_row_bytes(self) -> int:
        return max(self.total_bytes // max(len(self), 1), 1)


def _description(file: RowsInFile) -> list[Any]:
    """Return all that decides where a file's rows start. Its path plays no part."""
    mapped = file.input.mapped()
    assert mapped is not None
    return [*file.input.fingerprint(), mapped.modified, file.first_row, *file.row_rules()]
