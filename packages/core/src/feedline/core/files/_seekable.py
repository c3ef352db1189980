"""Inputs of formats that cannot be read from front to back, such as Parquet and NPZ."""

from contextlib import AbstractContextManager
from typing import IO

from feedline.core.files._inputs import CopiedInput, Input, LocalInput


def on_disk(source: Input) -> LocalInput:
    """Return the input if it is a plain local file, or else its contents in a temporary one."""
    if isinstance(source, LocalInput) and source.mapped():
        return source
    return CopiedInput(source.pieces(1 << 20), source.name, "none")


class Seekable:
    """Random access to an input. It is read in ranges where it can be, or else put on disk.

    Args:
        source: The input. If it is compressed, the access is to its uncompressed bytes.
    """

    def __init__(self, source: Input):
        in_ranges = source.compression == "none" and source._has_ranges()
        self.input = source
        self._stored = source if in_ranges else on_disk(source)
        self.mapped = self._stored.mapped()

    @property
    def path(self) -> str | None:
        """Where native code can open it, unless it is remote."""
        return self.mapped.path if self.mapped else None

    def open(self, read_ahead: bool = True) -> AbstractContextManager[IO[bytes]]:
        """Open it as a binary file that can seek. Leaving raises if a remote file has changed.

        Args:
            read_ahead: Whether a remote read may fetch the megabytes that follow it. Without
                that, each read is one request for exactly its bytes.
        """
        return self._stored._open_raw(read_ahead)

    def check(self) -> None:
        """Raise if the file has changed. For a remote one, that takes a request."""
        if self.mapped:
            self.mapped.check()
        else:
            self._stored._check_version()
