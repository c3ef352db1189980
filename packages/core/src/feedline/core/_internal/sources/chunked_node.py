"""A chunked source as the first node: read in order, or as a table for a stage that needs one."""

import copy
import math
from bisect import bisect_left
from collections.abc import Generator, Mapping, Sequence

import numpy as np

from feedline.core._internal.engine.cpus import ranks_on_this_host
from feedline.core._internal.engine.threads import close_unless_running, pool_of, running_on
from feedline.core._internal.engine.window import Pulled, Window
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.source import CHUNK_BYTES, Source, Table
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.sources.chunk_lookups import Lookups
from feedline.core._internal.sources.chunk_reading import Chunks
from feedline.core._internal.sources.chunk_tables import CachedChunks, UncachedChunks
from feedline.core._internal.sources.chunked import ChunkedTable
from feedline.core._internal.sources.decoding import with_decoding
from feedline.core._internal.sources.held_chunks import HeldChunks
from feedline.core._internal.sources.nodes import SourceNode, TableReader, wanted_names
from feedline.core._internal.store import memory
from feedline.core.errors import PipelineError
from feedline.core.files import available_memory
from feedline.schema import Block
from feedline.schema.columns import Indices


def source_node(source: Source, paths: Sequence[str] = ()) -> SourceNode:
    """Return the node for a source of any kind."""
    if isinstance(source, ChunkedTable):
        return ChunkedNode(source, paths)
    return SourceNode(source, paths)


class ChunkedNode(SourceNode):
    source: ChunkedTable

    def __init__(self, source: ChunkedTable, paths: Sequence[str] = ()):
        self._chunks, self._is_table = Chunks(source), False
        self._held, self._lookups = HeldChunks(self._chunks), Lookups()
        super().__init__(source, paths)

    def as_table(self) -> "ChunkedNode":
        """Return a node that reads the same rows in any order, for which they are counted."""
        node = copy.copy(self)
        node._is_table = True
        node._attach(())
        return node

    def with_source(self, source: Source) -> SourceNode:
        assert isinstance(source, ChunkedTable)
        node = ChunkedNode(source, self._paths)
        return node.as_table() if self._is_table else node

    def derive_traits(self) -> Traits:
        return Traits(
            is_table=self._is_table,
            is_concurrent=self._is_table and self.source.threads > 1,
            is_chunked=True,
            names=tuple(self.source.schema),
            form=self.source.form,
        )

    def length(self) -> int | None:
        if self._is_table or self._chunks.is_counted:
            return int(self._chunks.bounds()[-1])
        return None

    def chunk_bounds(self) -> Indices:
        return self._chunks.bounds()

    def bytes_on_disk(self) -> int:
        return self._held.bytes_on_disk

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        names = wanted_names(self.source, columns)
        decoded = [name for name in names if (id(self.source), name) not in context.left_stored]
        reader = self.open_source(context, names, resume)
        return with_decoding(reader, self.source, decoded, context)

    def open_source(self, context: Pass, names: list[str], resume: ResumePoint) -> Reader:
        if not self._is_table:
            return _InOrder(context, self._chunks, names, resume)
        return TableReader(context, self._table_for(context, names), frozenset(names))

    def _table_for(self, context: Pass, names: list[str]) -> Table:
        if self._held.has(names):
            return self._held
        if context.is_lookup:
            return self._lookups.table(self._chunks, names)
        if not context.is_scattered:
            sizes = self._chunks.sizes(names)
            if context.lanes:
                require_room(self, sizes, context)
                return UncachedChunks(self._chunks)
            # Tasks that are under way may still be in the chunk before, or in many small ones.
            needed = (int(sizes.max(initial=0)) + 4 * CHUNK_BYTES) * (self.source.threads + 1)
            if needed <= max(memory.MEMORY_LIMIT, _own_memory() / 2):
                pool = None if context.is_peek else pool_of(context)
                return CachedChunks(self._chunks, names, needed, pool)
        self._held.hold(names)
        return self._held


def require_room(node: Node, sizes: Indices, context: Pass) -> None:
    """Raise if a rank's lanes cannot hold the node's chunks, which take so many bytes each."""
    lanes, ranks = context.lanes, max(context.ranks, 1)
    count = min(2 * lanes // math.gcd(lanes, ranks), len(sizes))
    needed, room = int(np.sort(sizes)[len(sizes) - count :].sum()), _own_memory()
    if needed > room:
        fix = "Pass a smaller number, which the number of ranks divides"
        if int(sizes.max()) * min(2, len(sizes)) > room:
            fix = "Write the data in smaller files or row groups, or use shuffle(buffer_size=)"
        raise PipelineError(
            f"shuffle(chunks={lanes}) on {ranks} rank{'s' * (ranks > 1)} would hold {count} "
            f"chunks of {node!r} in each, with those read ahead. They take about "
            f"{needed / 1e9:,.1f} GB, and {room / 1e9:,.1f} GB of memory is available. {fix}."
        )


def _own_memory() -> float:
    return available_memory() / ranks_on_this_host()


class _InOrder(Window):
    """Its resume point is a chunk and that chunk's first row, so that a resume counts nothing."""

    def __init__(self, context: Pass, chunks: Chunks, names: list[str], resume: ResumePoint):
        chunk, first = resume or (0, 0)
        self._chunk: int = chunk
        super().__init__(context, first, resume, ahead=1)
        self._chunks, self._names, self._pool = chunks, names, pool_of(context)
        self._pool.size = max(self._pool.size, chunks.source.threads)
        self._chunk_start = first
        self._blocks: Generator[tuple[Mapping[int, int], Block], None, None] | None = None

    def available(self, start: int, stop: int) -> int:
        if start > self.end and self._chunks.is_counted:
            self._skip_to(start)
        return super().available(start, stop)

    def _skip_to(self, row: int) -> None:
        bounds = self._chunks.bounds()
        chunk = int(np.searchsorted(bounds[:-1], row, side="right")) - 1
        # A running pass has read the nearest chunks ahead already.
        if chunk > self._chunk + (0 if self._blocks is None else self._chunks.source.threads):
            self.close()
            self._blocks, self._chunk = None, chunk
            self._chunk_start = self.end = int(bounds[chunk])

    def pull(self) -> Pulled | None:
        if self._blocks is None:
            self._blocks = self._chunks.blocks(self._chunk, self._names)
        with running_on(self._pool):
            counts, block = next(self._blocks, (None, {}))
        if counts is None:
            return None
        ends, points = [self.end], list[ResumePoint]()
        for chunk, count in counts.items():
            if chunk != self._chunk:
                self._chunk, self._chunk_start = chunk, ends[-1]
            ends.append(ends[-1] + count)
            points.append([chunk, self._chunk_start] if chunk else None)

        def resume_point(position: int) -> ResumePoint:
            return points[bisect_left(ends, position, 1, len(points)) - 1]

        rows = np.arange(self.end, ends[-1])
        return Pulled(Chunk(block, rows, self._chunks.source.form), resume_point)

    def close(self) -> None:
        super().close()
        if self._blocks is not None:
            close_unless_running(self._blocks)
