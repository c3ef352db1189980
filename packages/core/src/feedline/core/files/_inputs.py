"""One input, wherever it lies, as a stream of its uncompressed bytes."""

import hashlib
import io
import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import IO, Any

from feedline.core.errors import MissingFileError
from feedline.core.files._compression import decompressed, detect_compression
from feedline.core.files._local import FileIdentity, MappedFile, UnnamedFile, changed, stamp_of
from feedline.schema import DataError, FeedlineError

_SAMPLES, _SAMPLE_BYTES = 16, 1024


class ReadError(DataError, OSError):
    """An input ended early, or could not be decompressed."""


class Input:
    """A file that has been found."""

    was_text = False
    """Whether it came as `str`, so that it is UTF-8 whatever it was saved as."""
    name: str
    """What messages call it. A URL's credentials and query are left out."""

    def __init__(self, name: str, compression: str | None):
        self.name, self._compression = name, compression

    def _open_raw(self) -> AbstractContextManager[IO[bytes]]:
        raise NotImplementedError

    def _check(self, raw: IO[bytes], finished: bool) -> None:
        """Raise if the bytes read so far cannot be trusted."""

    def mapped(self) -> MappedFile | None:
        """The file itself, if its bytes can be read in place."""
        return None

    def identity(self) -> object:
        """A value that changes whenever the contents may have."""
        raise NotImplementedError

    def fingerprint(self) -> list[Any]:
        """The size and a hash of some bytes, which a copy elsewhere shares."""
        raise NotImplementedError

    @cached_property
    def head(self) -> bytes:
        """The first bytes as they are stored."""
        with self._naming_failures(), self._open_raw() as raw:
            data = b""
            while len(data) < 16 and (more := raw.read(16 - len(data))):
                data += more
            return data

    @cached_property
    def compression(self) -> str:
        return detect_compression(self._compression, self.head)

    def as_utf8(self, encoding: str) -> "Input":
        """A copy of the text that can be read in place."""
        return CopiedInput(self.pieces(1 << 20, encoding), self.name, "none")

    def pieces(self, size: int, encoding: str | None = None) -> Generator[bytes, None, None]:
        """The uncompressed contents in pieces of about `size` bytes; with `encoding`, as UTF-8."""
        with self._naming_failures(encoding), ExitStack() as stack:
            raw = stack.enter_context(self._open_raw())
            stream: Any = stack.enter_context(decompressed(raw, self.compression, self.name))
            if encoding:
                stream = io.TextIOWrapper(stream, encoding, newline="")
            while piece := stream.read(size):
                self._check(raw, finished=False)
                yield piece.encode() if encoding else piece
            self._check(raw, finished=True)

    @contextmanager
    def _naming_failures(self, encoding: str | None = None) -> Iterator[None]:
        try:
            yield
        except (FeedlineError, FileNotFoundError, PermissionError, ImportError, MemoryError):
            raise
        except UnicodeError as error:
            raise DataError(
                f"{self.name} is not {encoding} text ({error}). Pass its encoding=."
            ) from error
        except Exception as error:  # Each codec and each protocol has its own classes.
            raise ReadError(
                f"{self.name} is cut off or damaged: {type(error).__name__}: {redacted(str(error))}"
            ) from error


class LocalInput(Input):
    def __init__(self, file: MappedFile, compression: str | None):
        super().__init__(file.name, compression)
        self._file = file

    def _open_raw(self) -> IO[bytes]:
        return self._file.open()

    def _check(self, raw: IO[bytes], finished: bool) -> None:
        if self._file.path and stamp_of(os.fstat(raw.fileno())) != self._file.stamp:
            raise changed(self.name)

    def mapped(self) -> MappedFile | None:
        return self._file if self.compression == "none" else None

    def identity(self) -> object:
        return self._file.identity()

    def fingerprint(self) -> list[Any]:
        size, samples = self._file.size, []
        last = max(size - _SAMPLE_BYTES, 0)
        with self._open_raw() as raw:
            for offset in sorted({last * i // (_SAMPLES - 1) for i in range(_SAMPLES)}):
                raw.seek(offset)
                samples.append(raw.read(_SAMPLE_BYTES))
        return [size, _digest(b"".join(samples))]


class CopiedInput(LocalInput):
    """Bytes in a temporary file, so that a pipe or an open file can be read again."""

    def __init__(self, pieces: Iterable[bytes | str], name: str, compression: str | None):
        super().__init__(UnnamedFile.of_bytes(map(self._encoded, pieces), name), compression)

    def _encoded(self, piece: bytes | str) -> bytes:
        self.was_text = isinstance(piece, str)
        return piece.encode() if isinstance(piece, str) else piece

    @classmethod
    def of_file(cls, file: IO[Any], compression: str | None) -> "CopiedInput":
        pieces = iter(lambda: file.read(1 << 20) or b"", b"")
        return cls(pieces, name_of(file), compression)


class RemoteInput(Input):
    def __init__(self, filesystem: Any, path: str, compression: str | None):
        super().__init__(redacted(filesystem.unstrip_protocol(path)), compression)
        self._filesystem, self._path = filesystem, path
        self._size, self._version = self._look()

    def _look(self) -> tuple[int | None, str | None]:
        self._filesystem.invalidate_cache(self._path)
        try:
            details = self._filesystem.info(self._path)
        except FileNotFoundError as error:
            cause = f" ({redacted(str(error.__cause__))})" if error.__cause__ else ""
            raise MissingFileError(f"{self.name} cannot be found or reached{cause}") from None
        marks = ("ETag", "etag", "generation", "md5Hash", "LastModified", "Last-Modified", "mtime")
        return details.get("size"), next((str(details[m]) for m in marks if details.get(m)), None)

    def _open_raw(self) -> AbstractContextManager[IO[bytes]]:
        if self._look() != (self._size, self._version):
            raise changed(self.name)
        # Not every web server answers range requests, but each can send a whole file.
        options = {"block_size": 0} if self._path.startswith(("http://", "https://")) else {}
        raw: IO[bytes] = self._filesystem.open(self._path, "rb", **options)
        # fsspec's memory:// gives all readers one object, and so one position.
        return io.BytesIO(raw.getvalue()) if isinstance(raw, io.BytesIO) else raw

    def _check(self, raw: IO[bytes], finished: bool) -> None:
        if finished and self.compression == "none" and self._size not in (None, raw.tell()):
            raise ReadError(f"{self.name} is cut off: {raw.tell()} of {self._size} bytes arrived")

    def identity(self) -> object:
        return FileIdentity(None, (self.name, self._size, self._version or os.urandom(16)))

    def fingerprint(self) -> list[Any]:
        start = b""
        for piece in self.pieces(_SAMPLES * _SAMPLE_BYTES):
            if len(start := start + piece) >= _SAMPLES * _SAMPLE_BYTES:
                break
        return [self._size, _digest(start[: _SAMPLES * _SAMPLE_BYTES])]


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16, usedforsecurity=False).hexdigest()


def name_of(file: IO[Any]) -> str:
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else f"<{type(file).__name__}>"


def redacted(text: str) -> str:
    """The text without the passwords and signed queries of any URLs in it."""
    return re.sub(r"(://)(?:[^/@\s]*@)?([^?\s'\"]*)(?:\?[^\s'\"]*)?", r"\1\2", text)
