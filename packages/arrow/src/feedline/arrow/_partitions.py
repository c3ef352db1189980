"""Columns that a file does not store: from its folders, its pandas index, or `defaults=`."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from feedline.arrow._columns import ColumnOptions
from feedline.arrow._file import File
from feedline.core.files import PartitionColumn, partition_columns, partition_values
from feedline.schema import as_feature
from feedline.schema.columns import Indices
from feedline.schema.errors import NameFinder


def partitioned(files: Sequence[File], folders: Sequence[list[str]]) -> Sequence[File]:
    """Tell each file its `key=value` folders. A column that it stores takes precedence."""
    for file, own in zip(files, folders, strict=True):
        pairs = partition_values(own).items()
        file.partition = [(key, value) for key, value in pairs if key not in file.names]
        file.folders = own
    return files


class _Added(NamedTuple):
    field: Any
    """As the schema has it."""
    seen: Any
    """As `File.fields` gives it."""
    values: Callable[[Indices], Any]
    """From the numbers of some rows to their array."""
    constant: Any = None
    """The scalar of every row, if they are all alike."""


def completed(files: Sequence[File], options: ColumnOptions) -> list[File]:
    """Return the files with the columns that they do not store."""
    partitions, lacking = _partitions(files, options), _with_defaults(files, options)
    result = []
    for number, file in enumerate(files):
        added = lacking | _range_index(file) | {k: own[number] for k, own in partitions.items()}
        added = {name: column for name, column in added.items() if name not in file.names}
        result.append(_Completed(file, added) if added else file)
    return result


def _partitions(files: Sequence[File], options: ColumnOptions) -> dict[str, list[_Added]]:
    """Return each key's column for each file."""
    result = {}
    for key, column in partition_columns(file.folders for file in files).items():
        kind = _partition_type(column)
        if kind == pa.date32() and _is_declared_as_no_time(key, options):
            kind = pa.string()
        by_text = {text: _constant(key, text, kind) for text in set(column.texts)}
        result[key] = [by_text[text] for text in column.texts]
    return result


def partition_scalars(folders: list[list[str]]) -> dict[str, list[Any]]:
    """Return each key's value for each file, as Arrow scalars."""
    return {
        key: list(pa.array(column.texts, pa.string()).cast(_partition_type(column)))
        for key, column in partition_columns(folders).items()
    }


def _partition_type(column: PartitionColumn) -> Any:
    # A gap makes integers float64 in `column`, which is `Columns`' to decide.
    return {"M": pa.date32(), "T": pa.string()}.get(column.feature.dtype.kind, pa.int64())


def _is_declared_as_no_time(key: str, options: ColumnOptions) -> bool:
    declared = options.types
    if isinstance(declared, Mapping):
        own = (kind for name, kind in declared.items() if str(name).casefold() == key.casefold())
        declared = next(own, None)
    return declared is not None and as_feature(declared).dtype.kind != "M"


def _constant(key: str, text: str | None, kind: Any) -> _Added:
    value = pa.scalar(text, pa.string()).cast(kind)
    seen = pa.field(key, kind, text is None)
    return _Added(pa.field(key, kind), seen, partial(_repeated, value), value)


def _repeated(value: Any, rows: Indices) -> Any:
    return pa.repeat(value, len(rows))


def _with_defaults(files: Sequence[File], options: ColumnOptions) -> dict[str, _Added]:
    """Return a column of nulls for each that has a default, for the files that lack it."""
    if not isinstance(options.defaults, Mapping) or not options.defaults:
        return {}
    holders = {name: file for file in reversed(files) for name in file.names}
    finder = NameFinder(list(holders))
    names = (finder.find(name) for name in options.defaults if isinstance(name, str))
    fields = (holders[name].schema.field(name) for name in names if name is not None)
    return {field.name: _absent(field) for field in fields}


def _absent(field: Any) -> _Added:
    seen = pa.field(field.name, pa.null())
    return _Added(field, seen, partial(_nulls, field.type), pa.scalar(None))


def _nulls(kind: Any, rows: Indices) -> Any:
    return pa.nulls(len(rows), kind)


def _range_index(file: File) -> dict[str, _Added]:
    """pandas stores an index of evenly spaced integers as three numbers in the metadata."""
    if b"pandas" not in file.metadata:
        return {}
    try:
        (index,) = file.schema.pandas_metadata["index_columns"]
        name, values = index["name"], range(index["start"], index["stop"], index["step"])
    except (KeyError, TypeError, ValueError):  # The index is of another kind, and is stored.
        return {}
    # Programs that filter or divide a table keep its metadata.
    if name is None or len(values) != file.row_count():
        return {}
    field = pa.field(str(name), pa.int64())
    return {field.name: _Added(field, field.with_nullable(False), partial(_positions, values))}


def _positions(values: range, rows: Indices) -> Any:
    return pa.array(values.start + rows * values.step)


class _Completed(File):
    def __init__(self, file: File, added: dict[str, _Added]):
        self._file, self._added = file, added
        self.kind, self.input, self.times_are_text = file.kind, file.input, file.times_are_text
        self.partition, self.names = file.partition, [*file.names, *added]
        self.folders, self.is_validated = file.folders, file.is_validated

    @property
    def metadata(self) -> Mapping[bytes, bytes]:
        return self._file.metadata

    @property
    def schema(self) -> Any:
        return pa.schema([*self._file.schema, *(each.field for each in self._added.values())])

    def fields(self, names: Sequence[str]) -> list[Any]:
        added = [column.seen for name, column in self._added.items() if name in names]
        return self._file.fields([name for name in names if name not in self._added]) + added

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        start = 0
        with closing(self._file.batches(self.stored_among(names))) as batches:
            for batch in batches:
                yield self.with_added(batch, range(start, start + batch.num_rows), names)
                start += batch.num_rows

    def take(self, rows: Indices, names: tuple[str, ...]) -> Any:
        return self.with_added(self._file.take(rows, tuple(self.stored_among(names))), rows, names)

    def stored_among(self, names: Sequence[str]) -> list[str]:
        return self._file.stored_among([name for name in names if name not in self._added])

    def constant(self, name: str) -> Any:
        return self._added[name].constant

    def with_added(self, batch: Any, rows: range | Indices, names: Sequence[str]) -> Any:
        rows = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        for name, column in self._added.items():
            if name in names:
                batch = batch.append_column(column.field.with_nullable(True), column.values(rows))
        return batch
