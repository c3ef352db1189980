"""Parquet and Arrow IPC files as a chunked table."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.arrow._chunks import Chunks
from feedline.arrow._columns import FileBatch
from feedline.arrow._in_order import Counts
from feedline.arrow._matrix import has_int32_ids, stacked_matrix
from feedline.arrow._source import FileSource
from feedline.core.extend import ChunkedTable, Source, Stacking, fact_keeper
from feedline.core.files import FoundFiles, Paths, choose_files, find_files
from feedline.schema import Block, Schema, Tensor
from feedline.schema.columns import concatenate

if TYPE_CHECKING:
    from feedline.arrow._filters import Filter


def filtered_files(
    paths: Paths, suffixes: Sequence[str], storage_options: Mapping[str, Any] | None, filters: Any
) -> tuple[FoundFiles, "Filter | None"]:
    """Return the files whose folders may pass `filters`, and the filter."""
    row_filter = None
    if filters is not None:
        from feedline.arrow._filters import Filter  # It imports pyarrow.dataset, which is slow.

        row_filter = Filter(filters)
        paths = choose_files(paths, suffixes, storage_options, keep=row_filter.needed_files)
    return find_files(paths, suffixes, None, storage_options), row_filter


class SurveyedSource(FileSource):
    """What Parquet and Arrow IPC sources share, whether they read by chunks or in place."""

    def __init__(self, reader_name: str, chunks: Chunks):
        self._adopt(reader_name, chunks)
        self._chunks, self.threads = chunks, chunks.threads

    def short_fingerprint(self) -> Any:
        return self._with_options([[file.layout.digest] for file in self._chunks.group.files])

    def _with_options(self, fingerprints: list[list[Any]]) -> list[Any]:
        row_filter, usual = self._chunks.filter, super()._with_options(fingerprints)
        return usual if row_filter is None else [*usual, ["filters", row_filter.key()]]

    def identity(self) -> object:
        row_filter = self._chunks.filter
        return super().identity() if row_filter is None else (super().identity(), row_filter.key())


class ChunkSource(SurveyedSource, ChunkedTable):
    def __init__(self, reader_name: str, chunks: Chunks):
        super().__init__(reader_name, chunks)
        self._stackings: tuple[Stacking, ...] = ()
        self.keep_fact = fact_keeper(chunks.group.inputs, chunks.group.index)

    @property
    def chunk_lengths(self) -> Any:
        return self._chunks.lengths()

    @property
    def is_counted(self) -> bool:
        return self._chunks.known_lengths is not None

    def read_chunk(self, index: int, columns: Sequence[str]) -> Block:
        names = self._unstacked(columns)
        batches = self._chunks.read(self._chunks.run_of(index), names, is_whole=True, as_codes=True)
        blocks = [self._block(batch, columns) for batch in batches]
        if not blocks:
            return self._empty_block(columns)
        return blocks[0] if len(blocks) == 1 else concatenate(blocks)

    def read_head(self, index: int, columns: Sequence[str], rows: int) -> Block:
        return self._block(self._chunks.head(index, self._unstacked(columns), rows), columns)

    def chunk_items(self, column: str) -> list[int | None] | None:
        is_flat = column in self._chunks.stored_names and len(self.schema[column].shape) == 1
        if self._stackings or self._chunks.filter is not None or not is_flat:
            return None
        return self._chunks.items(column)

    def blocks_from(self, first: int, columns: Sequence[str]) -> Iterable[tuple[Counts, Block]]:
        names, convert = self._unstacked(columns), partial(self._block, columns=columns)
        return self._chunks.in_order(first, names, convert, as_codes=True, joins_files=True)

    def _unstacked(self, columns: Sequence[str]) -> list[str]:
        parts = {stacking.name: stacking.columns for stacking in self._stackings}
        return list(dict.fromkeys(part for name in columns for part in parts.get(name, [name])))

    def _block(self, batch: FileBatch, columns: Sequence[str]) -> Block:
        stackings = {each.name: each for each in self._stackings if each.name in columns}
        block = self._chunks.block(batch, [name for name in columns if name not in stackings])
        block |= {name: stacked_matrix(self._chunks, batch, s) for name, s in stackings.items()}
        return {name: block[name] for name in columns}

    def stacked(self, stacking: Stacking) -> Source | None:
        features = [self.schema[name] for name in stacking.columns]
        if stacking.dtype.kind not in "biuf" or any(feature.shape for feature in features):
            return None
        source = copy.copy(self)
        matrix = Tensor((len(features),), stacking.dtype)
        source.schema = Schema(stacking.placed(self.schema, matrix))
        source._stackings = (*self._stackings, stacking)
        return source

    def narrowed(self) -> ChunkedTable:
        """A matrix of hashed ids takes half the memory as int32."""
        source = self
        for number, stacking in enumerate(self._stackings):
            features = (self._chunks.schema[name] for name in stacking.columns)
            if stacking.dtype == np.int64 and all(map(has_int32_ids, features)):
                source, stackings = copy.copy(source), list(source._stackings)
                stackings[number] = stacking._replace(dtype=np.dtype(np.int32))
                matrix = Tensor((len(stacking.columns),), np.int32)
                source._stackings = tuple(stackings)
                source.schema = Schema({**source.schema, stacking.name: matrix})
        return source

    def chunk_bytes(self, columns: Sequence[str]) -> Any:
        features = {name: self._stored_feature(name) for name in columns}
        fixed = {name: size for name, f in features.items() if (size := _fixed_bytes(f))}
        others = [name for name in columns if name not in fixed]
        varying = self._chunks.row_bytes(others) if others else 0
        return self.chunk_lengths * (sum(fixed.values()) + varying)

    def chunk_name(self, index: int) -> str:
        number, own = self._chunks.locate(index)
        file = self._chunks.group.files[number]
        return f"{file.input.name}, {file.chunk_word} {own}"

    def place(self, row: int) -> str:
        chunks, ends = self._chunks, np.cumsum(self.chunk_lengths)
        index = int(np.searchsorted(ends, row, "right"))
        batches = chunks.read(chunks.run_of(index), [], is_whole=True)
        rows = np.concatenate([batch.rows for batch in batches])
        file = chunks.files[chunks.locate(index)[0]]
        return f"{file.input.name}, row {rows[row - ends[index]] + 1}"


def _fixed_bytes(feature: Any) -> int:
    """Return the size of a row, or 0 if it varies."""
    if isinstance(feature, Schema) or feature.dtype.kind in "OT" or None in feature.shape:
        return 0
    return int(feature.dtype.itemsize * np.prod(feature.shape))
