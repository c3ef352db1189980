"""How reading fails, and how long a remote read is tried again."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from feedline.core.errors import MissingFileError
from feedline.core.files._urls import redacted, scrubbed
from feedline.schema import DataError, FeedlineError

_RETRIES, _RETRIES_VARIABLE = 7, "FEEDLINE_RETRIES"
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 60
_LONGEST_RETRY_AFTER_SECONDS = 600


class ReadError(DataError, OSError):
    """An input ended early, or could not be decompressed."""


class RemoteError(OSError, DataError):
    """A server failed or refused. Neither the message nor a chained error holds a secret."""

    reason = ""
    """The message without the file's name."""


class RemoteMissingError(MissingFileError, RemoteError):
    """A server does not have the file, or cannot be reached at all."""


class RemotePermissionError(PermissionError, RemoteError):
    """A server does not accept the credentials or the signature."""


class TransientError(Exception):
    """A failure that another attempt may not meet.

    Args:
        reason: What happened, without secrets.
        retry_after: The seconds that the server asks to be left alone for.
    """

    def __init__(self, reason: str, retry_after: float = 0):
        super().__init__(reason)
        self.retry_after = retry_after


class CutOffError(TransientError):
    """A reply began, and did not reach its end."""


class UnreachableError(TransientError):
    """No connection could be made."""


def fail(name: str, reason: str, kind: type[RemoteError] = RemoteError) -> NoReturn:
    """Raise for a remote file. `reason` has no secrets."""
    verdict = "cannot be found or reached" if kind is RemoteMissingError else "could not be read"
    _raise_alone(kind(f"{name} {verdict}: {reason}"), reason)


def _raise_alone(error: RemoteError, reason: str) -> NoReturn:
    """Raise without the error that is being handled, whose text may hold a signed URL."""
    error.reason = reason
    try:
        raise error from None
    finally:
        error.__context__ = None  # `from None` only hides it, and loggers follow it all the same.


def describe(error: BaseException, url: str = "") -> str:
    """Return the class and the message of another library's error, without secrets."""
    return f"{type(error).__name__}: {scrubbed(str(error), url)}".removesuffix(": ")


@contextmanager
def without_secrets(url: str) -> Iterator[None]:
    """Replace the errors of a file system by ones that name `url` and show no credentials."""
    try:
        yield
    except (FeedlineError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each protocol has its own classes.
        name, reason = redacted(url), describe(error, url)
        if isinstance(error, FileNotFoundError):
            fail(name, reason, RemoteMissingError)
        if isinstance(error, PermissionError):
            fail(name, reason, RemotePermissionError)
        fail(name, reason)


class Backoff:
    """Waits between the attempts at one read, twice as long each time, and at last gives up.

    Args:
        name: What messages call the file.
        position: The byte at which the read begins.
    """

    def __init__(self, name: str, position: int = 0):
        self._name, self._furthest = name, position
        self.failures = 0
        """How many attempts in a row have got no further."""

    def wait(self, error: TransientError, position: int = 0) -> None:
        """Return when the read, which has reached `position`, may be tried again, or raise."""
        retries = _retries()
        if position > self._furthest and retries:
            self._furthest, self.failures = position, 0
            if not error.retry_after:
                return
        self.failures += 1
        if error.retry_after > _LONGEST_RETRY_AFTER_SECONDS:
            fail(self._name, f"{error}, and the server asks to wait {error.retry_after:,.0f} s")
        if self.failures > retries:
            reason = f"{error}. To try more than {retries} times again, set {_RETRIES_VARIABLE}."
            if isinstance(error, CutOffError):
                _raise_alone(RemoteError(f"{self._name} is cut off: {reason}"), reason)
            fail(self._name, reason)
        seconds = min(_FIRST_WAIT_SECONDS * 2 ** min(self.failures - 1, 30), _LONGEST_WAIT_SECONDS)
        # Ranks must not all come back at once, and they often share the seed of `random`.
        share = 0.5 + os.urandom(1)[0] / 512
        pause(max(seconds * share, error.retry_after))


def pause(seconds: float) -> None:
    """Wait for a server."""
    time.sleep(seconds)


def _retries() -> int:
    text = os.environ.get(_RETRIES_VARIABLE) or str(_RETRIES)
    if not text.isdecimal():
        raise DataError(f"{_RETRIES_VARIABLE} must be a whole number, got {text!r}") from None
    return int(text)
