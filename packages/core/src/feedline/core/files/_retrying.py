"""Reading a remote file in a way that outlasts broken connections."""

from collections.abc import Callable
from typing import Any, TypeVar

from feedline.core.files._failures import (
    Backoff,
    CutOffError,
    TransientError,
    describe,
    without_secrets,
)
from feedline.core.files._positioned import PositionedReader
from feedline.schema import FeedlineError

T = TypeVar("T")

# File systems share no class for a failing network, so the errors that will last are named.
_LASTING = (
    *(FeedlineError, FileNotFoundError, PermissionError, IsADirectoryError, ImportError),
    *(ValueError, TypeError, LookupError, AttributeError, RuntimeError, MemoryError),
)


class RetryingReader(PositionedReader):
    """Tries a failed read again, from the byte reached."""

    def __init__(self, name: str, size: int | None):
        self._name, self._size = name, size

    def seekable(self) -> bool:
        return self._size is not None

    def _end(self) -> int:
        return self._size or 0

    def readinto(self, buffer: Any) -> int:
        data = retrying(self._name, lambda: self._read(len(buffer)), self._reset)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read(self, count: int) -> bytes:
        data = self._read_once(count)
        if self._size is not None and count and not data and self._position < self._size:
            raise CutOffError(f"{self._position:,} of {self._size:,} bytes arrived")
        return data

    def _read_once(self, count: int) -> bytes:
        """Return at most `count` bytes from the position on."""
        raise NotImplementedError

    def _reset(self) -> None:
        """Get ready for another attempt."""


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
