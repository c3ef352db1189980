"""Reading parts of a file on a web server, with one request for each."""

import re
from contextlib import closing

from feedline.core.files._failures import TransientError
from feedline.core.files._http_reader import Address
from feedline.core.files._http_reply import Reply
from feedline.core.files._http_version import BLOCK_BYTES
from feedline.core.files._local import changed
from feedline.core.files._retrying import RetryingReader, retrying

_SIGNATURE = re.compile(r"(?i)[?&][^=&]*(sig|expir)[^=&]*=")


def may_expire(url: str) -> bool:
    """Whether an address is signed, so that it may stop working before the training ends."""
    return bool(_SIGNATURE.search(url))


def answers_ranges(address: Address) -> bool:
    """Whether the server sends parts, and says with each which version of the file it is of."""
    version = address.version
    assert version is not None
    size = version.stated_size or 0
    if size <= BLOCK_BYTES or version.encoding or not (version.has_ranges and version.validator):
        return False

    def try_last_byte() -> bool:
        with closing(address.part(size - 1, size)) as reply:
            return bool(reply.start) and version.validator_of(reply) == version.validator

    return retrying(address.name, try_last_byte)


class RangeReader(RetryingReader):
    """Fetches only the bytes that are read. It is for an address that `answers_ranges`."""

    def __init__(self, address: Address):
        assert address.version is not None
        super().__init__(address.name, address.version.stated_size)
        self._address, self._version = address, address.version

    def _read_once(self, count: int) -> bytes:
        start, stop = self._position, min(self._position + count, self._size or 0)
        if start >= stop:
            return b""
        with closing(self._address.part(start, stop)) as reply:
            if self._version.validator_of(reply) != self._version.validator:
                raise changed(self._name)
            return _body(reply, start, stop)


def _body(reply: Reply, start: int, stop: int) -> bytes:
    """Return as many of these bytes as arrive. A cache on the way may send the whole file."""
    data, position = bytearray(), reply.start
    try:
        while position < stop and (more := reply.read(min(stop - position, 4 * BLOCK_BYTES))):
            data += more[max(start - position, 0) :]
            position += len(more)
    except TransientError:
        if not data:
            raise
    return bytes(data)
