"""Collecting the blocks of a table, in memory or in files."""

import resource
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.store.flatten import ColumnWriter, Description
from feedline.core._internal.store.spool import NewFile, Spool
from feedline.schema import Block, DataError
from feedline.schema.columns import row_count

WRITE_BUFFER = 32 << 20
_OTHER_FILES = 512

FileTypes = dict[str, Any]
"""The dtype and the shape of each file, by its name."""


class Writer:
    """Holds up to `limit` bytes in memory, and then goes over to files from `new_file`.

    Use it in a `with` block, which closes them and lets go of the arrays.
    """

    def __init__(self, new_file: NewFile, limit: int, expected_rows: int = 0):
        self._new_file, self._limit, self._expected_rows = new_file, limit, expected_rows
        self._spools: list[Spool] = []
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._open_files = ExitStack()
        self.rows, self.has_spilled = 0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spools.clear()  # They refer back to this, and must not wait for the collector.
        self._open_files.close()

    def _new_spool(self) -> Spool:
        self._spools.append(Spool(f"{len(self._spools)}.npy", self._open))
        return self._spools[-1]

    def _open(self, name: str) -> IO[bytes]:
        _allow_open_files(len(self._spools) + _OTHER_FILES)
        return self._open_files.enter_context(self._new_file(name))

    def collect(self, blocks: Iterable[Block], place: str = "cache") -> Description:
        """Take all the blocks, and return how the arrays make up their columns."""
        root = ColumnWriter(self._new_spool)
        for block in blocks:
            try:
                root.add(block)
            except DataError as error:
                raise DataError(f"{place}, after {self.rows:,} rows: {error}") from None
            self.rows += row_count(block)
            self._make_room()
        return root.describe(self._finish)

    def _make_room(self) -> None:
        held = sum(spool.pending_bytes for spool in self._spools)
        # Room for all the rows at once spares copying them. Later ones may be a little longer.
        for_all_rows = 1.125 * self._expected_rows / max(self.rows, 1)
        for spool in self._spools:
            spool.growth = max(min(for_all_rows, self._limit / max(held, 1)), 2)
        if held > self._limit:
            for spool in self._spools:
                spool.flush()
            self._limit, self.has_spilled = min(self._limit, WRITE_BUFFER), True

    def _finish(self, spool: Spool, shape: tuple[int, ...]) -> str:
        self._shapes[spool.name] = shape
        return spool.name

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {spool.name: spool.in_memory(self._shapes[spool.name]) for spool in self._spools}

    def files(self) -> dict[str, IO[bytes]]:
        return {spool.name: spool.on_disk(self._shapes[spool.name]) for spool in self._spools}

    def file_types(self) -> FileTypes:
        return {s.name: [np.dtype(s.dtype).str, self._shapes[s.name]] for s in self._spools}


def _allow_open_files(count: int) -> None:
    """A file without a name has to stay open, and a wide table has more than the usual 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(OSError, ValueError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard)
            )
