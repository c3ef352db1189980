"""What Parquet and Arrow IPC files share: chunks, and a short description of them."""

import hashlib
import json
import sys
import threading
import zlib
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from feedline.arrow._fields import gaps_change_dtype, plain_type
from feedline.arrow._file import File
from feedline.arrow._hugging_face import is_embedded_file
from feedline.core.extend import HasTransients
from feedline.core.files import Input, Seekable

POOL = pa.jemalloc_memory_pool() if "jemalloc" in pa.supported_memory_backends() else None
"""Where chunks are decoded. Arrow's default pool takes huge pages and leaves many half empty,
which is slow in virtual machines. The system's pool faults its pages in anew for each column."""

NO_GAPS, GAPS, UNKNOWN = "n", "y", "?"
NullCounts = list[list[int | None]]
"""For each chunk, the stored number of nulls in each part of a column."""


class Layout(NamedTuple):
    """What a file's footer or headers say, in far less memory than they take."""

    schema: Any
    lengths: list[int]
    """The number of rows in each chunk."""
    row_bytes: list[int]
    """For each column, about how much memory one row takes."""
    gaps: str
    """For each column, `NO_GAPS`, `GAPS`, or `UNKNOWN` if only its values can tell."""
    int96: list[str]
    """The names of the columns that hold Parquet's INT96 times."""
    digest: str
    """A hash of the bytes that it was read from. Saved states depend on it."""
    bounds: Sequence[int] = ()
    """In an Arrow stream that can be cut, the byte at which each chunk begins and the last ends."""

    def to_bytes(self) -> bytes:
        text = json.dumps(self[1:]).encode()
        return zlib.compress(text + b"\n" + self.schema.serialize().to_pybytes(), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Layout":
        text, _, schema = zlib.decompress(data).partition(b"\n")
        return cls(schema_from_bytes(schema), *json.loads(text))


def digest_of(data: Any) -> str:
    return hashlib.blake2b(data, digest_size=16, usedforsecurity=False).hexdigest()


@lru_cache(maxsize=16)
def schema_from_bytes(data: bytes) -> Any:
    """Files with equal schemas share one."""
    return pa.ipc.read_schema(pa.py_buffer(data))


class Statistics(NamedTuple):
    """What is known of one flat column of a chunk. Each part may be `None`."""

    nulls: int | None = None
    bounds: tuple[Any, Any] | None = None
    """Arrow scalars that no value but NaN lies outside of."""


class Verdict(Enum):
    """Which rows of a chunk pass a filter."""

    NONE, SOME, ALL = range(3)


class Group(Protocol):
    """The files that are read together."""

    def fields(self, file: "ChunkedFile", names: Sequence[str]) -> list[Any]: ...


class ChunkedFile(File, HasTransients):
    """It is not opened before its rows are read, if an index has its layout."""

    chunk_word = ""
    """What the format calls a chunk."""
    _transients: tuple[str, ...] = ("_lock",)

    def __init__(self, source: Input, group: Group):
        self.input, self.group = source, group
        self._seekable: Seekable | None = None
        self.seen: dict[str, Any] = {}
        """The fields of the columns whose gaps it took their values to tell."""
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.Lock()

    @property
    def contents(self) -> Seekable:
        with self._lock:
            self._seekable = self._seekable or Seekable(self.input)
        return self._seekable

    def describe(self) -> Layout:
        """Read the footer or the headers."""
        raise NotImplementedError

    def null_counts(self, name: str) -> NullCounts:
        raise NotImplementedError

    def statistics(self, name: str) -> list[Statistics]:
        """Return what is known of a column in each chunk."""
        return [Statistics()] * len(self.layout.lengths)

    def items(self, name: str) -> list[int | None]:
        """Return how many items a column of lists has in each chunk, where that is stored."""
        return [None] * len(self.layout.lengths)

    def coded_among(self, number: int, names: Sequence[str]) -> list[str]:
        """Return the columns of a chunk that are best decoded as dictionaries."""
        return []

    def head(self, number: int, names: Sequence[str], rows: int) -> Any:
        """Return at least the first `rows` rows of a chunk, as one record batch."""
        return pa.concat_batches(
            list(self.read_chunks(range(number, number + 1), names, self.layout.lengths[number]))
        )

    def decode(
        self, raw: Any, numbers: range, names: Sequence[str], rows: int, coded: Collection[str]
    ) -> Iterator[Any]:
        """Yield some chunks as record batches of at most `rows`, with `coded` as dictionaries."""
        raise NotImplementedError

    def adopt(self, layout: Layout) -> None:
        self.layout, self.schema = layout, layout.schema
        self.names = list(map(sys.intern, layout.schema.names))

    def row_count(self, numbers: range | None = None) -> int:
        lengths = self.layout.lengths
        return sum(lengths if numbers is None else lengths[numbers.start : numbers.stop])

    def row_bytes(self, names: Collection[str]) -> int:
        wanted, sizes = set(names), zip(self.names, self.layout.row_bytes, strict=True)
        return max(sum(size for name, size in sizes if name in wanted), 1)

    def fields(self, names: Sequence[str]) -> list[Any]:
        return self.group.fields(self, names)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Give the file's bytes as something that pyarrow reads, and raise if they have changed."""
        contents = self.contents
        if contents.path is None:
            with contents.open(read_ahead=False) as raw:
                yield raw
            return
        contents.check()
        try:
            with pa.OSFile(contents.path) as raw:
                yield raw
        finally:
            contents.check()  # A change is the cause of any error on the way.

    def read_chunks(
        self, numbers: range, names: Sequence[str], rows: int, coded: Collection[str] = ()
    ) -> Generator[Any, None, None]:
        """Yield what `decode` does, each batch only once the file is known to be unchanged."""
        waiting: list[Any] = []
        count, is_whole = 0, rows >= self.row_count(numbers)
        with self.opened() as raw:
            for batch in self.decode(raw, numbers, names, rows, coded):
                waiting.append(batch)
                if (count := count + batch.num_rows) >= rows and not is_whole:
                    self.contents.check()
                    yield from waiting
                    waiting, count = [], 0
        yield from waiting


def gaps_in(field: Any, null_counts: Callable[[str], NullCounts]) -> str:
    """Return what the stored numbers of nulls tell of a column, for `Layout.gaps`."""
    kind = plain_type(field.type)
    if is_embedded_file(kind):  # The last count is that of the paths, which are often null.
        return GAPS if any(any(chunk[:-1]) for chunk in null_counts(field.name)) else NO_GAPS
    if not gaps_change_dtype(kind):
        return NO_GAPS
    counts = [count for chunk in null_counts(field.name) for count in chunk]
    if not kind.num_fields and any(counts):  # Within lists, an empty one may count as a null.
        return GAPS
    return NO_GAPS if all(count == 0 for count in counts) else UNKNOWN
