"""Joining whole Parquet files into one, without decoding their values.

pyarrow encodes a file on one thread. So each row group becomes a file of its own, several at once.
A file is `PAR1`, the row groups, a footer, the footer's size and `PAR1` again. Only the footer
knows where a row group lies.
"""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
from pyarrow.parquet import read_metadata

_MAGIC = b"PAR1"
Place = tuple[int, ...]
"""A value in the footer, by the numbers that Parquet gives to the fields which lead to it."""
_POSITIONS = {(4, 5), (4, 1, 3, 9), (4, 1, 3, 11)}
"""Where a row group begins, and where a column's data and its dictionary do."""
_ORDINAL, _LAST_ORDINAL = (4, 7), 2**15 - 1

# The types of Thrift's compact protocol, in which the footer is written.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST = range(1, 10)
_STRUCT = 12


def join_parquet(parts: Iterable[Any], file: IO[bytes]) -> None:
    """Write the rows of at least one file's buffer. They have one schema, and no page index."""
    file.write(_MAGIC)
    joined = None
    for part in parts:
        footer_start = part.size - 8 - int.from_bytes(part[-8:-4], "little")
        if joined is None:
            joined = read_metadata(pa.BufferReader(part))
        else:
            footer = part[footer_start:-8].to_pybytes()
            footer = _moved(footer, file.tell() - len(_MAGIC), joined.num_row_groups)
            alone = _MAGIC + footer + len(footer).to_bytes(4, "little") + _MAGIC
            joined.append_row_groups(read_metadata(pa.BufferReader(alone)))
        file.write(part[len(_MAGIC) : footer_start])
    assert joined is not None
    joined.write_metadata_file(sink := pa.BufferOutputStream())
    file.write(sink.getvalue()[len(_MAGIC) :])


def _moved(footer: bytes, distance: int, earlier_groups: int) -> bytes:
    """Return the footer of row groups that lie `distance` bytes further on."""
    moved, copied, reader = bytearray(), 0, _ThriftReader(footer)
    for place, start, value in reader.integers(_STRUCT, ()):
        if place in _POSITIONS:
            value += distance
        elif place == _ORDINAL:
            value = min(value + earlier_groups, _LAST_ORDINAL)
        else:
            continue
        moved += footer[copied:start] + _varint(2 * value)
        copied = reader.position
    return bytes(moved + footer[copied:])


def _varint(number: int) -> bytes:
    """Return seven bits in each byte, the lowest first. The high bit says that more follow."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


class _ThriftReader:
    def __init__(self, data: bytes):
        self._data, self.position = data, 0

    def integers(self, kind: int, place: Place) -> Iterator[tuple[Place, int, int]]:
        """Pass one value, and yield the place, start and value of each integer in it."""
        if kind in (_I16, _I32, _I64):
            yield place, self.position, self._varint() >> 1  # The lowest bit is the sign.
        elif kind == _STRUCT:
            field = 0
            while header := self._byte():
                field = field + (header >> 4) if header >> 4 else self._varint() >> 1
                if header & 15 not in (_TRUE, _FALSE):
                    yield from self.integers(header & 15, (*place, field))
        elif kind == _LIST:
            header = self._byte()
            for _ in range(header >> 4 if header >> 4 < 15 else self._varint()):
                yield from self.integers(header & 15, place)
        elif kind == _BINARY:
            size = self._varint()
            self.position += size
        else:
            self.position += {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]

    def _byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def _varint(self) -> int:
        byte = self._byte()
        return byte if byte < 128 else byte & 127 | self._varint() << 7
