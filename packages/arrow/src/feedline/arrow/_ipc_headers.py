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
    size = raw.seek(0, os.SEEK_END)
    messages = _messages_of_file if is_file_format(raw) else _messages_of_stream
    batches = (m for m in messages(raw, size) if m.number(_HEADER_TYPE, "<B") == _RECORD_BATCH)
    return list(map(_header, batches))


def _read(raw: Any, start: int, count: int, size: int) -> bytes:
    if not 0 <= start <= start + count <= size:
        raise OSError(f"a part ends at byte {start + count:,} of {size:,}")
    raw.seek(start)
    return _exactly(raw.read(count), count)


def _messages_of_file(raw: Any, size: int) -> Iterator[_Table]:
    length = _unpack("<i", _read(raw, size - 10, 4, size), 0)
    footer = _Table.at(_read(raw, size - 10 - length, length, size), 0)
    for start, count, _ in footer.structs(_FOOTER_BATCHES, "<qi4xq"):
        data = _read(raw, start, count, size)
        yield _Table.at(data[8:] if data.startswith(_CONTINUATION) else data[4:], 0)


def _messages_of_stream(raw: Any, size: int) -> Iterator[_Table]:
    start = length = 0
    while start < size:
        # Most headers are as long as the one before, which spares a remote file a request.
        data = _read(raw, start, min(8 + length, size - start), size)
        skipped = 4 if data.startswith(_CONTINUATION) else 0  # Before 0.15 there was none.
        if not (length := _unpack("<i", data, skipped)):
            return
        if not 0 < length <= len(data := data[skipped + 4 :]):
            data = _read(raw, start + skipped + 4, length, size)
        message = _Table.at(data[:length], 0)
        body = message.number(_BODY_LENGTH, "<q")
        start += skipped + 4 + length + body
        if body < 0 or start > size:
            raise OSError(f"a batch ends at byte {start:,} of {size:,}")
        yield message


def _header(message: _Table) -> Header:
    batch = _Table.at(message.data, message.place(_HEADER))
    rows, nodes = batch.number(_LENGTH, "<q"), batch.structs(_NODES, "<qq")
    if rows < 0:
        raise OSError(f"a batch has {rows} rows")
    return Header(rows, nodes, message.number(_BODY_LENGTH, "<q"), bool(batch.place(_COMPRESSION)))
