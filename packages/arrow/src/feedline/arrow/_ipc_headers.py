"""The headers of Arrow IPC batches, which pyarrow reads only together with their data.

They are FlatBuffers: a table begins with the distance back to its list of fields, in which each
field has its offset within the table, or 0 if it is absent.
"""

import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

_CONTINUATION = b"\xff" * 4
_RECORD_BATCH = 3
_FEW_PARTS, _CLOSE_BYTES, _AHEAD_BYTES = 64, 64 << 10, 1 << 20
# The numbers of some fields of the tables Footer, Message and RecordBatch.
_FOOTER_BATCHES = 3
_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3
_LENGTH, _NODES, _COMPRESSION = 0, 1, 3


class Header(NamedTuple):
    """What a record batch says about itself."""

    rows: int
    nodes: list[tuple[int, int]]
    """The length and the number of nulls of each array in it, depth first."""
    stored_bytes: int
    is_compressed: bool
    start: int
    stop: int
    """Where in the file the header begins, and the data ends."""


class _Table(NamedTuple):
    data: bytes
    start: int

    @classmethod
    def at(cls, data: bytes, pointer: int) -> "_Table":
        return cls(data, pointer + _unpack("<I", data, pointer))

    def place(self, field: int) -> int:
        """Return where a field is, or 0."""
        fields = self.start - _unpack("<i", self.data, self.start)
        entry = 4 + 2 * field
        is_listed = entry < _unpack("<H", self.data, fields)
        offset = _unpack("<H", self.data, fields + entry) if is_listed else 0
        return offset and self.start + offset

    def number(self, field: int, form: str) -> int:
        place = self.place(field)
        return place and _unpack(form, self.data, place)

    def structs(self, field: int, form: str) -> list[Any]:
        if not (place := self.place(field)):
            return []
        start = place + _unpack("<I", self.data, place) + 4
        size = _unpack("<I", self.data, start - 4) * struct.calcsize(form)
        return list(struct.iter_unpack(form, _exactly(self.data[start : start + size], size)))


def _unpack(form: str, data: bytes, place: int) -> int:
    if not 0 <= place <= len(data) - struct.calcsize(form):
        raise OSError("a header points outside itself")
    return int(struct.unpack_from(form, data, place)[0])


def _exactly(data: bytes, size: int) -> bytes:
    if len(data) != size:
        raise OSError("a header is incomplete")
    return data


def is_file_format(raw: Any) -> bool:
    """Whether this is Arrow's file format, which has a footer, and not its stream format."""
    raw.seek(0)
    return bool(raw.read(6) == b"ARROW1")


def read_headers(raw: Any) -> list[Header]:
    """Return the headers of all record batches of a file or a stream, without reading their data.

    Raises:
        OSError: It is cut off or damaged.
    """
    messages = _messages_of_file if is_file_format(raw) else _messages_of_stream
    return [
        _header(message, start, stop)
        for message, start, stop in messages(_Parts(raw))
        if message.number(_HEADER_TYPE, "<B") == _RECORD_BATCH
    ]


class _Parts:
    """Reads ahead once there are many parts close together, since each read may be a request."""

    def __init__(self, raw: Any):
        self._raw, self.size = raw, int(raw.seek(0, os.SEEK_END))
        self._start, self._data, self._count = 0, b"", 0

    def read(self, start: int, count: int) -> bytes:
        if not 0 <= start <= start + count <= self.size:
            raise OSError(f"a part ends at byte {start + count:,} of {self.size:,}")
        self._count += 1
        if not self._start <= start <= self._start + len(self._data) - count:
            is_dense = self._count > _FEW_PARTS and start < self._count * _CLOSE_BYTES
            self._raw.seek(start)
            self._start, self._data = start, self._raw.read(count + is_dense * _AHEAD_BYTES)
        return _exactly(self._data[start - self._start : start - self._start + count], count)


def _messages_of_file(parts: _Parts) -> Iterator[tuple[_Table, int, int]]:
    length = _unpack("<i", parts.read(parts.size - 10, 4), 0)
    footer = _Table.at(parts.read(parts.size - 10 - length, length), 0)
    for start, count, body in footer.structs(_FOOTER_BATCHES, "<qi4xq"):
        data = parts.read(start, count)
        message = _Table.at(data[8:] if data.startswith(_CONTINUATION) else data[4:], 0)
        yield message, start, start + count + body


def _messages_of_stream(parts: _Parts) -> Iterator[tuple[_Table, int, int]]:
    size = parts.size
    start = length = 0
    while start < size:
        # Most headers are as long as the one before, which spares a remote file a request.
        data = parts.read(start, min(8 + length, size - start))
        skipped = 4 if data.startswith(_CONTINUATION) else 0  # Before 0.15 there was none.
        if not (length := _unpack("<i", data, skipped)):
            return
        if not 0 < length <= len(data := data[skipped + 4 :]):
            data = parts.read(start + skipped + 4, length)
        message = _Table.at(data[:length], 0)
        body = message.number(_BODY_LENGTH, "<q")
        stop = start + skipped + 4 + length + body
        if body < 0 or stop > size:
            raise OSError(f"a batch ends at byte {stop:,} of {size:,}")
        yield message, start, stop
        start = stop


def _header(message: _Table, start: int, stop: int) -> Header:
    batch = _Table.at(message.data, message.place(_HEADER))
    rows, nodes = batch.number(_LENGTH, "<q"), batch.structs(_NODES, "<qq")
    if rows < 0:
        raise OSError(f"a batch has {rows} rows")
    body, is_compressed = message.number(_BODY_LENGTH, "<q"), bool(batch.place(_COMPRESSION))
    return Header(rows, nodes, body, is_compressed, start, stop)
