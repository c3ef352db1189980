"""What a format adds to the sources: where its records lie, and what they hold."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from feedline.core.files import Input
from feedline.schema import Block, DataError, Schema
from feedline.schema.columns import Indices


class Records(NamedTuple):
    """Records in memory: record `i` is `buffers[which[i]][starts[i]:stops[i]]`."""

    buffers: Sequence[bytes | memoryview]
    which: Indices
    starts: Indices
    stops: Indices

    @classmethod
    def of_buffer(cls, buffer: bytes | memoryview, starts: Indices, end: int) -> "Records":
        """Return the records that follow one another from `starts` to `end`."""
        stops = np.append(starts, end)[1:]
        return cls([buffer], np.zeros(len(starts), np.int64), starts, stops)

    def take(self, rows: Indices | slice) -> "Records":
        return Records(self.buffers, self.which[rows], self.starts[rows], self.stops[rows])


class Place(NamedTuple):
    """Where a record lies: its number in its file, from 0, and its uncompressed offset."""

    file: Input
    number: int
    offset: int


class Scanner:
    """Finds the records of one file, which it is given whole or in pieces."""

    kind: ClassVar[str]
    """Names the format in saved indexes. It changes if a scan comes to give other results."""
    largest: ClassVar[int] = 1 << 31
    """The limit on the bytes of a record, which has to be held in memory whole."""

    def __init__(self, file: Input):
        self.file = file
        self.records = self.offset = 0
        """How many records and bytes lie before the next piece."""
        self.summary: Sequence[int] = ()
        """Numbers about the records so far. Those of several files are joined by their maximum."""

    @staticmethod
    def prepare(file: Input) -> Input:
        """Return the file, with whatever must be settled before it is read."""
        return file

    def scan(self, data: bytes | memoryview, is_final: bool) -> Records:
        """Return the whole records of a piece. The next piece begins at the new `offset`."""
        starts, end = self.find(data, is_final)
        self.records += len(starts)
        self.offset += end
        return Records.of_buffer(data, starts, end)

    def find(self, data: bytes | memoryview, is_final: bool) -> tuple[Indices, int]:
        """Return where each whole record starts, and where the last one ends."""
        raise NotImplementedError


class Decoder:
    """Makes columns of records. Threads share it."""

    schema: Schema
    encoded_columns: tuple[str, ...] = ()
    has_defaults = False
    """Whether some values may be the user's, and not those of the files."""
    settings: Any = None
    """All that decides the values, besides the files and the schema."""

    def read(self, records: Records, columns: Sequence[str]) -> Block:
        """Return some columns. A `DataError` need not say which record is at fault."""
        raise NotImplementedError

    def describe(self, place: Place) -> str:
        return f"{place.file.name}, record {place.number}"

    def error(self, place: Place, problem: DataError) -> DataError:
        return DataError(f"{self.describe(place)}: {problem}")
