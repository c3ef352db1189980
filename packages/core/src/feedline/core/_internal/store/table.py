"""Stored columns as a table."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.plan.chunk import as_run
from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.source import Table, rows_per_chunk
from feedline.core._internal.store.checksums import (
    CheckedFile,
    DamagedError,
    check_column,
    checked_files,
    files_of,
)
from feedline.core._internal.store.flatten import Description
from feedline.core._internal.store.spool import HEADER_BYTES
from feedline.core._internal.store.writer import FileTypes
from feedline.core.files import MappedFile
from feedline.schema import (
    Block,
    DataError,
    JsonColumn,
    Ragged,
    Schema,
    SparseRows,
    TextColumn,
    feature_of,
)
from feedline.schema.casting import TEXT
from feedline.schema.columns import Indices, gather, read_parts, row_count

DAMAGE_NOTICE = "damaged"
"""The name of a file that is left in a data folder where damage was found."""


class Part:
    """Consecutive rows of a table, in arrays."""

    files: Sequence[MappedFile] = ()

    def __init__(self, description: Description, arrays: dict[str, NDArray[Any]]):
        self.columns: Block = _assemble(description, arrays.__getitem__)
        self.rows = row_count(self.columns)
        self._column_bytes = {
            name: sum(arrays[file].nbytes for file in files_of(column))
            for name, column in description["fields"]
        }

    def size(self, columns: Sequence[str]) -> int:
        return sum(self._column_bytes[name] for name in columns)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        return gather({name: self.columns[name] for name in columns}, indices)


class MappedPart(Part):
    """A part whose arrays are files. A copy maps the same files."""

    def __init__(
        self,
        description: Description,
        types: FileTypes,
        files: dict[str, MappedFile],
        checksums: MappedFile | None = None,
    ):
        self._arguments = description, types, files, checksums
        self.files = list(files.values())
        arrays = {name: _mapped_array(files[name], *types[name]) for name in types}
        self._checked: dict[str, CheckedFile] = {}
        with MappedFile.reading(self.files):
            if checksums is not None:
                self._checked = checked_files(files, arrays, checksums)
                self.files = [*self.files, checksums]
            super().__init__(description, arrays)
        self._unchecked = dict(description["fields"]) if self._checked else {}

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        with MappedFile.reading(self.files):
            if self._unchecked:
                self._check(indices, columns)
            return super().gather(indices, columns)

    def _check(self, indices: Indices, columns: Sequence[str]) -> None:
        if run := as_run(indices):
            starts, stops = np.array([run.start]), np.array([run.stop])
        else:
            starts, stops = indices, indices + 1
        if len(indices) and not 0 <= starts.min() <= starts.max() < stops.max() <= self.rows:
            raise IndexError(f"a row is outside the {self.rows} that there are")
        for name in columns:
            if (column := self._unchecked.get(name)) is None:
                continue
            try:
                check_column(column, self._checked, starts, stops)
            except DamagedError as error:
                with suppress(OSError):
                    Path(self.files[0].name).with_name(DAMAGE_NOTICE).touch()
                raise DamagedError(
                    f"{error}. The next run rebuilds what cache(path) or index= has stored; "
                    "anything else has to be deleted and written again."
                ) from None
            if all(self._checked[file].is_checked for file in files_of(column)):
                self._unchecked.pop(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedPart, self._arguments


def _mapped_array(file: MappedFile, dtype: str, shape: Sequence[int]) -> NDArray[Any]:
    if file.size != HEADER_BYTES + math.prod(shape) * np.dtype(dtype).itemsize:
        raise DamagedError(f"{file.name} has the wrong size")
    return np.frombuffer(file.view()[HEADER_BYTES:], dtype).reshape(shape)


class StoredTable(Table):
    """The rows of a cache, as `Store` returns them.

    Args:
        parts: Its parts, which follow one another.
        schema: The features, as far as they are known. The rest are those of the arrays.
        form: How a row is handed to users.
        notes: The JSON that its writer has left with it.
    """

    def __init__(self, parts: Sequence[Part], schema: Schema | None, form: Form, notes: Any = None):
        self._parts, self.form, self.notes = parts, form, notes
        self._starts = np.cumsum([0, *(part.rows for part in parts)])
        self.bytes_on_disk = sum(file.size for part in parts for file in part.files)
        self.threads = available_cpus()
        first, known = parts[0], dict(schema or {})
        if not known.keys() >= first.columns.keys():
            sample = first.gather(np.arange(min(first.rows, 1)), list(first.columns))
            known = {n: known[n] if n in known else feature_of(part) for n, part in sample.items()}
        self.schema = Schema(known)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if len(self._parts) == 1 or not len(indices):
            return self._parts[0].gather(indices, columns)
        which = np.searchsorted(self._starts, indices, side="right") - 1
        return read_parts(
            which,
            indices - self._starts[which],
            lambda number, own: self._parts[number].gather(own, columns),
        )

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        first = self._parts[0]
        return rows_per_chunk(first.size(columns) // first.rows if first.rows else 0)

    def identity(self) -> object:
        return [file.identity() for part in self._parts for file in part.files]

    def __repr__(self) -> str:
        return f"stored({len(self):,} rows)"


def _assemble(description: Description, load: Callable[[str], NDArray[Any]]) -> Any:
    """The values are not looked at, since the kernels that gather them check their bounds."""
    kind = description["kind"]
    if kind == "array":
        return load(description["file"])
    if kind == "dict":
        return {name: _assemble(field, load) for name, field in description["fields"]}
    if kind == "ragged":
        shapes = load(description["shapes"]) if "shapes" in description else None
        values = _assemble(description["values"], load)
        return Ragged.unchecked(values, load(description["offsets"]), shapes)
    if kind == "sparse":
        data, indices = (_assemble(description[part], load) for part in ("data", "indices"))
        return SparseRows.unchecked(data.values, indices.values, data.offsets, description["size"])
    if kind not in ("text", "bytes", "json"):
        raise DataError(f"unknown kind of column {kind!r}")
    held_as = JsonColumn if kind == "json" else TextColumn
    strings = held_as(load(description["data"]), load(description["offsets"]))
    shape = tuple(description["shape"])
    return strings if kind != "bytes" and len(shape) == 1 else _Strings(strings, shape, kind)


class _Strings:
    """Bytes, or text or JSON with several dimensions, that become arrays as they are gathered."""

    def __init__(self, strings: TextColumn | JsonColumn, shape: tuple[int, ...], kind: str):
        self._strings, self.shape, self._kind = strings, shape, kind
        self.dtype = TEXT if kind == "text" else np.dtype(object)

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, indices: Indices) -> NDArray[Any]:
        width = math.prod(self.shape[1:])
        items = (indices[:, None] * width + np.arange(width)).reshape(-1)
        if self._kind != "bytes":
            values = self._strings.take(items).to_array()
        else:
            data, offsets = self._strings.data, self._strings.offsets
            spans = map(slice, offsets[items].tolist(), offsets[items + 1].tolist())
            values = np.fromiter((data[span].tobytes() for span in spans), object, len(items))
        return values.reshape(len(indices), *self.shape[1:])
