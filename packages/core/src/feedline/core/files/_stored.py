"""A file of any fsspec file system other than HTTP: an object store, an archive or a cache."""

import inspect
import io
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from feedline.core.errors import FileChangedError
from feedline.core.files._failures import without_secrets
from feedline.core.files._http_filesystem import register_http_filesystem
from feedline.core.files._local import changed
from feedline.core.files._retrying import RetryingReader, retrying
from feedline.core.files._urls import redacted

# What `info` calls a value that changes with the contents. The most telling come first.
_VALIDATORS = (
    *("ETag", "etag", "generation", "md5Hash", "blob_id", "CRC"),
    *("LastModified", "Last-Modified", "last_modified", "mtime", "modify", "created"),
)


class Version(NamedTuple):
    """A file's size, and a value that changes with its contents. Either may be unknown."""

    size: int | None
    validator: str | None

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> "Version":
        """Return the version in what a file system's `info` or `ls` says of a file."""
        validators = (str(details[key]) for key in _VALIDATORS if details.get(key))
        return cls(details.get("size"), next(validators, None))


def current_version(filesystem: Any, path: str) -> Version:
    """Ask the store itself, past any listing that the file system remembers."""
    # Once its listing is dropped, Hugging Face's file system lists a whole folder to find a file.
    if "refresh" in inspect.signature(filesystem.info).parameters:
        return Version.of(filesystem.info(path, refresh=True))
    filesystem.invalidate_cache(path)
    return Version.of(filesystem.info(path))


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
        listed: Its version, if a listing has just shown that.
    """

    def __init__(self, filesystem: Any, path: str, listed: Version | None = None):
        url = filesystem.unstrip_protocol(path)
        self.name, self._path = redacted(url), path
        self._filesystem = _shared.setdefault(id(filesystem), _PerProcess(filesystem))
        with without_secrets(url):
            self._version = listed or current_version(filesystem, path)
        self.size = self._version.size
        self.allows_threads = allows_threads(filesystem)

    def identity(self) -> str | None:
        """Return what changes with the contents, or `None` if the file system does not tell."""
        return self._version.validator

    def check(self) -> None:
        """Raise if the file is no longer that version."""
        retrying(self.name, self._check_once)

    def _check_once(self) -> None:
        if current_version(self._filesystem.get(), self._path) != self._version:
            raise changed(self.name)

    def blame_replacement(self) -> None:
        """After a failure, raise if another version of the file explains it."""
        try:
            self._check_once()
        except FileChangedError:
            raise changed(self.name) from None
        except Exception:  # The store is out of reach, which the failure itself will say.
            return

    @contextmanager
    def open(self, read_ahead: bool = True) -> Iterator[IO[bytes]]:
        """Give a file that outlasts failures, and raise on leaving if it has been replaced.

        Without `read_ahead`, each read fetches only its own bytes, where fsspec would fetch
        megabytes more.
        """
        reader = _StoredReader(self, read_ahead)
        try:
            with io.BufferedReader(reader, io.DEFAULT_BUFFER_SIZE if read_ahead else 1) as file:
                yield file
        except Exception:
            self.blame_replacement()
            raise
        # Some file systems read on in whatever has replaced the file.
        self.check()

    def first_bytes(self, count: int) -> bytes:
        """Return them without a check of the version, which any later read makes."""
        with io.BufferedReader(_StoredReader(self, read_ahead=False), 1) as file:
            return file.read(count)

    def fetch(self, start: int, count: int) -> bytes | None:
        """Return some bytes, or `None` unless the file system gets them with one request."""
        filesystem = self._filesystem.get()
        if not filesystem.async_impl or self.size is None:
            return None
        stop = min(start + count, self.size)
        return (
            bytes(filesystem.cat_file(self._path, start=start, end=stop)) if start < stop else b""
        )

    def open_once(self, read_ahead: bool) -> IO[bytes]:
        """Return the file system's own file, which ends with its first error."""
        filesystem = self._filesystem.get()
        # A cache has its own rule for how much it fetches.
        is_usual = read_ahead or "cache" in str(filesystem.protocol)
        options = {} if is_usual else {"cache_type": "none"}
        raw: IO[bytes] = filesystem.open(self._path, "rb", **options)
        try:
            if read_ahead:  # S3 and GCS hold an open file to its version, so this follows opening.
                self._check_once()
        except BaseException:
            raw.close()
            raise
        # fsspec's memory:// gives all readers one object, and so one position.
        return io.BytesIO(raw.getvalue()) if isinstance(raw, io.BytesIO) else raw


class _StoredReader(RetryingReader):
    """Opens the file again when the file system's own retries have run out."""

    def __init__(self, file: StoredFile, read_ahead: bool):
        super().__init__(file.name, file.size)
        self._file, self._read_ahead = file, read_ahead
        self._raw: IO[bytes] | None = None

    def _read_once(self, count: int) -> bytes:
        data = None if self._read_ahead else self._file.fetch(self._position, count)
        return self._read_open_file(count) if data is None else data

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


def allows_threads(filesystem: Any) -> bool:
    """Whether requests may overlap. FTP has one connection, and a tar one position."""
    return bool(filesystem.async_impl or filesystem.protocol == "hf")
