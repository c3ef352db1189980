"""RecordIO files as a source of rows and as a place to write them.

These are plugins, which only core loads. The rest of the package works without core.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.core import Stream, Table
from feedline.core.extend import HasTransients, Source, reader
from feedline.core.files import FoundFiles, Input, MappedFile, Paths, find_files, partition_columns
from feedline.encoders._recordio import Piece, RecordIOWriter, describe, read_pieces, record_error
from feedline.parse.record_reader import RecordError, find_records, read_records
from feedline.schema import Block, DataError, Schema, SparseRows, feature_of
from feedline.schema.casting import cast, common_dtype
from feedline.schema.columns import Indices, gather, read_parts, row_count
from feedline.schema.errors import unknown_column

_SUFFIXES = (".rec", ".recordio", ".pbr")


@reader
def open_records(
    path: Paths,
    storage_options: Mapping[str, Any] | None = None,
    *,
    columns: Iterable[str] | None = None,
) -> "RecordTable | RecordStream":
    """The columns `features` and, if the records have one, `label`.

    `path` is a file, a pattern, a folder, a URL, or a list of those. Local files that are not
    compressed give a table.
    """
    files = find_files(path, _SUFFIXES, None, storage_options)
    source = RecordTable(files) if all(file.mapped() for file in files) else RecordStream(files)
    if columns is not None:
        names = [columns] if isinstance(columns, str) else list(columns)
        if not names:
            raise ValueError("columns= needs one or more names")
        source.schema = Schema({name: source.schema[name] for name in names})
    return source


class _Records(Source):
    """Files whose records must all be like the first."""

    def __init__(self, files: FoundFiles):
        self._files = files
        first = next(filter(None, map(_first_piece, files)), None)
        self._layout = first and describe(first)
        block = _block(first or (np.empty((0, 0), np.float32), None))
        self._partitions = partition_columns(files, taken=block)
        features = {name: feature_of(column) for name, column in block.items()}
        self.schema = Schema(features | {k: each.feature for k, each in self._partitions.items()})

    def _checked(self, piece: Piece, number: int, row: int, columns: Sequence[str]) -> Block:
        if (found := describe(piece)) != self._layout:
            name = self._files[number].name
            raise record_error(name, row, f"has {found}, but others have {self._layout}")
        block = _block(piece)
        numbers = np.full(row_count(block), number)
        block |= {key: gather(each.values, numbers) for key, each in self._partitions.items()}
        return {name: block[name] for name in columns}

    def fingerprint(self) -> Any:
        return [file.fingerprint() for file in self._files]

    def identity(self) -> object:
        return [file.identity() for file in self._files]


class RecordStream(_Records, Stream):
    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        for number, file in enumerate(self._files):
            for piece in _pieces(file, 1 << 22):
                yield self._checked(piece, number, 0, columns)


class RecordTable(_Records, Table, HasTransients):
    _transients = ("_starts",)

    def __init__(self, files: FoundFiles):
        super().__init__(files)
        self._mapped = [mapped for file in files if (mapped := file.mapped())]
        self.bytes_on_disk = sum(file.size for file in self._mapped)

    @cached_property
    def _starts(self) -> list[Indices]:
        starts = []
        for file in self._mapped:
            with MappedFile.reading([file]):
                try:
                    starts.append(find_records(file.view())[0])
                except RecordError as error:
                    raise record_error(file.name, error.row, error.problem) from None
        return starts

    @cached_property
    def _bounds(self) -> Indices:
        return np.cumsum([0, *map(len, self._starts)])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return {name: self.schema[name].collate([]) for name in columns}
        if indices.min() < 0 or indices.max() >= len(self):
            raise IndexError(f"there are {len(self)} records")
        which = np.searchsorted(self._bounds, indices, "right") - 1
        read = partial(self._read, columns=columns)
        block: Block = read_parts(which, indices - self._bounds[which], read)
        return block

    def _read(self, number: int, rows: Indices, columns: Sequence[str]) -> Block:
        file = self._mapped[number]
        with MappedFile.reading([file]):
            try:
                piece = read_records(file.view(), self._starts[number][rows])
            except RecordError as error:
                raise record_error(file.name, rows[error.row], error.problem) from None
        return self._checked(piece, number, rows[0], columns)


def write_dataset(
    dataset: Any, path: str, *, label: str | None = None, dtype: DTypeLike | None = None
) -> None:
    """Write a record for each row. All columns but `label` are stacked into its features."""
    schema = dataset.schema
    if label is None and list(schema) == ["features", "label"]:
        label = "label"
    if label is not None and label not in schema:
        raise unknown_column(label, schema, "label")
    if label is not None and (schema[label].shape or schema[label].dtype.kind not in "biuf"):
        raise DataError(
            f"column {label!r} is {schema[label]!r}, but a record's label is one number. Declare "
            "it a ClassLabel with types=, or choose another."
        )
    names = [name for name in schema if name != label]
    if not names:
        raise DataError("there is no column left for the features")
    with RecordIOWriter(path) as writer:
        for block in dataset.blocks():
            columns = {name: block[name] for name in names}
            writer.write(_features(columns, dtype), None if label is None else block[label])


vars(write_dataset).update(writes_one_file=True)


def _features(columns: dict[str, Any], dtype: DTypeLike | None) -> Any:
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


def _pieces(file: Input, size: int) -> Generator[Piece, None, None]:
    with closing(file.pieces(size)) as pieces:
        yield from read_pieces(lambda _: next(pieces, b""), file.name, size)


def _first_piece(file: Input) -> Piece | None:
    with closing(_pieces(file, 4096)) as pieces:
        return next(pieces, None)
