"""Flat arrays that grow in memory, and on disk once they are too large."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema.casting import cast, common_dtype

HEADER_BYTES = 512


class Spool:
    """One array, appended to in pieces. Its file is an `.npy` whose header is written last."""

    def __init__(self, name: str):
        self.name = name
        self.dtype: np.dtype[Any] | None = None
        self.size = 0
        self.growth = 2.0
        """How many times its present size to make room for. Unused pages cost nothing."""
        self._buffer, self._held = np.empty(0), 0
        self._path: Path | None = None

    @property
    def pending_bytes(self) -> int:
        return self._held * self._buffer.itemsize

    def add(self, values: NDArray[Any]) -> None:
        if self.dtype is None or (not self.size and self._path is None):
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
        self._buffer = cast(self._buffer[: self._held], dtype, rounding=False)
        if self._path:
            with self._path.open("rb") as old:
                self._path.unlink()
                old.seek(HEADER_BYTES)
                self._append(self._buffer[:0])
                while len(piece := np.fromfile(old, self.dtype, 1 << 20)):
                    self._append(cast(piece, dtype, rounding=False))
        self.dtype = dtype

    def _append(self, piece: NDArray[Any]) -> None:
        assert self._path is not None
        with self._path.open("ab") as file:
            if not file.tell():
                file.write(bytes(HEADER_BYTES))
            file.write(piece.view(np.uint8).data)

    def flush(self, folder: Path) -> None:
        self._path = folder / self.name
        self._append(self._buffer[: self._held])
        self._buffer, self._held = np.empty(0, self._buffer.dtype), 0

    def in_memory(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return self._buffer[: self._held].reshape(shape)

    def on_disk(self, folder: Path, shape: tuple[int, ...], durable: bool) -> None:
        self.flush(folder)
        descriptor = np.dtype(self.dtype).str
        header = repr({"descr": descriptor, "fortran_order": False, "shape": shape})
        size = HEADER_BYTES - 10
        with (folder / self.name).open("r+b") as file:
            file.write(b"\x93NUMPY\x01\x00" + size.to_bytes(2, "little"))
            file.write(header.ljust(size - 1).encode() + b"\n")
            file.flush()
            if durable:
                os.fsync(file.fileno())
