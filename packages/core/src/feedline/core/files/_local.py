"""A local file in memory, which raises once the file has changed."""

import errno
import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from feedline.core._transient import HasTransients
from feedline.core.errors import FileChangedError
from feedline.core.files._mapped import Mapped, guard, mapping_count
from feedline.core.files._positioned import PositionedReader
from feedline.core.files._versions import FileVersion, stamp_of

# Linux allows a process about 65,000 mappings. Files past the first number are mapped for each
# use, and while the second number are mapped, they are read instead.
_KEPT_MAPPINGS, _MOST_MAPPINGS = 20_000, 45_000
_LARGEST_READ = 1 << 20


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

    _transients: tuple[str, ...] = ("_mapping",)
    path: str | None
    _head: bytes | None = None
    """Its first bytes, if they were read for its version."""

    def __init__(
        self, path: str | os.PathLike[str], name: str | None = None, *, immutable: bool = False
    ):
        self.path, self.name = os.path.abspath(path), name or os.fspath(path)
        status = os.stat(path)
        self._version = None if immutable else FileVersion(self.path, status)
        self._head = self._version.head if self._version else None
        self.size, self.modified = self.stamp = stamp_of(status)
        self._begin()

    def _begin(self) -> None:
        self._mapping: Mapped | bytes | None = None

    def view(self) -> memoryview:
        """Return the contents. Hold on to them between uses only if the file `is_kept`."""
        mapping = self._mapping
        if mapping is None:
            with self.open() as file:
                mapping, is_copy = self._load(file)
            has_room = isinstance(mapping, Mapped) and mapping_count() <= _KEPT_MAPPINGS
            if has_room or is_copy or self._version is None:
                self._mapping = mapping
        return memoryview(mapping)

    def _load(self, file: IO[bytes]) -> tuple[Mapped | bytes, bool]:
        """Return the contents, and whether they are a copy that would be slow to make again."""
        if mapping_count() >= _MOST_MAPPINGS and self.size <= _LARGEST_READ:
            return b"".join(self._pieces(file)), False
        try:
            return Mapped(file.fileno(), self.size), False
        except OSError as error:
            if error.errno in (errno.ENOMEM, errno.EMFILE):
                problem = f"{error.strerror}, with {mapping_count():,} files mapped at once"
                raise OSError(error.errno, problem, self.name) from None
        # Some FUSE and network mounts cannot map files.
        copy = UnnamedFile.of_bytes(self._pieces(file), self.name)
        assert copy._mapping is not None
        return copy._mapping, True

    def _pieces(self, file: IO[bytes]) -> Iterator[bytes]:
        left = self.size
        while left:
            if not (piece := file.read(min(left, _LARGEST_READ))):
                raise changed(self.name)
            left -= len(piece)
            yield piece

    @property
    def is_kept(self) -> bool:
        """Whether it stays in memory after a `view`, as only a bounded number of files do."""
        return self._mapping is not None

    def open(self) -> IO[bytes]:
        assert self.path is not None
        self.check()
        return open(self.path, "rb", buffering=0)

    def check(self) -> None:
        """Raise if the contents have changed."""
        same = self._version is None or self._version.is_current()
        if not same or (isinstance(self._mapping, Mapped) and self._mapping.damaged):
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
        return FileIdentity(self.path, self._version.key if self._version else self.stamp)


class UnnamedFile(MappedFile):
    """The mapping of a temporary file that has no name, so that not even a kill leaves it behind.

    It lasts as long as this object, and so its pickle holds all its bytes.
    """

    _transients = ()

    def __init__(self, file: IO[bytes], name: str, version: object = None):
        file.flush()
        self.path, self.name, self._version, self._digest = None, name, None, version
        self.size, self.modified = self.stamp = stamp_of(os.fstat(file.fileno()))
        if mapping_count() < _KEPT_MAPPINGS or self.size > _LARGEST_READ:
            with suppress(OSError):  # The temporary folder may be unable to map files too.
                self._mapping = Mapped(file.fileno(), self.size)
                return
        file.seek(0)
        self._mapping = b"".join(self._pieces(file))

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
        return FileIdentity(None, self._digest)


class _ViewReader(PositionedReader):
    """Reads memory in place, where `io.BytesIO` would copy all of it."""

    def __init__(self, view: memoryview):
        self._view = view

    def seekable(self) -> bool:
        return True

    def _end(self) -> int:
        return len(self._view)

    def readinto(self, buffer: Any) -> int:
        part = self._view[self._position : self._position + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
