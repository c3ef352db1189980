"""NPY and NPZ files as tables. Arrays are mapped, not loaded, and nothing is ever unpickled."""

import errno
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.dataset import Dataset
from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.overrides import reader
from feedline.core._internal.plan.source import Table
from feedline.core._internal.readers.npy_joining import joined
from feedline.core._transient import HasTransients
from feedline.core.errors import FileChangedError
from feedline.core.files import FoundFiles, Input, MappedFile, Paths, find_files, partition_values
from feedline.core.files._local import UnnamedFile
from feedline.core.files._seekable import on_disk
from feedline.schema import Block, DataError, FeedlineError, Schema, feature_of
from feedline.schema.casting import as_array
from feedline.schema.columns import Column, Indices, gather, row_count
from feedline.schema.errors import UnknownColumnError, unknown_column
from feedline.schema.npy import read_header

_LONGEST_HEADER = 1 << 20


@reader
def read_npy(
    paths: Paths,
    *,
    name: str = "data",
    columns: Iterable[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Rows along the first axis: of the one column `name`, or of a structured array's fields.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        name: What to call the column.
        columns: The names to read, in the order wanted. All by default.
        defaults: By column, its value in the files that lack it.
        storage_options: Passed to fsspec for URLs.
    """
    inputs = find_files(paths, (".npy",), None, storage_options)
    choice, tables = _Choice(columns, inputs, defaults), []
    for source in inputs:
        place = _Place(_mapped(on_disk(source)))
        with _naming(source, "NPY"):
            tables.append(_ArrayFile(source, partial(_npy_columns, place, name, choice), [place]))
    return joined(tables, inputs, choice.wanted, defaults or {})


@reader
def read_npz(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """A column for each array. Compressed arrays are unpacked to temporary files.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The names to read, in the order wanted. All by default.
        defaults: By column, its value in the files that lack it.
        storage_options: Passed to fsspec for URLs.
    """
    inputs = find_files(paths, (".npz",), None, storage_options)
    choice, tables = _Choice(columns, inputs, defaults), []
    for source in inputs:
        if source.compression == "zip" and not source.name.lower().endswith(".zip"):
            source.compression = "none"  # The zip is the format here, not a wrapping.
        file = _mapped(on_disk(source))
        with (
            _naming(source, "NPZ"),
            MappedFile.reading([file]),
            file.open() as raw,
            ZipFile(raw) as archive,
        ):
            members = {member.filename.removesuffix(".npy"): member for member in archive.filelist}
            chosen = choice.among(members, source.name)
            places = {key: _member(archive, members[key], file) for key in chosen}
            tables.append(_ArrayFile(source, partial(_npz_columns, places), places.values()))
    return joined(tables, inputs, choice.wanted, defaults or {})


class _Place(NamedTuple):
    """Where the bytes of an NPY file lie."""

    file: MappedFile
    start: int = 0
    stop: int | None = None


def _mapped(source: Input) -> MappedFile:
    file = source.mapped()
    assert file is not None
    return file


def _npy_columns(place: _Place, name: str, choice: "_Choice") -> Block:
    array = _mapped_array(place)
    arrays = array if isinstance(array, dict) else {name: array}
    return {key: arrays[key] for key in choice.among(arrays, place.file.name)}


def _npz_columns(places: dict[str, _Place]) -> Block:
    return {key: _mapped_array(place) for key, place in places.items()}


class _ArrayFile(Table, HasTransients):
    _transients = ("_arrays",)

    def __init__(self, source: Input, map_arrays: Callable[[], Block], places: Iterable[_Place]):
        self._source, self._map_arrays, self.threads = source, map_arrays, available_cpus()
        self._mapped = list(dict.fromkeys(place.file for place in places))
        self._begin()
        arrays = self._load()
        if not arrays:
            raise DataError("it holds no array")
        for name, array in arrays.items():
            if isinstance(array, np.ndarray) and not array.ndim:
                raise DataError(f"{name!r} is one value, not rows. Leave it out with columns=.")
        try:
            self._length = row_count(arrays)
        except DataError as error:
            raise DataError(f"{error}. Name those that belong together with columns=.") from None
        with MappedFile.reading(self._mapped):
            empty = _native(gather(arrays, np.arange(0)))
        self.schema = Schema({name: feature_of(column) for name, column in empty.items()})

    def _begin(self) -> None:
        self._arrays: Block | None = None

    def _load(self) -> Block:
        if (arrays := self._arrays) is None:
            arrays = self._map_arrays()
            if all(file.is_kept for file in self._mapped):
                self._arrays = arrays
        return arrays

    def __len__(self) -> int:
        return self._length

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        with MappedFile.reading(self._mapped):
            arrays = self._load()
            block: Block = _native(gather({name: arrays[name] for name in columns}, indices))
        return block

    def identity(self) -> object:
        return self._source.identity(), list(self.schema)

    def __repr__(self) -> str:
        return f"read({self._source.name!r})"


def _native(column: Any) -> Any:
    if isinstance(column, dict):
        return {name: _native(part) for name, part in column.items()}
    if column.dtype.kind == "U":  # NumPy cannot turn byte-swapped text into StringDType.
        column = column.astype(column.dtype.newbyteorder("="), copy=False)
    return as_array(column)


def _names(columns: Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


class _Choice:
    """Which arrays to read from each file."""

    def __init__(
        self, columns: Iterable[str] | None, inputs: FoundFiles, defaults: Iterable[str] | None
    ):
        self.wanted = None if columns is None else _names(columns)
        keys = (key for folders in inputs.folders for key in partition_values(folders))
        self._may_be_absent = {*keys, *(defaults or ())}

    def among(self, stored: Iterable[str], file: str) -> list[str]:
        """Return the wanted arrays that a file has, or else one to count its rows by."""
        names = list(stored)
        if self.wanted is None:
            return names
        for name in self.wanted:
            if name not in names and name not in self._may_be_absent:
                raise unknown_column(name, names, file)
        return [name for name in self.wanted if name in names] or names[:1]


@contextmanager
def _naming(source: Input, kind: str) -> Iterator[None]:
    try:
        yield
    except (FileChangedError, MemoryError, UnknownColumnError):
        raise
    except FeedlineError as error:
        raise DataError(f"{source.name}: {error}") from None
    except Exception as error:  # NumPy, zipfile and zlib each have their own classes.
        # A damaged zip can also make bz2 raise OSError, or ask for a place before the start.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise DataError(f"{source.name} is no {kind} file, or is damaged: {error}") from error


def _member(archive: ZipFile, member: ZipInfo, file: MappedFile) -> _Place:
    with archive.open(member) as stream:
        if member.compress_type != ZIP_STORED:
            return _Place(UnnamedFile.of_bytes(iter(lambda: stream.read(1 << 20), b""), file.name))
    # The lengths of the name and the extra field end a member's 30-byte local header.
    start = member.header_offset + 30
    start += sum(struct.unpack_from("<HH", file.view(), start - 4))
    return _Place(file, start, start + member.file_size)


def _mapped_array(place: _Place) -> Column:
    with MappedFile.reading([place.file]):
        data = place.file.view()[place.start : place.stop]
        shape, dtype, is_fortran, offset = read_header(data, _LONGEST_HEADER)
    if dtype.hasobject:
        raise DataError(
            "it holds pickled objects, and loading those could run any code. Save numbers or "
            "fixed-width text (dtype=str) instead."
        )
    size = math.prod(shape) * dtype.itemsize
    if len(data) - offset != size:
        cause = "is cut off" if len(data) - offset < size else "holds more than one array"
        raise DataError(f"it {cause}: {shape} takes {size} bytes, not {len(data) - offset}")
    return _fields(np.ndarray(shape, dtype, data, offset, order="F" if is_fortran else "C"))


def _fields(array: NDArray[Any]) -> Column:
    names = array.dtype.names
    if names is None and not array.itemsize and all(array.shape):  # Its size may overflow to 0.
        raise DataError("its values take no bytes")  # and each would take some once it is read
    return array if names is None else {name: _fields(array[name]) for name in names}
