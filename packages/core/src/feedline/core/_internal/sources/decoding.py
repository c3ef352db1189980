"""Decoding the columns that a source gives as they are stored, such as the files of images."""

from collections.abc import Sequence

import numpy as np

from feedline.core._internal.engine.threads import pool_of
from feedline.core._internal.plan.chunk import Chunk, size_in_bytes
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.encoded import Encoded
from feedline.core._internal.plan.reader import ForwardingReader, Reader
from feedline.core._internal.plan.source import Source, rows_per_chunk
from feedline.core._internal.plan.task import Task
from feedline.schema import DataError
from feedline.schema.columns import Indices, rows_of

_FIRST_CHUNK_SIZE, _GROWTH = 2, 8


def with_decoding(reader: Reader, source: Source, names: Sequence[str], context: Pass) -> Reader:
    """Return the reader of a source's columns `names`, with its encoded columns decoded."""
    encoded = [name for name in names if name in source.encoded_columns]
    return _DecodingReader(reader, source, encoded, context) if encoded else reader


class _DecodingReader(ForwardingReader):
    """Decodes on the pool, except for the columns that a later stage wants as `Encoded`."""

    def __init__(self, parent: Reader, source: Source, names: list[str], context: Pass):
        super().__init__(parent)
        self._source, self._threads = source, pool_of(context).size
        self._left = [name for name in names if (id(source), name) in context.left_encoded]
        self._decoded = [name for name in names if name not in self._left]
        self._chunk_size = _FIRST_CHUNK_SIZE

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions).then(self._step, is_heavy=True)

    def chunk_size(self) -> int:
        return min(self.parent.chunk_size(), self._chunk_size)

    def tasks_ahead(self) -> int:
        return max(self.parent.tasks_ahead(), self._threads + 1)

    def _step(self, chunk: Chunk) -> Chunk:
        try:
            done = self._decode(chunk)
        except DataError:
            return self._up_to_bad_row(chunk)
        # Only decoding tells how large rows are.
        fitting = rows_per_chunk(size_in_bytes(done.block) // len(done))
        self._chunk_size = min(fitting, _GROWTH * max(len(done), self._chunk_size))
        return done

    def _decode(self, chunk: Chunk) -> Chunk:
        source, block = self._source, dict(chunk.block)
        for name in self._decoded:
            try:
                block[name] = source.schema[name].decode_column(block[name])
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from error
        for name in self._left:
            feature, rows = source.schema[name], chunk.rows.tolist()
            values = zip(rows_of(block[name]), rows, strict=True)
            wrapped = (Encoded(data, feature, source, row) for data, row in values)
            block[name] = np.fromiter(wrapped, object, len(rows))
        return chunk.with_block(block)

    def _up_to_bad_row(self, chunk: Chunk) -> Chunk:
        """Find the first row that fails, so that the usual path need not track rows."""
        for place in range(len(chunk)):
            try:
                self._decode(chunk.slice(place, place + 1))
            except DataError as error:
                failure = DataError(f"{self._source.place(int(chunk.rows[place]))}: {error}")
                failure.__cause__ = error
                good = self._decode(chunk.slice(0, place)) if place else Chunk.empty()
                return good.with_error(failure)
        return self._decode(chunk)
