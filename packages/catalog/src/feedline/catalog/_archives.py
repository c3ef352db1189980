"""Unpacking archives from strangers: only plain files, and only inside the target folder."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path, PurePosixPath
from typing import IO, Self

from feedline.core.files import find_files
from feedline.schema import DataError
from feedline.schema.errors import excerpt

_PIECE_BYTES = 1 << 20


class StrictMember(tarfile.TarInfo):
    """Raises for a missing or damaged header, which `tarfile` takes for the archive's end."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"{error} at byte {tar.offset:,}") from None


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack into `folder`. Return it for a tar or zip, and else the one file that it now has."""
    folder.mkdir(parents=True)
    (source,) = find_files(archive, ())
    with archive_errors(archive):
        if source.compression == "zip":
            _unzip(archive, folder)
        elif tarfile.is_tarfile(archive):
            _untar(archive, folder)
        elif source.compression != "none":
            _write(source.pieces(_PIECE_BYTES), folder / archive.stem, archive)
            return folder / archive.stem
        else:
            raise DataError(f"{archive} is not a tar or zip archive, and is not compressed")
    return folder


@contextmanager
def archive_errors(archive: Path) -> Iterator[None]:
    """Turn the errors of the archive and compression modules into one that names the file."""
    faults = tarfile.TarError, zipfile.BadZipFile, BadGzipFile, zlib.error, lzma.LZMAError, EOFError
    try:
        yield
    except faults as error:
        raise DataError(f"{archive} is cut off or damaged: {error}") from error


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        _require_room(sum(member.file_size for member in zipped.infolist()), folder, archive)
        for member in zipped.infolist():
            is_plain = not stat.S_ISLNK(member.external_attr >> 16)
            target = _target(member.filename, is_plain, folder, archive)
            if member.is_dir():
                target.mkdir(parents=True, exist_ok=True)
            else:
                with zipped.open(member) as file:
                    _write(_pieces(file), target, archive)


def _untar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive, tarinfo=StrictMember) as tar:
        for member in tar:
            target = _target(member.name, member.isfile() or member.isdir(), folder, archive)
            if (file := tar.extractfile(member)) is None:
                target.mkdir(parents=True, exist_ok=True)
            else:
                _require_room(member.size, folder, archive)
                _write(_pieces(file), target, archive)


def _target(name: str, is_plain: bool, folder: Path, archive: Path) -> Path:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise DataError(f"{archive} is unsafe: {excerpt(name)} would land outside its folder")
    if not is_plain:
        raise DataError(f"{archive} is unsafe: {excerpt(name)} is a link or a device")
    return folder / path


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_PIECE_BYTES), b"")


def _write(pieces: Iterable[bytes], target: Path, archive: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        for piece in pieces:
            _require_room(len(piece), target.parent, archive)
            file.write(piece)


def _require_room(size: int, folder: Path, archive: Path) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise DataError(f"{archive} needs {size:,} more bytes in {folder}, where {free:,} are free")
