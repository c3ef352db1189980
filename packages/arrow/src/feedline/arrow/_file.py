"""What the readers need from one file, whatever its format."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from feedline.core.files import Input
from feedline.schema import DataError, FeedlineError
from feedline.schema.columns import Indices


class File:
    """One Parquet, Arrow IPC or JSON Lines file."""

    kind = ""
    """The name of the format, for messages."""
    input: Input
    schema: Any
    """The Arrow schema that the file declares."""
    names: list[str]
    folders: Sequence[str] = ()
    """Those between it and the path that it was found by."""
    partition: Sequence[Sequence[str | None]] = ()
    """The names and values of the columns that its folders give."""
    times_are_text = False
    """Whether its batches hold ISO 8601 text where its schema has timestamps."""
    is_validated = False
    """Whether the offsets and the UTF-8 of its batches have been checked."""

    @property
    def metadata(self) -> Mapping[bytes, bytes]:
        """What its writer noted in its schema."""
        return self.schema.metadata or {}

    def fields(self, names: Sequence[str]) -> list[Any]:
        """Return the fields of these columns, nullable only where nulls would change a dtype."""
        raise NotImplementedError

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        """Yield all rows, as record batches or tables that have at least these columns."""
        raise NotImplementedError

    def take(self, rows: Indices, names: tuple[str, ...]) -> Any:
        """Copy some rows of a file that is read in place."""
        raise NotImplementedError

    def row_count(self) -> int:
        """Return the number of rows, in a format that can keep pandas' metadata."""
        raise NotImplementedError

    def stored_among(self, names: Sequence[str]) -> list[str]:
        """Return the columns to read for these, and at least one to count the rows by."""
        return list(names) or self.names[:1]

    def with_added(self, batch: Any, rows: range | Indices, names: Sequence[str]) -> Any:
        """Return some rows with those of the columns that the file does not store."""
        return batch

    def constant(self, name: str) -> Any:
        """Return the scalar that a column which is not stored has in every row, or `None`."""
        return None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn pyarrow's errors into one that names the file."""
        try:
            yield
        except (FeedlineError, FileNotFoundError, PermissionError, MemoryError):
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(
                f"{self.input.name} is no {self.kind} file, or is cut off or damaged: {error}"
            ) from error
