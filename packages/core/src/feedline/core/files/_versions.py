"""Telling a change of a file's contents from one of its owner, its links or its mount."""

import os

import numpy as np

from feedline.schema.hashing import hash_blocks

HEAD_BYTES, WHOLE_BYTES = 16, 1 << 17
_SAMPLES, _SAMPLE_BYTES = 16, 1024
_FIRST_BLOCK = np.zeros(1, np.int64)


def stamp_of(status: os.stat_result) -> tuple[int, int]:
    """Return what every write changes, unless the writer sets the time back."""
    return status.st_size, status.st_mtime_ns


class FileVersion:
    """The contents of a file at one moment: its size, its time, and a hash of some of its bytes.

    The inode's number and its change time also move with `chmod`, a hard link and another mount.
    So they are no part of the version, and only say when the bytes need another look.
    """

    def __init__(self, path: str, status: os.stat_result):
        self._path, self._status = path, status
        sample = _sample_of(path, status.st_size)
        self.key = (*stamp_of(status), _hash_of(sample))
        self.head = None if sample is None else sample[:HEAD_BYTES]

    def is_current(self) -> bool:
        before = self._status
        try:
            now = os.stat(self._path)
        except FileNotFoundError:
            return False
        if stamp_of(now) != stamp_of(before):
            return False
        if (now.st_ino, now.st_ctime_ns) == (before.st_ino, before.st_ctime_ns):
            return True
        if _hash_of(_sample_of(self._path, now.st_size)) != self.key[-1]:
            return False
        # A large file is hashed only in part. With nothing else to explain its new change time,
        # it may have been written between the samples by a program that set its time back.
        is_explained = now.st_ctime_ns == before.st_ctime_ns or _access(now) != _access(before)
        if now.st_size > WHOLE_BYTES and not is_explained:
            return False
        self._status = now
        return True


def _access(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_nlink, status.st_uid, status.st_gid, status.st_dev


def _sample_of(path: str, size: int) -> bytes | None:
    """Return all of a small file or parts of a large one, or `None` if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            if size <= WHOLE_BYTES:
                return file.read(size)
            places = ((size - _SAMPLE_BYTES) * n // (_SAMPLES - 1) for n in range(_SAMPLES))
            return b"".join(os.pread(file.fileno(), _SAMPLE_BYTES, place) for place in places)
    except OSError:  # Whoever reads it gets the error.
        return None


def _hash_of(sample: bytes | None) -> int:
    return int(hash_blocks(sample, len(sample), _FIRST_BLOCK)[0]) >> 1 if sample else 0
