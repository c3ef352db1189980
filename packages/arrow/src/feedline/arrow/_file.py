"""What the readers need from one file, whatever its format."""

from collections.abc import Generator, Iterator, Sequence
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
