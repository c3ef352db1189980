"""Recognising compressed bytes, and reading through the compression."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from feedline.schema import DataError
from feedline.schema.errors import listing

COMPRESSION_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".zip", ".zz", ".zlib")
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "zlib": rb"\x78[\x01\x9c\xda]",
}
_ANY_SIGNATURE = re.compile(b"|".join(_SIGNATURES.values()))
_XOPEN_FORMATS = {"gzip": "gz", "zstd": "zst"}
_READ_BYTES = 1 << 16


def detect_compression(given: str | None, head: bytes) -> str:
    """Return the compression that is given, or else the one that `head` shows.

    The first bytes decide, since names lie: browsers unpack a .gz and keep its name.
    """
    if given not in (None, "infer"):
        kind = {"gz": "gzip", "zst": "zstd", "": "none"}.get(str(given).lower(), str(given).lower())
        if kind != "none" and kind not in _SIGNATURES:
            raise ValueError(
                f"compression must be {listing([*_SIGNATURES, 'none'])}, got {given!r}"
            )
        return kind
    # zlib's header for levels 2 to 5 is the text "x^", which only the rest can tell apart.
    if head.startswith(b"x^") and not head.decode("latin-1").replace("\n", "").isprintable():
        return "zlib"
    if not _ANY_SIGNATURE.match(head):
        return "none"
    return next(kind for kind, start in _SIGNATURES.items() if re.match(start, head))


@contextmanager
def decompressed(raw: IO[bytes], compression: str, name: str) -> Iterator[IO[bytes]]:
    """Give the contents of `raw` as a file. `name` is what messages call it."""
    with ExitStack() as stack:
        if compression == "none":
            yield raw
        elif compression in ("bz2", "xz", "zlib"):
            yield io.BufferedReader(_Streams(raw, compression))
        elif compression == "zip":
            yield _only_member(raw, name, stack)
        else:
            from xopen import xopen

            yield stack.enter_context(
                xopen(raw, "rb", threads=0, format=_XOPEN_FORMATS[compression])
            )


def _only_member(raw: IO[bytes], name: str, stack: ExitStack) -> IO[bytes]:
    import shutil
    import tempfile
    import zipfile

    if not raw.seekable():  # A zip's directory is at its end.
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(raw, copy)
        raw = copy
    archive = stack.enter_context(zipfile.ZipFile(raw))
    names = archive.namelist()
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise DataError(f"{name} is a workbook, not text. Save the sheet as CSV.")
    files = [
        n for n in names if not n.endswith("/") and not re.search(r"(^|/)(\.[^./]|__MACOSX/)", n)
    ]
    tables = (
        files if len(files) == 1 else [n for n in files if n.lower().endswith((".csv", ".tsv"))]
    )
    if len(tables) != 1:
        raise DataError(
            f"{name} must hold exactly one table, but it holds {listing(files)}. Unpack it, or "
            "name one as in 'zip://table.csv::archive.zip'."
        )
    return stack.enter_context(archive.open(tables[0]))


class _Streams(io.RawIOBase):
    """The contents of compressed streams that follow one another, as parallel packers write them.

    The standard library has no file for zlib, and those for bz2 and xz take a later stream that is
    padded or damaged for the end of the data.
    """

    def __init__(self, raw: IO[bytes], compression: str):
        self._raw, self._compression = raw, compression
        self._stream = self._new_stream()

    def _new_stream(self) -> Any:
        if self._compression == "bz2":
            import bz2

            return bz2.BZ2Decompressor()
        if self._compression == "xz":
            import lzma

            return lzma.LZMADecompressor()
        return zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data: bytes | None
        while True:
            if self._stream.eof:
                if not (data := self._start_of_next()):
                    return 0
                self._stream = self._new_stream()
            elif self._compression == "zlib":
                data = self._stream.unconsumed_tail or self._raw.read(_READ_BYTES)
            else:
                data = self._raw.read(_READ_BYTES) if self._stream.needs_input else None
            if contents := self._stream.decompress(data or b"", len(buffer)):
                buffer[: len(contents)] = contents
                return len(contents)
            if data == b"" and not self._stream.eof:
                raise EOFError(f"the {self._compression} stream ends before its end marker")

    def _start_of_next(self) -> bytes:
        """Return the bytes after a stream, without the zeros that xz allows there, in fours."""
        data: bytes = self._stream.unused_data or self._raw.read(_READ_BYTES)
        zeros = 0
        while self._compression == "xz" and data.startswith(b"\0"):
            rest = data.lstrip(b"\0")
            zeros += len(data) - len(rest)
            data = rest or self._raw.read(_READ_BYTES)
        if zeros % 4:
            raise EOFError(f"{zeros} zero bytes follow an xz stream, which is no valid padding")
        return data
