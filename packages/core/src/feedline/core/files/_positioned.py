"""A reader with a position of its own, which `seek` moves without reading anything."""

import errno
import io
import os


class PositionedReader(io.RawIOBase):
    _position = 0

    def _end(self) -> int:
        """Return the size of the file, for a `seek` from its end."""
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._end())[whence]
        if position < 0:
            raise OSError(errno.EINVAL, f"cannot seek to byte {position}")
        self._position = position
        return position
