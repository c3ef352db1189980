"""Checksums by block, each of which is checked when its rows are first read."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import distinct
from feedline.core._internal.store.flatten import Description
from feedline.core._internal.store.spool import HEADER_BYTES
from feedline.core.files import MappedFile
from feedline.schema import DataError
from feedline.schema.columns import Indices
from feedline.schema.hashing import hash_blocks

BLOCK_BYTES = 1 << 16
_BLOCKS_AT_ONCE = 64
_CHECKED_AT_ONCE_BYTES = 1 << 20
_UNCHECKED, _BEGUN, _CHECKED = range(3)


class DamagedError(DataError):
    """Stored values are not those that were written."""


def _block_count(file: MappedFile) -> int:
    return -(-file.size // BLOCK_BYTES)


def checksums_of(file: MappedFile) -> bytes:
    """Return them as they are stored."""
    with MappedFile.reading([file]):
        hashes = hash_blocks(file.view(), BLOCK_BYTES, np.arange(_block_count(file)))
    return hashes.astype("<u8").tobytes()


class CheckedFile:
    """The file of one array, with the checksums that it should have. Threads can share it."""

    def __init__(self, file: MappedFile, array: NDArray[Any], expected: NDArray[np.uint64]):
        self._file, self.array, self._expected = file, array, expected
        self._row_bytes = array.itemsize * math.prod(array.shape[1:])
        self._states = np.full(len(expected), _UNCHECKED, np.uint8)
        self.is_checked = False

    def check_rows(self, starts: Indices, stops: Indices) -> None:
        """Raise if the bytes of any of these ranges of the array's rows are damaged."""
        if self.is_checked or not len(starts):
            return
        first, last = self._blocks_of(int(starts.min()), int(stops.max()))
        # One range has all the blocks between its ends, and many ranges have most of them.
        if len(starts) == 1 or last - first <= 2 * len(starts):
            self._check(np.arange(first, last))
            return
        firsts, lasts = self._blocks_of(starts, stops)
        counts = lasts - firsts
        blocks = np.repeat(lasts - np.cumsum(counts), counts) + np.arange(counts.sum())
        self._check(distinct(blocks[self._states[blocks] != _CHECKED]))

    def _blocks_of(self, start: Any, stop: Any) -> tuple[Any, Any]:
        first = (HEADER_BYTES + start * self._row_bytes) // BLOCK_BYTES
        last = -(-(HEADER_BYTES + stop * self._row_bytes) // BLOCK_BYTES)
        return first, last

    def _check(self, blocks: Indices) -> None:
        # Threads share the work by passing over what another has begun. None waits for another,
        # so at the end it does for itself whatever is still unfinished.
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            own = blocks[start : start + _BLOCKS_AT_ONCE]
            self._verify(own[self._states[own] == _UNCHECKED])
        self._verify(blocks[self._states[blocks] != _CHECKED])
        self.is_checked = bool(self._states[-1] == _CHECKED and self._states.min() == _CHECKED)

    def _verify(self, blocks: Indices) -> None:
        if not len(blocks):
            return
        self._states[blocks] = _BEGUN
        is_damaged = hash_blocks(self._file.view(), BLOCK_BYTES, blocks) != self._expected[blocks]
        if is_damaged.any():
            place = int(blocks[is_damaged.argmax()]) * BLOCK_BYTES
            raise DamagedError(f"{self._file.name} is damaged, after byte {place:,}")
        self._states[blocks] = _CHECKED


def checked_files(
    files: dict[str, MappedFile], arrays: dict[str, NDArray[Any]], checksums: MappedFile
) -> dict[str, CheckedFile]:
    """Return the files that are still to be checked. Those of a small table are checked here."""
    counts = [_block_count(file) for file in files.values()]
    expected = np.frombuffer(checksums.view(), "<u8")
    if len(expected) != sum(counts):
        raise DamagedError(f"{checksums.name} has the wrong size")
    if sum(file.size for file in files.values()) <= _CHECKED_AT_ONCE_BYTES:
        if b"".join(map(checksums_of, files.values())) != checksums.view():
            raise DamagedError(f"a file that {checksums.name} describes is damaged")
        return {}
    return {
        name: CheckedFile(files[name], arrays[name], expected[stop - count : stop])
        for name, count, stop in zip(files, counts, accumulate(counts), strict=True)
    }


def check_column(
    column: Description, files: dict[str, CheckedFile], starts: Indices, stops: Indices
) -> None:
    """Check all that these ranges of a column's rows are made of. Offsets go before their use."""
    kind = column["kind"]
    if kind == "array":
        files[column["file"]].check_rows(starts, stops)
        return
    if kind in ("dict", "sparse"):
        fields = dict(column["fields"]) if kind == "dict" else column
        for name in fields if kind == "dict" else ("data", "indices"):
            check_column(fields[name], files, starts, stops)
        return
    if "shapes" in column:
        files[column["shapes"]].check_rows(starts, stops)
    width, offsets = math.prod(column.get("shape", [])[1:]), files[column["offsets"]]
    offsets.check_rows(starts * width, stops * width + 1)
    starts, stops = offsets.array[starts * width], offsets.array[stops * width]
    if kind == "ragged":
        check_column(column["values"], files, starts, stops)
    else:
        files[column["data"]].check_rows(starts, stops)


def files_of(column: Description) -> list[str]:
    """Return the names of the files that a column is made of."""
    names: list[str] = []
    for key, value in column.items():
        if key == "fields":
            names += (name for _, field in value for name in files_of(field))
        elif isinstance(value, dict):
            names += files_of(value)
        elif isinstance(value, str) and key != "kind":
            names.append(value)
    return names
