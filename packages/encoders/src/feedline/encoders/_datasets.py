"""RecordIO files as a source of rows and as a place to write them: the plugins that core finds."""

import glob
import math
import mmap
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.encoders._recordio import Piece, RecordIOWriter, describe, misread, read_pieces
from feedline.parse._record_reader import RecordError, find_records, read_records
from feedline.schema import Block, DataError, Schema, SparseRows, feature_of
from feedline.schema.casting import cast, common_dtype
from feedline.schema.columns import Indices, concatenate, gather
from feedline.schema.errors import unknown_column

_SUFFIXES = {"rec", "recordio", "pbr"}
_COMPRESSED = (b"\x1f\x8b", b"BZ", b"\xfd7", b"\x28\xb5")
_MOST_MAPS = 64  # Each holds a file descriptor.


def open_records(path: Any) -> "RecordTable | RecordStream":
    """The columns `features` and, if the records have one, `label`.

    `path` is a file, a pattern, a folder, a URL, or a list of those. Local files that are not
    compressed give a table.
    """
    given = [path] if isinstance(path, str | os.PathLike) else path
    paths = [found for one in given for found in _find(os.fspath(one))]
    if all(map(_is_plain, paths)):
        return RecordTable(paths)
    return RecordStream(paths)


class _Records:
    """Files whose records must all be like the first."""

    def __init__(self, paths: list[str]):
        self._paths = paths
        self._stamps = list(map(_stamp, paths))  # They also tell a cache that it is stale.
        first = next(filter(None, map(_first_piece, paths)), None)
        self._layout = first and describe(first)
        block = _block(first or (np.empty((0, 0), np.float32), None))
        self.schema = Schema({name: feature_of(column) for name, column in block.items()})

    def _checked(self, piece: Piece, path: str, row: int, columns: Sequence[str]) -> Block:
        if (found := describe(piece)) != self._layout:
            raise misread(_name(path), row, f"has {found}, but others have {self._layout}")
        block = _block(piece)
        return {name: block[name] for name in columns}


class RecordStream(_Records):
    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        for path in self._paths:
            for piece in _pieces(path, 1 << 22):
                yield self._checked(piece, path, 0, columns)


class RecordTable(_Records):
    @cached_property
    def _starts(self) -> list[Indices]:
        starts = []
        for number, path in enumerate(self._paths):
            try:
                starts.append(find_records(self._mapped(number))[0])
            except RecordError as error:
                raise misread(path, error.row, error.problem) from None
        return starts

    @cached_property
    def _bounds(self) -> Indices:
        return np.cumsum([0, *map(len, self._starts)])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return {name: self.schema[name].collate([]) for name in columns}
        order = np.argsort(indices)
        ordered = indices[order]
        if not 0 <= ordered[0] <= ordered[-1] < len(self):
            raise IndexError(f"there are {len(self)} records")
        cuts = np.searchsorted(ordered, self._bounds)
        parts = [
            self._read(number, ordered[cuts[number] : cuts[number + 1]], columns)
            for number in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        block: Block = gather(concatenate(parts), np.argsort(order))
        return block

    def _read(self, number: int, indices: Indices, columns: Sequence[str]) -> Block:
        path, rows = self._paths[number], indices - self._bounds[number]
        try:
            piece = read_records(self._mapped(number), self._starts[number][rows])
        except RecordError as error:
            raise misread(path, rows[error.row], error.problem) from None
        return self._checked(piece, path, rows[0], columns)

    def _mapped(self, number: int) -> mmap.mmap | bytes:
        path = self._paths[number]
        if _stamp(path) != self._stamps[number]:
            raise DataError(f"{path} has changed since it was opened")
        if (known := self._maps.get(number)) is not None:
            return known
        if not os.path.getsize(path):
            return b""
        with open(path, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if len(self._maps) < _MOST_MAPS:
            self._maps[number] = mapped
        return mapped

    @cached_property
    def _maps(self) -> dict[int, mmap.mmap]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if not hasattr(RecordTable, name)}


def write_dataset(
    dataset: Any, path: str, *, label: str | None = None, dtype: DTypeLike | None = None
) -> None:
    """Write a record for each row. All columns but `label` are stacked into its features."""
    schema = dataset.schema
    if label is None and list(schema) == ["features", "label"]:
        label = "label"
    if label is not None and label not in schema:
        raise unknown_column(label, schema, "label")
    names = [name for name in schema if name != label]
    if not names:
        raise DataError("there is no column left for the features")
    with RecordIOWriter(path) as writer:
        for block in dataset.blocks():
            columns = {name: block[name] for name in names}
            writer.write(_features(columns, dtype), None if label is None else block[label])


def _features(columns: Block, dtype: DTypeLike | None) -> Any:
    (first, *others) = columns.values()
    if isinstance(first, SparseRows) and not others:
        data = cast(first.data, dtype or first.dtype)
        return SparseRows(data, first.indices, first.indptr, first.size)
    for name, column in columns.items():
        if not isinstance(column, np.ndarray) or column.dtype.kind not in "biuf":
            raise DataError(
                f"column {name!r} is {feature_of(column)!r}, but a record's features are numbers "
                "of a fixed count, or one sparse column. Leave it out."
            )
    common = common_dtype(c.dtype for c in columns.values()) if dtype is None else dtype
    parts = [cast(column, common, rounding=dtype is not None) for column in columns.values()]
    return np.hstack([part.reshape(len(part), math.prod(part.shape[1:])) for part in parts])


def _block(piece: Piece) -> Block:
    features, labels = piece
    return {"features": features} if labels is None else {"features": features, "label": labels}


def _find(path: str) -> list[str]:
    if "://" in path:
        import fsspec

        system, _, found = fsspec.core.get_fs_token_paths(path)
        return sorted(map(system.unstrip_protocol, found)) if "*" in path else [path]
    path = os.path.abspath(os.path.expanduser(path))
    if os.path.isdir(path):
        inside = glob.glob(os.path.join(glob.escape(path), "**", "*"), recursive=True)
        found = [p for p in inside if _SUFFIXES & set(os.path.basename(p).lower().split(".")[1:])]
    else:
        found = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
    if not (found := sorted(filter(os.path.isfile, found))):
        raise FileNotFoundError(f"there is no RecordIO file at {path}")
    return found


def _is_plain(path: str) -> bool:
    if "://" in path:
        return False
    with open(path, "rb") as file:
        return not file.read(2).startswith(_COMPRESSED)


def _name(path: str) -> str:
    """A URL's credentials and query stay out of messages."""
    return path.partition("?")[0].rpartition("/")[2] if "://" in path else path


def _stamp(path: str) -> object:
    if "://" in path:
        import fsspec

        system, place = fsspec.url_to_fs(path)
        return system.ukey(place)
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ino


def _open(path: str) -> AbstractContextManager[IO[bytes]]:
    if _is_plain(path):
        return open(path, "rb")
    if "://" in path:
        import fsspec

        opened: AbstractContextManager[IO[bytes]] = fsspec.open(path, compression="infer")
        return opened
    from xopen import xopen

    return xopen(path, "rb", threads=0)


def _pieces(path: str, piece_bytes: int) -> Generator[Piece, None, None]:
    with _open(path) as stream:
        try:
            yield from read_pieces(stream, _name(path), piece_bytes)
        except (DataError, MemoryError):
            raise
        except Exception as error:  # Each compression and each protocol has its own classes.
            raise DataError(
                f"{_name(path)} is cut off or damaged ({type(error).__name__})"
            ) from error


def _first_piece(path: str) -> Piece | None:
    with closing(_pieces(path, 4096)) as pieces:
        return next(pieces, None)
