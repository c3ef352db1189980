"""A local file in memory, which raises once the file has changed."""

import errno
import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from feedline.core._internal.transient import HasTransients
from feedline.core.errors import FileChangedError
from feedline.core.files._mapped import Mapped, guard, mapping_count

# Linux allows a process about 65,000 mappings. Files past this many are mapped for each use.
_KEPT_MAPPINGS = 20_000

Stamp = tuple[int, int, int, int]


class FileIdentity(NamedTuple):
    """What changes whenever a file's contents may have."""

    path: str | None
    """Where it is, if it is a file of this machine with a name."""
    version: object


def files_in(identity: object) -> list[FileIdentity]:
    """Return the files that a source's `identity` holds, in any lists and tuples."""
    if isinstance(identity, FileIdentity):
        return [identity]
    if isinstance(identity, list | tuple):
        return [file for part in identity for file in files_in(part)]
    return []


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def changed(name: str) -> FileChangedError:
    return FileChangedError(
        f"{name} has changed since it was opened, so its rows can no longer be trusted. "
        "Let the writer finish, then make the dataset again."
    )


class MappedFile(HasTransients):
    """A local file as memory. Read `view()` only within `reading`.

    Args:
        path: Where it is.
        name: What messages call it, if not its path.
        immutable: Whether it never changes, though it may be deleted while in use.
    """

    _transients = ("_mapping",)
    path: str | None

    def __init__(
        self, path: str | os.PathLike[str], name: str | None = None, *, immutable: bool = False
    ):
        self.path, self.name = os.path.abspath(path), name or os.fspath(path)
        self.stamp, self._immutable = stamp_of(os.stat(path)), immutable
        self.size, _, self.modified, _ = self.stamp
        self._begin()

    def _begin(self) -> None:
        self._mapping: Mapped | None = None

    def view(self) -> memoryview:
        mapping = self._mapping
        if mapping is None:
            with self.open() as file:
                mapping = Mapped(file.fileno(), self.size)
            if self._immutable or mapping_count() <= _KEPT_MAPPINGS:
                self._mapping = mapping
        return memoryview(mapping)

    def open(self) -> IO[bytes]:
        assert self.path is not None
        self.check()
        return open(self.path, "rb", buffering=0)

    def check(self) -> None:
        try:
            same = self._immutable or stamp_of(os.stat(self.path or "")) == self.stamp
        except FileNotFoundError:
            same = False
        if not same or (self._mapping is not None and self._mapping.damaged):
            raise changed(self.name)

    @staticmethod
    @contextmanager
    def reading(files: Iterable["MappedFile"]) -> Iterator[None]:
        """Raise on leaving if a file has changed, in place of any error that this caused.

        Args:
            files: The files whose views are read within.
        """
        guard()
        try:
            yield
        finally:
            for file in files:
                file.check()

    def identity(self) -> FileIdentity:
        return FileIdentity(self.path, self.stamp)


class UnnamedFile(MappedFile):
    """The mapping of a temporary file that has no name, so that not even a kill leaves it behind.

    It lasts as long as this object, and so its pickle holds all its bytes.
    """

    _transients = ()

    def __init__(self, file: IO[bytes], name: str, version: object = None):
        file.flush()
        self.path, self.name, self._immutable, self._version = None, name, True, version
        self.stamp = stamp_of(os.fstat(file.fileno()))
        self.size, _, self.modified, _ = self.stamp
        self._mapping = Mapped(file.fileno(), self.size)

    @classmethod
    def of_bytes(cls, pieces: Iterable[bytes], name: str) -> "UnnamedFile":
        import tempfile

        digest = hashlib.blake2b(usedforsecurity=False)
        with tempfile.TemporaryFile() as file:
            for piece in pieces:
                file.write(piece)
                digest.update(piece)
            return cls(file, name, digest.hexdigest())

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_ViewReader(self.view()))

    def __reduce__(self) -> tuple[object, ...]:
        return UnnamedFile.of_bytes, ([bytes(self.view())], self.name)

    def identity(self) -> FileIdentity:
        return FileIdentity(None, self._version)


class _ViewReader(io.RawIOBase):
    """Reads memory in place, where `io.BytesIO` would copy all of it."""

    def __init__(self, view: memoryview):
        self._view, self._position = view, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._view))[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        part = self._view[self._position : self._position + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
