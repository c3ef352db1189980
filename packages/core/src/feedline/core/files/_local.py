"""A local file in memory, which raises once the file has changed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from feedline.core import _mapped
from feedline.core.errors import FileChangedError
from feedline.core.transient import HasTransients
from feedline.samplers.keys import blake2b

# Linux allows a process about 65,000 mappings. Files past this many are mapped for each use.
_KEPT_MAPPINGS = 20_000

Stamp = tuple[int, int, int, int]


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def changed(name: str) -> FileChangedError:
    return FileChangedError(
        f"{name} has changed since it was opened, so its rows can no longer be trusted. "
        "Let the writer finish, then make the dataset again."
    )


class MappedFile(HasTransients):
    """Read `view()` only within `reading`. An `immutable` file may be deleted while in use."""

    _transients = ("_mapping",)

    def __init__(
        self, path: str | os.PathLike[str], name: str | None = None, *, immutable: bool = False
    ):
        self.path, self.name = os.path.abspath(path), name or os.fspath(path)
        self.stamp, self._immutable = stamp_of(os.stat(path)), immutable
        self.size, _, self.modified, _ = self.stamp
        self._begin()

    def _begin(self) -> None:
        self._mapping: _mapped.Mapped | None = None

    def view(self) -> memoryview:
        mapping = self._mapping
        if mapping is None:
            self.check()
            with open(self.path, "rb", buffering=0) as file:
                mapping = _mapped.Mapped(file.fileno(), self.size)
            if self._immutable or _mapped.mapping_count() <= _KEPT_MAPPINGS:
                self._mapping = mapping
        return memoryview(mapping)

    def check(self) -> None:
        try:
            same = self._immutable or stamp_of(os.stat(self.path)) == self.stamp
        except FileNotFoundError:
            same = False
        if not same or (self._mapping is not None and self._mapping.damaged):
            raise changed(self.name)

    @staticmethod
    @contextmanager
    def reading(files: Iterable["MappedFile"]) -> Iterator[None]:
        """Raises on leaving if a file has changed, in place of any error that this caused."""
        _mapped.guard()
        try:
            yield
        finally:
            for file in files:
                file.check()

    def identity(self) -> object:
        return self.path, self.stamp


class TemporaryCopy(MappedFile):
    """Bytes in a file that lasts as long as this object. So its pickle holds them all."""

    def __init__(self, pieces: Iterable[bytes], name: str):
        import tempfile
        import weakref

        digest = blake2b()
        with tempfile.NamedTemporaryFile(prefix="feedline-", delete=False) as copy:
            weakref.finalize(self, _remove, copy.name, os.getpid())
            for piece in pieces:
                copy.write(piece)
                digest.update(piece)
        super().__init__(copy.name, name)
        self._digest = digest.hexdigest()

    def __reduce__(self) -> tuple[object, ...]:
        with self.reading([self]):
            return TemporaryCopy, ([bytes(self.view())], self.name)

    def identity(self) -> object:
        return self._digest


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner and os.path.exists(path):
        os.unlink(path)
