"""Flat arrays that grow in memory, and on disk once they are too large."""

from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema.casting import cast, common_dtype
from feedline.schema.npy import header_bytes

HEADER_BYTES = 512
_ITEMS_AT_ONCE = 1 << 20

NewFile = Callable[[str], IO[bytes]]
"""Returns an empty file for the spool of this name, open for reading and writing."""


class Spool:
    """One array, appended to in pieces. Its file is an `.npy` whose header is written last."""

    def __init__(self, name: str, new_file: NewFile):
        self.name, self._new_file = name, new_file
        self.dtype: np.dtype[Any] | None = None
        self.size = 0
        self.growth = 2.0
        """How many times its present size to make room for. Unused pages cost nothing."""
        self._buffer, self._held = np.empty(0), 0
        self._file: IO[bytes] | None = None

    @property
    def pending_bytes(self) -> int:
        return self._held * self._buffer.itemsize

    def add(self, values: NDArray[Any]) -> None:
        if self.dtype is None or not self.size:
            self.dtype, self._buffer = values.dtype, np.empty(0, values.dtype)
        elif values.size and (wider := common_dtype([self.dtype, values.dtype])) != self.dtype:
            self._widen(wider)
        start, stop = self._held, self._held + values.size
        if stop > len(self._buffer):
            grown = np.empty(max(int(start * self.growth), stop), self.dtype)
            grown[:start] = self._buffer[:start]
            self._buffer = grown
        self._buffer[start:stop] = cast(values, self.dtype, rounding=False).reshape(-1)
        self._held, self.size = stop, self.size + values.size

    def _widen(self, dtype: np.dtype[Any]) -> None:
        """User code may give integers first and floats later."""
        old_dtype, self.dtype = self._buffer.dtype, dtype
        self._buffer = cast(self._buffer[: self._held], dtype, rounding=False)
        if self._file is not None:
            with self._file as old:
                self._file = None
                old.seek(HEADER_BYTES)
                while data := old.read(_ITEMS_AT_ONCE * old_dtype.itemsize):
                    self._append(cast(np.frombuffer(data, old_dtype), dtype, rounding=False))

    def _append(self, piece: NDArray[Any]) -> IO[bytes]:
        if self._file is None:
            self._file = self._new_file(self.name)
            self._file.write(bytes(HEADER_BYTES))
        self._file.write(piece.view(np.uint8).data)
        return self._file

    def flush(self) -> IO[bytes]:
        file = self._append(self._buffer[: self._held])
        self._buffer, self._held = np.empty(0, self._buffer.dtype), 0
        return file

    def in_memory(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return self._buffer[: self._held].reshape(shape)

    def on_disk(self, shape: tuple[int, ...]) -> IO[bytes]:
        """Finish the file, and return it."""
        file = self.flush()
        file.seek(0)
        file.write(header_bytes(np.dtype(self.dtype), shape, HEADER_BYTES))
        file.flush()
        return file
