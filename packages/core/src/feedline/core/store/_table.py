"""Stored columns as a table."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.engine.chunk import Form
from feedline.core.engine.threads import default_threads
from feedline.core.files import MappedFile
from feedline.core.sources.protocols import Table
from feedline.core.store._writer import Description
from feedline.schema import Block, DataError, Ragged, Schema, SparseRows, feature_of
from feedline.schema.casting import TEXT
from feedline.schema.columns import Column, Indices, gather, gather_text, row_count

_GATHER_BYTES = 1 << 20


class StoredTable(Table):
    def __init__(
        self,
        description: Description,
        arrays: dict[str, NDArray[Any]],
        schema: Schema | None,
        form: Form,
        files: Sequence[MappedFile] = (),
    ):
        self._columns: Block = _assemble(description, arrays.__getitem__)
        self._length, self._files = row_count(self._columns), files
        self._bytes = sum(array.nbytes for array in arrays.values())
        self.bytes_on_disk = sum(file.size for file in files)
        self.form, self.threads = form, default_threads()
        sample = gather(self._columns, np.arange(min(self._length, 1)))
        known = dict(schema or {})
        if not known.keys() >= sample.keys():
            known = {n: known[n] if n in known else feature_of(part) for n, part in sample.items()}
        self.schema = Schema(known)

    def __len__(self) -> int:
        return self._length

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        with MappedFile.reading(self._files):
            block: Block = gather({name: self._columns[name] for name in columns}, indices)
        return block

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        return max(_GATHER_BYTES // max(self._bytes // max(self._length, 1), 32), 1)

    def identity(self) -> object:
        return [file.identity() for file in self._files]

    def __repr__(self) -> str:
        return f"stored({self._length:,} rows)"


def _assemble(description: Description, load: Callable[[str], NDArray[Any]]) -> Column:
    kind = description["kind"]
    if kind == "array":
        return load(description["file"])
    if kind == "dict":
        return {name: _assemble(field, load) for name, field in description["fields"]}
    if kind == "ragged":
        shapes = load(description["shapes"]) if "shapes" in description else None
        return Ragged(_assemble(description["values"], load), load(description["offsets"]), shapes)
    if kind == "sparse":
        data, indices = (_assemble(description[part], load) for part in ("data", "indices"))
        return SparseRows.from_ragged(data, indices, description["size"])
    if kind in ("text", "bytes"):
        data, offsets = load(description["data"]), load(description["offsets"])
        return _Strings(data, offsets, tuple(description["shape"]), kind == "text")
    raise DataError(f"unknown kind of column {kind!r}")


class _Strings:
    """Text or bytes that become objects only when their rows are gathered."""

    def __init__(
        self, data: NDArray[np.uint8], offsets: Indices, shape: tuple[int, ...], is_text: bool
    ):
        self._data, self._offsets, self.shape = data, offsets, shape
        self.dtype = TEXT if is_text else np.dtype(object)

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, indices: Indices) -> NDArray[Any]:
        width = math.prod(self.shape[1:])
        items = (indices[:, None] * width + np.arange(width)).reshape(-1)
        if self.dtype.kind == "T":
            strings = gather_text(self._data, self._offsets, items)
        else:
            spans = map(slice, self._offsets[items].tolist(), self._offsets[items + 1].tolist())
            strings = np.fromiter(
                (self._data[span].tobytes() for span in spans), object, len(items)
            )
        return strings.reshape(len(indices), *self.shape[1:])
