"""The shards of a split as one table. A shard's records are found when the first is read."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.catalog.errors import DatasetNotFoundError, ShardError
from feedline.catalog.tables import StoredRows
from feedline.catalog.tfds._features import Keys
from feedline.core.extend import HasTransients, digest_of_rows, sampled_rows
from feedline.core.files import MappedFile
from feedline.parse.tfrecord import RecordError, find_records
from feedline.records.examples import ExampleReader, NotTextError, Storage
from feedline.schema import Block, DataError, Schema
from feedline.schema.columns import Indices

_FRAME_BYTES, _SAMPLE_BYTES = 16, 1024


class Shard(HasTransients):
    _transients = ("_starts", "_lock")

    def __init__(self, path: Path, length: int | None):
        if not os.path.isfile(path):  # Path.is_file raises on a name that is too long.
            raise DatasetNotFoundError(
                f"the shard {path} is missing. For tests that have only metadata, use mock_data()."
            )
        self.file, self._length = MappedFile(path), length
        if self.file.size < _FRAME_BYTES * (length or 0):
            raise ShardError(
                f"{path} is cut off: {self.file.size} bytes cannot be {length} records"
            )
        self._begin()

    def _begin(self) -> None:
        self._starts: Indices | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.starts()) if self._length is None else self._length

    def starts(self) -> Indices:
        with self._lock:
            if self._starts is None:
                with MappedFile.reading([self.file]):
                    self._starts = self._find()
            return self._starts

    def _find(self) -> Indices:
        name, view = self.file.name, self.file.view()
        try:
            starts, _ = find_records(view)
        except RecordError as error:
            packed = not error.record and bytes(view[:2]) in (b"\x1f\x8b", b"\x78\x9c")
            hint = ". The file looks compressed; unpack it." if packed else ""
            raise ShardError(f"{name}, record {error.record}: {error}{hint}") from None
        if self._length not in (None, len(starts)):
            raise ShardError(
                f"{name} holds {len(starts):,} records, but dataset_info.json says {self._length:,}"
            )
        return starts

    def ends(self) -> bytes:
        with MappedFile.reading([self.file]):
            view = self.file.view()
            return bytes(view[:_SAMPLE_BYTES]) + bytes(view[-_SAMPLE_BYTES:])


class ShardRows(StoredRows, HasTransients):
    _transients = ("_starts", "_found")

    def __init__(self, shards: list[Shard], schema: Schema, storage: Mapping[Keys, Storage]):
        self._shards, self.schema = shards, schema
        self._firsts = np.cumsum([0, *map(len, shards)])
        self.row_bytes = sum(shard.file.size for shard in shards) // len(self)
        self._examples = ExampleReader(schema, storage)
        self._begin()

    def _begin(self) -> None:
        self._starts = np.empty(len(self), np.int64)
        self._found = np.zeros(len(self._shards), bool)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        numbers = self._firsts.searchsorted(indices, "right") - 1
        touched = np.bincount(numbers, minlength=len(self._shards)) > 0
        for number in np.flatnonzero(touched & ~self._found):
            self._starts[slice(*self._firsts[number : number + 2])] = self._shards[number].starts()
            self._found[number] = True
        files = [self._shards[number].file for number in np.flatnonzero(touched)]
        with MappedFile.reading(files):
            views, which = [file.view() for file in files], (np.cumsum(touched) - 1)[numbers]
            try:
                return self._examples.read(views, which, self._starts[indices], columns)
            except NotTextError as error:
                advice = "To get its bytes, pass SkipDecoding() in decoders=."
                raise DataError(f"{error}. {advice}") from error

    def place(self, index: int) -> str:
        number = self._firsts.searchsorted(index, "right") - 1
        return f"{self._shards[number].file.name}, record {index - self._firsts[number]}"

    def fingerprint(self) -> Any:
        ends = [self._shards[number].ends() for number in sampled_rows(len(self._shards))]
        return [len(self), digest_of_rows([[shard.file.size for shard in self._shards], ends])]

    def identity(self) -> object:
        return [shard.file.identity() for shard in self._shards]
