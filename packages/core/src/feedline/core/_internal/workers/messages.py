"""Python objects over a socket. Large arrays go from their memory to their final memory."""

import pickle
import socket
import struct
from typing import Any

import numpy as np

_SMALL_BUFFER = 1 << 15
_COUNT = struct.Struct("<Q")


def send(connection: socket.socket, value: object) -> None:
    import cloudpickle

    large: list[memoryview] = []

    def keep_inline(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALL_BUFFER:
            return True
        large.append(buffer.raw())
        return False

    head = cloudpickle.dumps(value, protocol=5, buffer_callback=keep_inline)
    sizes = np.array([len(large) + 1, len(head), *(part.nbytes for part in large)], "<u8")
    for part in (sizes.tobytes() + head, *large):
        connection.sendall(part, getattr(socket, "MSG_NOSIGNAL", 0))


def receive(connection: socket.socket) -> Any:
    """Return the next object, or raise EOFError if the other side has gone."""
    (count,) = _COUNT.unpack(_read(connection, 8))
    head, *large = (
        _read(connection, size) for size in _read(connection, 8 * count).view("<u8").tolist()
    )
    return pickle.loads(head, buffers=large)


def _read(connection: socket.socket, size: int) -> Any:
    data = np.empty(size, np.uint8)
    rest = memoryview(data.data)
    while rest.nbytes:
        received = connection.recv_into(rest, 0, socket.MSG_WAITALL)
        if not received:
            raise EOFError
        rest = rest[received:]
    return data
