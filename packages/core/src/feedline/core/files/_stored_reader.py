"""Reading from an fsspec file system in a way that outlasts broken connections."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, TypeVar

from feedline.core.files._failures import (
    Backoff,
    CutOffError,
    TransientError,
    describe,
    without_secrets,
)
from feedline.schema import FeedlineError

if TYPE_CHECKING:
    from feedline.core.files._stored import StoredFile

T = TypeVar("T")

# File systems share no class for a failing network, so the errors that will last are named.
_LASTING = (
    *(FeedlineError, FileNotFoundError, PermissionError, IsADirectoryError, ImportError),
    *(ValueError, TypeError, LookupError, AttributeError, RuntimeError, MemoryError),
)


class RetryingReader(io.RawIOBase):
    """Opens the file again, at the byte reached, when its own retries have run out."""

    def __init__(self, file: "StoredFile", read_ahead: bool):
        self._file, self._read_ahead, self._position = file, read_ahead, 0
        self._raw: IO[bytes] | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size or 0)[whence]
        if position < 0:
            raise OSError(f"cannot seek to byte {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = retrying(self._file.name, lambda: self._read(len(buffer)), self._reset)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read(self, count: int) -> bytes:
        data = None if self._read_ahead else self._file.fetch(self._position, count)
        if data is None:
            data = self._read_open_file(count)
        size = self._file.size
        if size is not None and not data and self._position < size:
            raise CutOffError(f"{self._position:,} of {size:,} bytes arrived")
        return data

    def _read_open_file(self, count: int) -> bytes:
        if self._raw is None:
            self._raw = self._file.open_once(self._read_ahead)
            if self._position:
                self._raw.seek(self._position)
        elif self._raw.tell() != self._position:
            self._raw.seek(self._position)
        return self._raw.read(count)

    def _reset(self) -> None:
        self._drop()
        if not self._read_ahead:  # A range past the end of a shorter version would never come.
            self._file.blame_replacement()

    def _drop(self) -> None:
        raw, self._raw = self._raw, None
        if raw is not None:
            with suppress(Exception):  # A broken connection may fail to close, too.
                raw.close()

    def close(self) -> None:
        self._drop()
        super().close()


def retrying(name: str, action: Callable[[], T], reset: Callable[[], None] = lambda: None) -> T:
    """Call `action` until it succeeds or the retries run out, and `reset` after each failure."""
    backoff = Backoff(name)
    with without_secrets(name):
        while True:
            try:
                return action()
            except Exception as error:
                reset()
                if isinstance(error, _LASTING) or _is_damage(error):
                    raise
                backoff.wait(
                    error if isinstance(error, TransientError) else CutOffError(describe(error))
                )


def _is_damage(error: Exception) -> bool:
    """Return whether a member of an archive is damaged, which no retry mends."""
    return type(error).__module__ in ("zipfile", "tarfile", "zlib", "gzip", "_lzma")
