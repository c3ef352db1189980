"""Making sure that all the replies for one URL hold the same file."""

import zlib
from array import array
from collections.abc import Callable

from feedline.core.files import _failures
from feedline.core.files._http_reply import Reply
from feedline.core.files._local import changed

BLOCK_BYTES = 1 << 18


class Version:
    """What the replies so far have shown of a file. A reply that differs raises.

    Headers alone do not settle it: many servers send no validator (an ETag or Last-Modified), or
    a new one with each reply. So every block is also compared with its checksum from before.

    Args:
        name: What messages call the file.
        first: The first reply.
    """

    def __init__(self, name: str, first: Reply):
        self._name, self.stated_size, self.encoding = name, first.size, first.encoding
        self.content_type, self.has_ranges = first.content_type, first.has_ranges
        self.size = first.size
        """The size, which may be known only once a reply has been read to its end."""
        self._has_etag = bool(first.etag)
        self.validator = self.validator_of(first)
        self._checksums = array("I")
        self._longest_unmarked = -1

    def validator_of(self, reply: Reply) -> str | None:
        return reply.etag if self._has_etag else reply.modified

    def check_headers(self, reply: Reply) -> None:
        """Raise if the size or the encoding is another."""
        other_size = None not in (reply.size, self.size) and reply.size != self.size
        if reply.is_past_end or other_size or reply.encoding != self.encoding:
            raise changed(self._name)
        if self.size is None:
            self.size = reply.size

    def doubts(self, reply: Reply) -> bool:
        """Return whether the reply has another validator, which `settle` has to explain."""
        return self.validator is not None and self.validator_of(reply) not in (None, self.validator)

    def settle(self, doubted: Reply, ask_again: Callable[[], Reply]) -> None:
        """Raise if the new validator lasts. One that changes with each reply means nothing."""
        if not self._has_etag:
            _failures.pause(1.1)  # Last-Modified counts whole seconds.
        again = ask_again()
        again.close()
        if self.validator_of(again) == self.validator_of(doubted):
            raise changed(self._name)
        self.validator = None

    def check_block(self, index: int, data: bytes) -> None:
        """Raise if the block was another when it was last read."""
        if index == 0 and data.startswith(b"\x1f\x8b"):
            data = data[8:]  # A gzip made on request begins with the time.
        checksum = zlib.crc32(data)
        if index == len(self._checksums):
            # Unlike `append`, this is harmless when two threads read the same block.
            self._checksums[index : index + 1] = array("I", [checksum])
        elif index < len(self._checksums) and self._checksums[index] != checksum:
            raise changed(self._name)

    def is_end(self, position: int, is_marked: bool) -> bool:
        """Return whether a body that stops at `position` is the whole file.

        A server that sends neither a length nor chunks just hangs up, as a broken connection
        does. Such an end is believed once two replies have reached it and none has gone beyond.
        """
        if self.size is None and (is_marked or position == self._longest_unmarked):
            self.size = position
        self._longest_unmarked = max(self._longest_unmarked, position)
        if self.size is not None and position > self.size:
            raise changed(self._name)
        return position == self.size
