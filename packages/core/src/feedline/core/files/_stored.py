"""A file of any fsspec file system other than HTTP: an object store, an archive or a cache."""

import io
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

from feedline.core.files._failures import (
    Backoff,
    CutOffError,
    TransientError,
    describe,
    without_secrets,
)
from feedline.core.files._http_filesystem import register_http_filesystem
from feedline.core.files._local import changed
from feedline.core.files._urls import redacted
from feedline.schema import FeedlineError

T = TypeVar("T")

# What `info` calls a value that changes with the contents. The most telling come first.
_VALIDATORS = (
    *("ETag", "etag", "generation", "md5Hash", "blob_id", "CRC"),
    *("LastModified", "Last-Modified", "last_modified", "mtime", "modify", "created"),
)
# File systems share no class for a failing network, so the errors that will last are named.
_LASTING = (
    *(FeedlineError, FileNotFoundError, PermissionError, IsADirectoryError, ImportError),
    *(ValueError, TypeError, LookupError, AttributeError, RuntimeError, MemoryError),
)


class _PerProcess:
    """A file system that each process makes anew, since connections do not survive a fork."""

    def __init__(self, filesystem: Any):
        self._recipe = filesystem.__reduce__()
        # The parent's stays in the child, where its finalizer would close the parent's sockets.
        self._by_process = {os.getpid(): filesystem}
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_recipe": self._recipe, "_by_process": {}, "_locks": {}}

    def get(self) -> Any:
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._by_process:
                register_http_filesystem()
                make, arguments = self._recipe[:2]
                self._by_process[pid] = make(*arguments)
        return self._by_process[pid]


# The files of one archive share it, so that a worker opens the archive once.
_shared: weakref.WeakValueDictionary[int, _PerProcess] = weakref.WeakValueDictionary()


class StoredFile:
    """The version of a file that is there when this is made.

    Args:
        filesystem: The fsspec file system.
        path: The file's path in it.
    """

    def __init__(self, filesystem: Any, path: str):
        url = filesystem.unstrip_protocol(path)
        self.name, self._path = redacted(url), path
        self._filesystem = _shared.setdefault(id(filesystem), _PerProcess(filesystem))
        with without_secrets(url):
            self.size, self._validator = self._look()

    def _look(self) -> tuple[int | None, str | None]:
        filesystem = self._filesystem.get()
        filesystem.invalidate_cache(self._path)
        details = filesystem.info(self._path)
        validators = (str(details[key]) for key in _VALIDATORS if details.get(key))
        return details.get("size"), next(validators, None)

    def identity(self) -> str | None:
        """Return what changes with the contents, or `None` if the file system does not tell."""
        return self._validator

    def check(self) -> None:
        """Raise if the file is no longer that version."""
        if self._look() != (self.size, self._validator):
            raise changed(self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Give a file that outlasts failures, and raise on leaving if it has been replaced."""
        with io.BufferedReader(_Reader(self)) as file:
            yield file
        # Some file systems read on in whatever has replaced the file.
        _retrying(self.name, self.check)

    def open_once(self) -> IO[bytes]:
        """Return the file system's own file, which ends with its first error."""
        raw: IO[bytes] = self._filesystem.get().open(self._path, "rb")
        try:
            # S3 and GCS hold an open file to its version, so this comes after opening.
            self.check()
        except BaseException:
            raw.close()
            raise
        # fsspec's memory:// gives all readers one object, and so one position.
        return io.BytesIO(raw.getvalue()) if isinstance(raw, io.BytesIO) else raw


class _Reader(io.RawIOBase):
    """Opens the file again, at the byte reached, when its own retries have run out."""

    def __init__(self, file: StoredFile):
        self._file, self._position = file, 0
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
        data = _retrying(self._file.name, lambda: self._read(len(buffer)), self._drop)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read(self, count: int) -> bytes:
        if self._raw is None:
            self._raw = self._file.open_once()
            if self._position:
                self._raw.seek(self._position)
        elif self._raw.tell() != self._position:
            self._raw.seek(self._position)
        data, size = self._raw.read(count), self._file.size
        if size is not None and not data and self._position < size:
            raise CutOffError(f"{self._position:,} of {size:,} bytes arrived")
        return data

    def _drop(self) -> None:
        raw, self._raw = self._raw, None
        if raw is not None:
            with suppress(Exception):  # A broken connection may fail to close, too.
                raw.close()

    def close(self) -> None:
        self._drop()
        super().close()


def _retrying(name: str, action: Callable[[], T], reset: Callable[[], None] = lambda: None) -> T:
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
