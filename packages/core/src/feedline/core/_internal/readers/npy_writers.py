"""Writing a dataset as NPY or NPZ, a block at a time."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.core._internal.dataset import Dataset
from feedline.core._internal.writing.drafts import EarlyFlush
from feedline.core._internal.writing.rows import stored_blocks
from feedline.schema import DataError, Feature, Json, Schema, Sparse
from feedline.schema.casting import cast
from feedline.schema.npy import header_bytes

_MOST_HELD_BYTES = 128 << 20


def write_npy(
    dataset: Dataset, path: str | os.PathLike[str], *, dtype: DTypeLike | None = None
) -> None:
    """One array: the only column as it is, or all the columns side by side in a matrix."""
    schema = dataset.schema
    _require_arrays(schema)
    if len(schema) > 1:
        for name, feature in schema.items():
            if feature.dtype.kind not in "biufc":
                raise DataError(
                    f"an NPY file is one array of numbers, but column {name!r} is {feature!r}. "
                    "Choose the numeric columns, or write NPZ, which has an array for each."
                )
        dataset = dataset.stack(next(iter(schema)), schema, dtype)
    ((name, feature),) = dataset.schema.items()
    pieces = (np.asarray(block[name]) for block in stored_blocks(dataset))
    if feature.dtype.kind in "TO":
        with closing(_Scratch()) as scratch, open(path, "wb") as file:
            spool = _Spool(scratch, name, feature)
            for piece in pieces:
                spool.add(piece)
            file.writelines(spool.parts())
        return
    target, rows = feature.dtype if dtype is None else np.dtype(dtype), 0
    with open(path, "wb") as file:
        file.write(header_bytes(target, (0, *feature.shape)))
        for piece in pieces:
            file.write(_bytes_of(cast(piece, target)))
            rows += len(piece)
        file.seek(0)
        file.write(header_bytes(target, (rows, *feature.shape)))


def write_npz(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """An array for each column, with text at the width of its longest value."""
    schema = dataset.schema
    _require_arrays(schema)
    for name in schema:
        if "\0" in name:
            raise DataError(f"column {name!r}: a zero byte would end its name in NPZ; rename it")
    with closing(_Scratch()) as scratch, open(path, "wb") as file:
        spools = {name: _Spool(scratch, name, feature) for name, feature in schema.items()}
        for block in stored_blocks(dataset):
            for name, spool in spools.items():
                spool.add(np.asarray(block[name]))
        flush_early = EarlyFlush(file.fileno())
        members = [
            _write_member(file, f"{name}.npy", spool.parts(), flush_early)
            for name, spool in spools.items()
        ]
        with ZipFile(file, "w") as archive:  # It ends the file with the list of its members.
            archive.filelist += members


vars(write_npy).update(writes_one_file=True)
vars(write_npz).update(writes_one_file=True)


def _write_member(
    file: IO[bytes], name: str, parts: Iterable[bytes | memoryview], flush_early: EarlyFlush
) -> ZipInfo:
    """`ZipFile` would do this too, but its checksum takes as long as the writing itself."""
    try:
        from isal.isal_zlib import crc32
    except ImportError:
        from zlib import crc32

    member = ZipInfo(name)
    member.header_offset, member.CRC, member.external_attr = file.tell(), 0, 0o600 << 16
    file.write(member.FileHeader(zip64=True))
    for part in parts:
        member.CRC = crc32(part, member.CRC)
        member.file_size += file.write(part)
        flush_early()
    member.compress_size = member.file_size
    file.seek(member.header_offset)
    file.write(member.FileHeader(zip64=True))
    file.seek(0, os.SEEK_END)
    return member


def _require_arrays(schema: Schema) -> None:
    for name, feature in schema.items():
        is_nested = isinstance(feature, Sparse | Json) or isinstance(feature.spec(), dict)
        if is_nested or None in feature.shape:
            raise DataError(
                f"column {name!r} is {feature!r}, which is not one rectangular array. Leave it "
                "out, or write Parquet or a cache."
            )


class _Scratch:
    """Arrays that wait in memory or, once they take too much of that, in a temporary file."""

    def __init__(self) -> None:
        self._size = 0
        self._file: IO[bytes] | None = None

    def keep(self, values: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        """Return a function that gives the values back, flat."""
        self._size += values.nbytes
        if self._size <= _MOST_HELD_BYTES:
            return values.ravel
        file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        start, size, dtype = file.tell(), values.nbytes, values.dtype
        file.write(_bytes_of(values))

        def read() -> NDArray[Any]:
            file.seek(start)
            return np.frombuffer(file.read(size), dtype)

        return read

    def close(self) -> None:
        if self._file:
            self._file.close()


class _Spool:
    """A column in pieces, until its length and the width of its text are known."""

    def __init__(self, scratch: _Scratch, name: str, feature: Feature):
        self._scratch, self._name, self._shape = scratch, name, feature.shape
        self._dtype = np.dtype({"T": "U1", "O": "S1"}.get(feature.dtype.kind, feature.dtype))
        self._pieces: list[Callable[[], NDArray[Any]]] = []
        self._rows = 0

    def add(self, values: NDArray[Any]) -> None:
        if self._dtype.kind in "US":
            items = values.reshape(-1).tolist()
            fixed = np.array(items, self._dtype.kind)
            if fixed.tolist() != items:
                raise DataError(
                    f"column {self._name!r} has a value that ends in a zero byte, which NumPy's "
                    "fixed-width strings drop. Write Parquet or a cache."
                )
            values, self._dtype = fixed.reshape(values.shape), np.result_type(self._dtype, fixed)
        self._pieces.append(self._scratch.keep(values))
        self._rows += len(values)

    def parts(self) -> Iterator[bytes | memoryview]:
        """Yield the bytes of its NPY file."""
        yield header_bytes(self._dtype, (self._rows, *self._shape))
        step = max((1 << 24) // self._dtype.itemsize, 1)  # Text may become far wider.
        for read in self._pieces:
            piece = read()
            for start in range(0, len(piece), step):
                yield _bytes_of(piece[start : start + step].astype(self._dtype, copy=False))


def _bytes_of(values: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
