"""Reading from a web server in a way that outlasts broken connections."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from feedline.core.files._failures import (
    Backoff,
    CutOffError,
    RemoteMissingError,
    TransientError,
    UnreachableError,
    fail,
)
from feedline.core.files._http_reply import Reply
from feedline.core.files._http_version import BLOCK_BYTES, Version
from feedline.core.files._local import changed
from feedline.core.files._positioned import PositionedReader
from feedline.core.files._urls import redacted

_OVERLAP_BYTES = 1024
_FIRST_CONTACT_RETRIES = 2


class Address:
    """An HTTP address, held to the version of the file that its first reply had.

    Args:
        url: The address, with any credentials and signature.
        options: Those of fsspec's `HTTPFileSystem`.
        has_checksum: Whether the caller checks all the bytes, so that none is fetched twice.
    """

    def __init__(self, url: str, options: Mapping[str, Any], has_checksum: bool = False):
        self._url, self._options, self.has_checksum = url, dict(options), has_checksum
        self.name = redacted(url)
        self.version: Version | None = None

    def request(self, offset: int) -> Reply | None:
        """Return a reply that holds this version from `offset` on, or else from its start.

        Return `None` for a part that turns out to have no validator, and so has to be asked for
        in another way.
        """
        reply = Reply(self._url, self._options, offset)
        with ExitStack() as unless_kept:
            unless_kept.callback(reply.close)
            version = self.version = self.version or Version(self.name, reply)
            version.check_headers(reply)
            if version.doubts(reply):
                version.settle(reply, lambda: Reply(self._url, self._options))
                if reply.start:
                    return None
            unless_kept.pop_all()
        return reply

    def part(self, start: int, stop: int) -> Reply:
        """Return the reply to a request for some bytes. The caller checks its validator."""
        assert self.version is not None
        reply = Reply(self._url, self._options, start, stop)
        with ExitStack() as unless_kept:
            unless_kept.callback(reply.close)
            self.version.check_headers(reply)
            unless_kept.pop_all()
        return reply


class HttpReader(PositionedReader):
    """Reads whole blocks, so that each is checked before any of it is handed out."""

    def __init__(self, address: Address):
        self._address = address
        self._reply: Reply | None = None
        self._index, self._block = -1, b""
        self._is_confirming_end = False
        self._start, self._buffer, self._before = 0, bytearray(), b""
        """The block that is arriving: where it begins, what has come, and the bytes before it."""

    def seekable(self) -> bool:
        version = self._address.version
        return version is not None and version.has_ranges and version.stated_size is not None

    def _end(self) -> int:
        assert self._address.version is not None and self._address.version.size is not None
        return self._address.version.size

    def readinto(self, buffer: Any) -> int:
        index, offset = divmod(self._position, BLOCK_BYTES)
        if index != self._index:
            self._block, self._index = self._fetch(index * BLOCK_BYTES), index
        part = memoryview(self._block)[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._reply:
            self._reply.close()
        self._reply = None

    def _go_to(self, start: int) -> None:
        self._start, self._buffer, self._before = start, bytearray(), b""

    def _fetch(self, start: int) -> bytes:
        """Return the block that begins at `start`."""
        if start != self._start:
            self._hang_up()
            self._go_to(start)
        backoff = Backoff(self._address.name, start)
        while True:
            try:
                self._fill()
            except TransientError as error:
                self._hang_up()
                version = self._address.version
                # An address that has never answered is more likely wrong than down.
                never_answered = isinstance(error, UnreachableError) and version is None
                if never_answered and backoff.failures == _FIRST_CONTACT_RETRIES:
                    fail(self._address.name, str(error), RemoteMissingError)
                # Without a size, a longer reply may be a file that keeps growing: no progress.
                has_size = version is not None and version.size is not None
                backoff.wait(error, self._start + len(self._buffer) if has_size else 0)
                continue
            block, at = bytes(self._buffer), self._start
            if block:
                assert self._address.version is not None
                self._address.version.check_block(at // BLOCK_BYTES, block)
            self._go_to(at + BLOCK_BYTES)
            self._before = block[-_OVERLAP_BYTES:]
            if at == start:  # A server without ranges sends the earlier blocks again.
                return block

    def _fill(self) -> None:
        """Complete the arriving block. Only the file's last one is short."""
        while len(self._buffer) < BLOCK_BYTES:
            version, position = self._address.version, self._start + len(self._buffer)
            if self._reply is None:
                if version and version.size and position >= version.size:
                    return
                self._connect(position)
                continue
            assert version is not None
            if data := self._reply.read(BLOCK_BYTES - len(self._buffer)):
                self._buffer += data
            elif version.is_end(position, self._reply.marks_its_end or self._address.has_checksum):
                self._hang_up()
                return
            elif version.size is None and not self._is_confirming_end:
                self._is_confirming_end = True
                self._hang_up()
            else:
                raise CutOffError(f"the reply ended after {position:,} bytes")

    def _connect(self, position: int) -> None:
        """Ask for the bytes from `position` on. The reply may begin with the first one instead."""
        version, overlap = self._address.version, b""
        if version:
            # Without a validator, only the bytes can show that this is still the same file.
            must_compare = not version.validator and not self._address.has_checksum
            if must_compare and version.stated_size is None:
                position = 0
            elif must_compare or version.size is None:  # Nor may a range begin at the very end.
                overlap = (self._before + self._buffer)[-_OVERLAP_BYTES:]
        self._reply = self._address.request(position - len(overlap))
        if self._reply is None:
            return
        if self._reply.start == 0:
            self._go_to(0)
            return
        while overlap:
            if not (data := self._reply.read(len(overlap))):
                raise CutOffError(f"the reply ended before byte {position:,}")
            if not overlap.startswith(data):
                raise changed(self._address.name)
            overlap = overlap[len(data) :]
