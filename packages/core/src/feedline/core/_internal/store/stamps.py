"""The files that a cache was made from, and whether their contents have changed."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from glob import glob

from feedline.core.files import MappedFile
from feedline.core.files._versions import WHOLE_BYTES, FileVersion

Stamps = dict[str, list[int]]
"""The versions of files, by their absolute paths."""


def file_stamps(texts: set[str], with_folders: bool, ignored: str) -> Stamps:
    """Return the stamps of the files that `texts` name, except within the folder `ignored`.

    `with_folders`, they may also be patterns, or name folders.
    """
    paths = set()
    for text in texts:
        # A lone "/" or "." is punctuation, not the folder of that name.
        if "\0" in text or not text.strip("./*"):
            continue
        if os.path.isfile(text):
            paths.add(text)
        elif with_folders and os.path.isdir(text):
            paths |= {os.path.join(at, name) for at, _, names in os.walk(text) for name in names}
        elif with_folders and "*" in text and "\n" not in text:
            paths.update(glob(text, recursive=True))
    stamps = {}
    for path in sorted(map(os.path.abspath, paths)):
        if os.path.isfile(path) and not path.startswith(ignored + os.sep):
            stamps[path] = list(FileVersion(path, os.stat(path)).key)
    return stamps


def whole_stamps(paths: Iterable[str]) -> Stamps:
    """Return a hash of all of each file that its version only samples, after its inode's stamp."""
    stamps = {}
    for path in dict.fromkeys(paths):
        with suppress(FileNotFoundError, PermissionError):  # Code may name it and not read it.
            if os.path.getsize(path) > WHOLE_BYTES:
                stamps[path] = [*_inode_stamp(path), _whole_hash(path)]
    return stamps


def are_unchanged(stamps: Stamps) -> bool:
    """Whether files have their `whole_stamps`. Only one whose inode has been touched is read."""
    try:
        return all(
            _inode_stamp(path) == inode or _whole_hash(path) == digest
            for path, (*inode, digest) in stamps.items()
        )
    except (FileNotFoundError, PermissionError):
        return False


def _inode_stamp(path: str) -> list[int]:
    status = os.stat(path)
    return [status.st_ino, status.st_ctime_ns]


def _whole_hash(path: str) -> int:
    from feedline.core._internal.store.checksums import checksums_of  # Every source imports this.

    checksums = checksums_of(MappedFile(path))
    digest = hashlib.blake2b(checksums, digest_size=8, usedforsecurity=False)
    return int.from_bytes(digest.digest()) >> 1
