"""Recognising compressed bytes, and reading through the compression."""

import io
import re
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
_XOPEN_FORMATS = {"gzip": "gz", "bz2": "bz2", "xz": "xz", "zstd": "zst"}


def detect_compression(given: str | None, head: bytes) -> str:
    """The first bytes decide, since names lie: browsers unpack a .gz and keep its name."""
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
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head)), "none")


@contextmanager
def decompressed(raw: IO[bytes], compression: str, name: str) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if compression == "none":
            yield raw
        elif compression == "zlib":
            yield io.BufferedReader(_Inflater(raw))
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


class _Inflater(io.RawIOBase):
    """The standard library has no file object for zlib streams."""

    def __init__(self, raw: IO[bytes]):
        import zlib

        self._raw, self._new = raw, zlib.decompressobj
        self._stream = self._new()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            ended = self._stream.eof
            data = self._stream.unused_data if ended else self._stream.unconsumed_tail
            data = data or self._raw.read(1 << 16)
            if ended and not data:
                return 0
            if ended:
                self._stream = self._new()
            if inflated := self._stream.decompress(data, len(buffer)):
                buffer[: len(inflated)] = inflated
                return len(inflated)
            if not data and not self._stream.eof:
                raise EOFError("the zlib stream ends before its end marker")
