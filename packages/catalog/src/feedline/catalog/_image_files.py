"""Image files as stored rows, on a disk or behind a URL."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.catalog._image_folders import ImageListing
from feedline.catalog.tables import StoredRows
from feedline.core.extend import digest_of_rows, sampled_rows
from feedline.core.files import MappedFile, read_files
from feedline.schema import Block, Schema
from feedline.schema.casting import TEXT
from feedline.schema.columns import Indices, gather


class ImageFiles(StoredRows):
    """Local files. `labels` are the ids of their folders, or -1. `columns` holds the rest."""

    def __init__(
        self, found: ImageListing, names: list[str], labels: Indices, columns: Block, schema: Schema
    ):
        self._root, self._names = f"{found.root.rstrip('/')}/", names
        self._labels, self._columns = labels, {"label": labels, **columns}
        self._metadata_files = list(found.metadata_files.values())
        self.schema = schema
        self._sizes = [self._size(index) for index in sampled_rows(len(names)).tolist()]
        self.row_bytes = sum(self._sizes) // len(self._sizes)

    def __len__(self) -> int:
        return len(self._names)

    def _size(self, index: int) -> int:
        return os.stat(self.place(index)).st_size

    def _read(self, index: int) -> bytes:
        with open(self.place(index), "rb", buffering=0) as file:
            return file.read()

    def _read_all(self, indices: list[int]) -> list[bytes]:
        contents = read_files(map(self.place, indices))
        return [data or self._read(index) for data, index in zip(contents, indices, strict=True)]

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block = {n: gather(self._columns[n], indices) for n in columns if n in self._columns}
        numbers = indices.tolist()
        if "image" in columns:
            block["image"] = np.fromiter(self._read_all(numbers), object, len(numbers))
        if "file_name" in columns:
            block["file_name"] = np.array([_as_text(self._names[i]) for i in numbers], TEXT)
        return block

    def place(self, row: int) -> str:
        return self._root + self._names[row]

    def fingerprint(self) -> Any:
        return [len(self), digest_of_rows(["\0".join(self._names), self._labels, self._sizes])]

    def identity(self) -> object:
        stamps = np.empty((len(self), 2), np.int64)
        # A cache is no more readable than the files named here. One of each kind stands for all.
        by_access: dict[tuple[str, int, int], int] = {}
        for index, name in enumerate(self._names):
            status = os.stat(self.place(index))
            stamps[index] = status.st_size, status.st_mtime_ns
            by_access.setdefault((os.path.dirname(name), status.st_mode, status.st_gid), index)
        files = [MappedFile(self.place(index)).identity() for index in by_access.values()]
        metadata = [file.identity() for file in self._metadata_files]
        return self._root, self.fingerprint(), stamps, [*files, *metadata]


class RemoteImageFiles(ImageFiles):
    def __init__(
        self, found: ImageListing, names: list[str], labels: Indices, columns: Block, schema: Schema
    ):
        self._inputs = found.inputs(names)
        super().__init__(found, names, labels, columns, schema)

    def _size(self, index: int) -> int:
        return len(self._read(index))

    def _read(self, index: int) -> bytes:
        return b"".join(self._inputs[index].pieces(1 << 24))

    def _read_all(self, indices: list[int]) -> list[bytes]:
        return list(map(self._read, indices))

    def place(self, row: int) -> str:
        return self._inputs[row].name

    def identity(self) -> object:
        return self.fingerprint(), [file.identity() for file in self._inputs + self._metadata_files]


def _as_text(name: str) -> str:
    """A name that is not UTF-8 is shown with its bytes escaped."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
