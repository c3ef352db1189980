"""One input, wherever it lies, as a stream of its uncompressed bytes."""

import hashlib
import io
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO, Any

from feedline.core.files._compression import decompressed, detect_compression
from feedline.core.files._failures import ReadError, describe
from feedline.core.files._local import MappedFile, UnnamedFile
from feedline.core.files._versions import HEAD_BYTES
from feedline.schema import DataError, FeedlineError

_SAMPLES, _SAMPLE_BYTES = 16, 1024
SAMPLED_BYTES = _SAMPLES * _SAMPLE_BYTES


class Input:
    """A file that `find_files` has found: local or remote, compressed or not.

    Args:
        name: What messages call it.
        compression: "gzip", "bz2", "xz", "zstd", "zip", "zlib" or "none". With `None`, the first
            bytes decide.

    Example:
        >>> import gzip, pathlib
        >>> from feedline.core.files import find_files
        >>> _ = pathlib.Path("a.txt.gz").write_bytes(gzip.compress(b"some text"))
        >>> (source,) = find_files("a.txt.gz", [".txt"])
        >>> source.compression, list(source.pieces(5))
        ('gzip', [b'some ', b'text'])
    """

    was_text = False
    """Whether it came as `str`, so that it is UTF-8 whatever it was saved as."""
    name: str
    """What messages call it. A URL's credentials and query are left out."""
    size: int | None
    """The number of bytes as they are stored, if that is known."""
    is_remote = False
    allows_threads = True
    """Whether several threads may read from its file system at once."""

    def __init__(self, name: str, compression: str | None):
        self.name, self._compression = name, compression
        self._head: bytes | None = None

    def _open_raw(self, read_ahead: bool = True) -> AbstractContextManager[IO[bytes]]:
        raise NotImplementedError

    def _check(self) -> None:
        """Raise if the bytes read so far cannot be trusted."""

    def _has_ranges(self) -> bool:
        """Whether it is remote, and a part of it can be fetched alone."""
        return False

    def _check_version(self) -> None:
        """Raise if a remote file has been replaced, which takes a request."""

    def mapped(self) -> MappedFile | None:
        """Return the file itself, if its bytes can be read in place."""
        return None

    def identity(self) -> object:
        """Return a value that changes whenever the contents may have."""
        raise NotImplementedError

    def version(self) -> object:
        """Return the part of `identity` that is the same on every machine, or `None` if unknown."""
        raise NotImplementedError

    def fingerprint(self) -> list[Any]:
        """Return the size and a hash of some bytes, which a copy elsewhere shares."""
        raise NotImplementedError

    @property
    def head(self) -> bytes:
        """The first bytes as they are stored."""
        # Python 3.11's `cached_property` has one lock, for which all files would queue.
        if self._head is None:
            with self._naming_failures():
                self._head = self._read_head()
        return self._head

    def _read_head(self) -> bytes:
        with self._open_raw() as raw:
            return first_bytes(raw, HEAD_BYTES)

    @property
    def compression(self) -> str:
        """The name of its compression, or "none"."""
        return detect_compression(self._compression, self.head)

    @compression.setter
    def compression(self, name: str) -> None:
        self._compression = name

    def as_utf8(self, encoding: str) -> "Input":
        """Return a copy of the text, as UTF-8, that can be read in place.

        Args:
            encoding: What the text is stored in.
        """
        return CopiedInput(self.pieces(1 << 20, encoding), self.name, "none")

    def pieces(self, size: int, encoding: str | None = None) -> Generator[bytes, None, None]:
        """Yield the uncompressed contents from the start.

        Args:
            size: About how many bytes a piece has.
            encoding: What the text is stored in, if it is to be given as UTF-8.

        Raises:
            DataError: The file is cut off or damaged, has changed, or cannot be fetched.
        """
        with self._naming_failures(encoding), ExitStack() as stack:
            raw = stack.enter_context(self._open_raw())
            stream: Any = stack.enter_context(decompressed(raw, self.compression, self.name))
            if encoding:
                stream = io.TextIOWrapper(stream, encoding, newline="")
            while piece := stream.read(size):
                self._check()
                yield piece.encode() if encoding else piece
            self._check()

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
            raise ReadError(f"{self.name} is cut off or damaged: {describe(error)}") from error


class LocalInput(Input):
    def __init__(self, file: MappedFile, compression: str | None):
        super().__init__(file.name, compression)
        self._file, self.size, self._head = file, file.size, file._head

    def _open_raw(self, read_ahead: bool = True) -> IO[bytes]:
        return self._file.open()

    def _check(self) -> None:
        if self._file.path:
            self._file.check()

    def mapped(self) -> MappedFile | None:
        return self._file if self.compression == "none" else None

    def identity(self) -> object:
        return self._file.identity()

    def version(self) -> object:
        path, version = self._file.identity()
        return os.path.basename(path or ""), version

    def fingerprint(self) -> list[Any]:
        size, samples = self._file.size, []
        last = max(size - _SAMPLE_BYTES, 0)
        with self._open_raw() as raw:
            for offset in sorted({last * i // (_SAMPLES - 1) for i in range(_SAMPLES)}):
                raw.seek(offset)
                samples.append(raw.read(_SAMPLE_BYTES))
        return [size, digest_of(b"".join(samples))]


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


def first_bytes(file: IO[bytes], count: int) -> bytes:
    data = b""
    while len(data) < count and (more := file.read(count - len(data))):
        data += more
    return data


def digest_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16, usedforsecurity=False).hexdigest()


def name_of(file: IO[Any]) -> str:
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else f"<{type(file).__name__}>"
