"""An input behind a URL."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from feedline.core.files._compression import decompressed
from feedline.core.files._http import HttpFile
from feedline.core.files._inputs import SAMPLED_BYTES, Input, digest_of, first_bytes
from feedline.core.files._local import FileIdentity
from feedline.core.files._stored import StoredFile, Version
from feedline.core.files._urls import split_http
from feedline.core.files._versions import HEAD_BYTES


class RemoteInput(Input):
    """A file of an fsspec file system, held to the version that it has when this is made."""

    is_remote = True

    def __init__(
        self, filesystem: Any, path: str, compression: str | None, listed: Version | None = None
    ):
        self._file: HttpFile | StoredFile
        if split_http(path)[0] or "http" not in filesystem.protocol:
            self._file = StoredFile(filesystem, path, listed)
            self.allows_threads = self._file.allows_threads
            self.size, self._encoding = self._file.size, "none"
        else:
            self._file = HttpFile(path, filesystem.storage_options)
            self.size, self._encoding = self._file.stated_size(), self._file.encoding()
        super().__init__(self._file.name, compression)
        if compression == self._encoding:  # The server labels a .gz as compressed for the way.
            self._encoding = "none"
        if isinstance(self._file, HttpFile) and self._encoding == "none":
            self._head = self._file.head

    def _has_ranges(self) -> bool:
        """Not every web server answers range requests."""
        return (
            self._file.has_ranges() if isinstance(self._file, HttpFile) else self.size is not None
        )

    def _read_head(self) -> bytes:
        if isinstance(self._file, StoredFile):
            return self._file.first_bytes(HEAD_BYTES)
        return super()._read_head()

    def _check_version(self) -> None:
        """Raise if an object store has another version now. HTTP tells that with each reply."""
        if isinstance(self._file, StoredFile):
            self._file.check()

    @contextmanager
    def _open_raw(self, read_ahead: bool = True) -> Iterator[IO[bytes]]:
        with (
            self._file.open(read_ahead) as sent,
            decompressed(sent, self._encoding, self.name) as raw,
        ):
            yield raw

    def identity(self) -> object:
        return FileIdentity(None, (self.name, self.size, self._file.identity() or os.urandom(16)))

    def version(self) -> object:
        validator = self._file.identity()
        return (self.name, self.size, validator) if validator else None

    def fingerprint(self) -> list[Any]:
        with self._naming_failures(), ExitStack() as stack:
            raw = stack.enter_context(self._open_raw(read_ahead=False))
            stream = stack.enter_context(decompressed(raw, self.compression, self.name))
            return [self.size, digest_of(first_bytes(stream, SAMPLED_BYTES))]
