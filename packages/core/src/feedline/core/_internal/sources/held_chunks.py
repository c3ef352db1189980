"""Gathering rows from all over a chunked source, whose columns are therefore decoded once."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain

import numpy as np

from feedline.core._internal.plan.chunk import size_in_bytes
from feedline.core._internal.plan.source import rows_per_chunk
from feedline.core._internal.sources.chunk_reading import Chunks
from feedline.core._internal.sources.chunk_tables import ChunkTable
from feedline.core._internal.store import memory
from feedline.core._internal.store.table import Part
from feedline.core._transient import HasTransients
from feedline.schema import Block
from feedline.schema.columns import Indices, Parts, row_count


class _InMemory:
    """Decoded blocks, which are read as one without being joined."""

    files = ()

    def __init__(self, blocks: list[Block]):
        self._blocks = blocks
        self._parts: dict[tuple[str, ...], Parts[Block]] = {}
        self._sizes: dict[str, int] = {}

    def size(self, columns: Sequence[str]) -> int:
        for name in set(columns) - self._sizes.keys():
            self._sizes[name] = sum(size_in_bytes(block[name]) for block in self._blocks)
        return sum(self._sizes[name] for name in columns)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if (names := tuple(columns)) not in self._parts:
            self._parts[names] = Parts([{n: block[n] for n in names} for block in self._blocks])
        return self._parts[names].take_joined(indices)


class HeldChunks(ChunkTable, HasTransients):
    """Keeps each column from its first use on: in memory, or past a limit in temporary files."""

    _transients = ("_lock", "_holders")

    def __init__(self, chunks: Chunks):
        super().__init__(chunks)
        narrowed = chunks.source.narrowed()
        self._stored = chunks if narrowed is chunks.source else Chunks(narrowed)
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._holders: dict[str, _InMemory | Part] = {}

    @property
    def bytes_on_disk(self) -> int:  # type: ignore[override]
        return sum(file.size for holder in set(self._holders.values()) for file in holder.files)

    def has(self, names: Sequence[str]) -> bool:
        return all(name in self._holders for name in names)

    def hold(self, names: Sequence[str]) -> None:
        """Decode those of the columns that are not held yet, in one pass."""
        with self._lock:
            missing = [name for name in names if name not in self._holders]
            if missing:
                with closing(self._stored.blocks(0, missing)) as numbered:
                    holder = _held(block for _, block in numbered if row_count(block))
                self._holders |= dict.fromkeys(missing, holder)

    def _by_holder(self, columns: Sequence[str]) -> dict[_InMemory | Part, list[str]]:
        groups: dict[_InMemory | Part, list[str]] = {}
        for name in columns:
            groups.setdefault(self._holders[name], []).append(name)
        return groups

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block: Block = {}
        for holder, names in self._by_holder(columns).items():
            block |= holder.gather(indices, names)
        for name in () if self._stored is self.chunks else columns:
            if (feature := self.schema[name]) != self._stored.source.schema[name]:
                block[name] = np.asarray(block[name], feature.dtype)
        return {name: block[name] for name in columns}

    def rows_per_gather(self, columns: Sequence[str]) -> int:
        size = sum(holder.size(names) for holder, names in self._by_holder(columns).items())
        return rows_per_chunk(size // max(len(self), 1))


def _held(blocks: Iterator[Block]) -> _InMemory | Part:
    kept: list[Block] = []
    size = 0
    for block in blocks:
        kept.append(block)
        size += size_in_bytes(block)
        if size > memory.MEMORY_LIMIT:
            return memory.hold(chain(_handed_over(kept), blocks), spills=True)
    return _InMemory(kept)


def _handed_over(blocks: list[Block]) -> Iterator[Block]:
    """Empty the list on the way, so that each block is freed once it has been written."""
    blocks.reverse()
    while blocks:
        yield blocks.pop()
