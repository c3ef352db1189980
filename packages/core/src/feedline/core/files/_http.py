"""A file on a web server, for a reader or as a download."""

import hashlib
import io
import re
from collections.abc import Callable, Mapping
from itertools import chain
from typing import IO, Any

from feedline.core._transient import HasTransients
from feedline.core.files._compression import detect_compression
from feedline.core.files._failures import fail
from feedline.core.files._http_ranges import RangeReader, answers_ranges, may_expire
from feedline.core.files._http_reader import Address, HttpReader
from feedline.core.files._http_version import BLOCK_BYTES, Version
from feedline.core.files._local import UnnamedFile

_PAGE_START = re.compile(
    rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+"
    rb"<(?:(!doctype\s+html|html[\s>])|(?:head|body|meta|title|script|style|div|pre|table|h1|p|a)[\s>])"
)


class HttpFile(HasTransients):
    """One version of the file at an HTTP address: that of the first reply.

    Args:
        url: The address, with any credentials and signature.
        options: Those of fsspec's `HTTPFileSystem`.
    """

    _transients = ("_copy",)

    def __init__(self, url: str, options: Mapping[str, Any]):
        self._address = Address(url, options)
        self.name = self._address.name
        query = [self.name, url.partition("?")[2], options.get("params")]
        self.key = _hash(repr(query).encode())
        """A hash that tells this address from one with another query, and may be stored."""
        self.head, self._start_hash = b"", ""
        """The first bytes, and a hash of the first block. `probe` sets them."""
        self._has_ranges: bool | None = False if may_expire(url) else None
        self._begin()

    def _begin(self) -> None:
        self._copy: UnnamedFile | None = None

    def probe(self, seekable: bool = False) -> None:
        """Make sure that the file is there and is no web page, and learn its version.

        A zip, or any file if `seekable`, is copied to disk if the server sends no ranges.
        """
        with self.open() as file:
            block = file.read(BLOCK_BYTES)
            _refuse_page(self.name, block, self.version.content_type)
            self._start_hash = _hash(block)
            self.head = block[:16]
            if (seekable or detect_compression(None, block) == "zip") and not file.seekable():
                rest = iter(lambda: file.read(BLOCK_BYTES), b"")
                self._copy = UnnamedFile.of_bytes(chain([block], rest), self.name)

    @property
    def version(self) -> Version:
        if self._address.version is None:
            self.probe()
        assert self._address.version is not None
        return self._address.version

    def stated_size(self) -> int | None:
        """Return the size that the headers give, unless it is that of an encoded form."""
        return None if self.version.encoding else self.version.stated_size

    def encoding(self) -> str:
        """Return the compression that the server has applied, though it was asked for none."""
        # Object stores repeat any label that a file was uploaded with, such as "utf-8".
        if self.version.encoding == "br":
            fail(self.name, "the server compresses it with Brotli, which feedline does not read")
        found = detect_compression(None, self.head)
        return found if self.version.encoding and found in ("gzip", "zlib", "zstd") else "none"

    def identity(self) -> str | None:
        """Return what changes with the contents, or `None` if the server does not tell."""
        if (validator := self.version.validator) is None:
            return None
        # Two versions that were written within a second have the same Last-Modified.
        return _hash(repr([self.key, validator, self._start_hash]).encode())

    def has_ranges(self) -> bool:
        """Return whether parts of it can be fetched at any time. Finding out takes a request."""
        if self._has_ranges is None:
            self._has_ranges = answers_ranges(self._address)
        return self._has_ranges

    def open(self, read_ahead: bool = True) -> IO[bytes]:
        """Open the bytes as the server sends them, without undoing a Content-Encoding.

        Without `read_ahead`, each read fetches only its own bytes, once `has_ranges` has said so.
        """
        if self._has_ranges and not read_ahead:
            return io.BufferedReader(RangeReader(self._address), 1)
        return self._copy.open() if self._copy else io.BufferedReader(HttpReader(self._address))


def download(
    url: str,
    target: IO[bytes],
    *,
    has_checksum: bool = False,
    progress: Callable[[int, int | None], object] | None = None,
) -> None:
    """Copy the file at an HTTP address, with the retries and checks of the readers.

    The bytes are those that the server sends, so a .gz that it labels with a Content-Encoding
    stays compressed. Proxies and `~/.netrc` are taken from the environment.

    Args:
        url: The address, which is sent as it is written.
        target: An open binary file to write to.
        has_checksum: Whether the caller will check the copy against a checksum. Then no byte is
            fetched twice just to compare it.
        progress: Called with the number of bytes so far, and the total if it is known.

    Raises:
        OSError: The file cannot be fetched, or has changed on the way. If the server is the
            cause, the error is also a `DataError`, and its `reason` says what happened.
    """
    address = Address(url, {"client_kwargs": {"trust_env": True}}, has_checksum)
    with HttpReader(address) as reader:
        while block := reader.read(BLOCK_BYTES):
            target.write(block)
            if progress and address.version:
                progress(reader.tell(), address.version.size)


def _refuse_page(name: str, start: bytes, content_type: str) -> None:
    """Scripts often label a table as HTML, and a cell may hold a tag, so neither alone decides."""
    found = _PAGE_START.match(start)
    if found and (found[1] or "html" in content_type or not content_type):
        fail(
            name,
            "it is a web page, such as a login form, a preview or a folder's index. Give the "
            "address of the raw file; HTTP has no folders, so list the URLs of several.",
        )


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16, usedforsecurity=False).hexdigest()
