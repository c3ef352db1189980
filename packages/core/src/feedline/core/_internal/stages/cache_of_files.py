"""A cache that holds images as their files, which take a fraction of the room of pixels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.reader import ApplyingReader, Reader, ResumePoint
from feedline.core._internal.plan.source import Source
from feedline.core._internal.sources.decoding import with_decoding
from feedline.core._internal.stages.cache import Cache
from feedline.schema import Bytes, Schema
from feedline.schema.columns import rows_of

Origins = Sequence[tuple[Source, str]]
"""The sources of a column's rows, each with its own name for that column."""

_FILE = Schema({"data": Bytes(), "source": np.int64, "row": np.int64})


class CacheOfFiles(Cache):
    """A cache that nobody asked for. It stands in for the sources of the columns in `origins`."""

    _transients = (*Cache._transients, "sources")

    def __init__(self, parent: Node, origins: dict[str, Origins]):
        self._origins, self._decoded_schema = origins, parent.schema()
        super().__init__(_AsFiles(parent, origins), is_asked_for=False)

    def _begin(self) -> None:
        super()._begin()
        self.sources = {name: _Column(self, name, each) for name, each in self._origins.items()}

    def derive_schema(self) -> Schema:
        return self._decoded_schema

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        reader: Reader = ApplyingReader(super().open(context, columns, resume), self._only_data)
        for name, source in self.sources.items():
            if columns is None or name in columns:
                reader = with_decoding(reader, source, [name], context)
        return reader

    def _only_data(self, chunk: Chunk) -> Chunk:
        block: dict[str, Any] = chunk.block
        files = {name: block[name]["data"] for name in self._origins if name in block}
        return chunk.with_block(block | files)


class _Column(Source):
    """One column of files, for the reader that decodes it."""

    def __init__(self, cache: Cache, name: str, origins: Origins):
        self._cache, self._name, self._origins = cache, name, origins
        self.encoded_columns = (name,)

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        return self._cache.schema()

    def place(self, row: int) -> str:
        (file,) = rows_of(self._cache.table().gather(np.array([row]), [self._name])[self._name])
        return self._origins[int(file["source"])][0].place(int(file["row"]))


class _AsFiles(RowStage):
    """Gives each file with its source and its row there, so that errors can still name it."""

    def __init__(self, parent: Node, origins: dict[str, Origins]):
        self._origins = origins
        super().__init__(parent)

    def derive_schema(self) -> Schema:
        return Schema({**self.parent.schema(), **dict.fromkeys(self._origins, _FILE)})

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        left = {(id(source), own) for each in self._origins.values() for source, own in each}
        return super().open(replace(context, left_encoded=frozenset(left)), columns, resume)

    def apply(self, chunk: Chunk) -> Chunk:
        block = dict(chunk.block)
        for name, origins in self._origins.items():
            numbers = {id(source): number for number, (source, _) in enumerate(origins)}
            files = list(rows_of(block[name]))
            block[name] = {
                "data": np.fromiter((file.data for file in files), object),
                "source": np.array([numbers[id(file.source)] for file in files], np.int64),
                "row": np.array([file.row for file in files], np.int64),
            }
        return chunk.with_block(block)
