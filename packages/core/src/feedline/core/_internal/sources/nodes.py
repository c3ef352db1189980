"""Tables and streams as the first node of a pipeline."""

import os
from collections.abc import Generator, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np

from feedline.core._internal.engine.threads import pool_of, running_on
from feedline.core._internal.engine.window import GeneratorWindow, Pulled
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.source import Source, Stacking, Stream, Table
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.sources.borrowed import lending
from feedline.core._internal.sources.chunk_reading import bounds_of
from feedline.core._internal.sources.decoding import with_decoding
from feedline.core._internal.sources.foreign import unwrapped
from feedline.core._internal.store.stamps import file_stamps
from feedline.core.files._local import FileIdentity
from feedline.schema import Schema
from feedline.schema.columns import Indices, row_count
from feedline.schema.trees import leaves

_STREAM_TASKS_AHEAD = 1


class SourceNode(Node):
    """A cache goes stale with the files at `paths`, however the source refers to them."""

    name = "source"

    def __init__(self, source: Source, paths: Sequence[str] = ()):
        self.source, self._paths = source, paths
        super().__init__()

    def derive_traits(self) -> Traits:
        source = self.source
        traits = Traits(names=tuple(source.schema), form=source.form)
        if isinstance(source, Table):
            return traits.after(is_concurrent=source.threads > 1)
        if isinstance(source, Stream) and source.seed is not None:
            traits = traits.randomised(EpochCounter(), Fact.SHUFFLED)
        return traits.streamed()

    def derive_schema(self) -> Schema:
        return self.source.schema

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        names = wanted_names(self.source, columns)
        wants_files = any((id(self.source), name) in context.left_encoded for name in names)
        if not wants_files and (decoded := self.source.already_decoded()) is not None:
            return TableReader(context, decoded, columns)
        return with_decoding(self.open_source(context, names, resume), self.source, names, context)

    def open_source(self, context: Pass, names: list[str], resume: ResumePoint) -> Reader:
        if isinstance(self.source, Table):
            return TableReader(context, lending(self.source, context), frozenset(names))
        stream = self.source
        assert isinstance(stream, Stream)
        if stream.seed is not None:
            stream = stream.shuffled(context.key("source", stream.seed))
        return _StreamReader(context, stream, names)

    def length(self) -> int | None:
        return len(self.source) if isinstance(self.source, Table) else None

    def chunk_bounds(self) -> Indices | None:
        lengths = self.source.chunk_lengths if isinstance(self.source, Table) else None
        return None if lengths is None else bounds_of(lengths)

    def bytes_on_disk(self) -> int:
        """Return the size of the files from which it gathers rows."""
        return self.source.bytes_on_disk if isinstance(self.source, Table) else 0

    def settings(self) -> list[Any]:
        return [self.source.fingerprint()]

    def short_settings(self) -> list[Any]:
        return [self.source.short_fingerprint()]

    def _is_built_in(self) -> bool:
        return type(unwrapped(self.source)).__module__.startswith("feedline.")

    def cache_inputs(self) -> object:
        schema = schema_inputs(self.source.schema)
        if self._is_built_in():
            return self.source.identity(), schema
        stamps = file_stamps(set(self._paths), True, os.devnull)
        return [FileIdentity(path, stamp) for path, stamp in stamps.items()], schema

    def user_code(self) -> object:
        return None if self._is_built_in() else [self.source.identity()]

    def stacked(self, stacking: Stacking) -> Node | None:
        source = self.source.stacked(stacking)
        return None if source is None else self.with_source(source)

    def with_source(self, source: Source) -> "SourceNode":
        return SourceNode(source, self._paths)

    def __repr__(self) -> str:
        return repr(self.source)


def schema_inputs(schema: Schema) -> list[object]:
    """Return its JSON, and the features whose code may change while that stays the same."""
    features = (leaf.feature for leaf in leaves(schema))
    own = [feature for feature in features if not feature.__module__.startswith("feedline.")]
    return [schema.to_json(), *own]


def wanted_names(source: Source, columns: Columns) -> list[str]:
    """Return the wanted columns in the source's order, and at least one to count the rows by."""
    names = list(source.schema)
    return names if columns is None else [name for name in names if name in columns] or names[:1]


class _Turns:
    """Keeps a table to its own number of threads, in a pool that has more."""

    def __init__(self, count: int):
        self._free: SimpleQueue[None] = SimpleQueue()  # A Semaphore is ten times as slow.
        for _ in range(count):
            self._free.put(None)

    def __enter__(self) -> None:
        self._free.get()

    def __exit__(self, *_: object) -> None:
        self._free.put(None)

    def close(self) -> None:
        pass


class TableReader(Reader):
    def __init__(self, context: Pass, table: Table, columns: Columns):
        self._table, self._names = table, wanted_names(table, columns)
        self._chunk_size = table.rows_per_gather(self._names)
        self._turns = context.resources.shared(id(table), lambda: _Turns(table.threads))
        # A cache's own thread has the rows to store, and is better spared their copying.
        is_quick = not (context.is_scattered or context.is_remembered)
        is_quick = is_quick and table.is_quick_in_order(self._names)
        self._tasks_ahead = 0 if is_quick or table.threads <= 1 else table.threads + 1
        pool = pool_of(context)
        pool.size = max(pool.size, table.threads)  # It may wait for a disk or a network.

    def available(self, start: int, stop: int) -> int:
        return self._table.count_up_to(stop)

    def plan(self, positions: Indices) -> Task:
        table = self._table

        def gather() -> Chunk:
            with self._turns:
                return Chunk(table.gather(positions, self._names), positions, table.form)

        return Task(gather) if table.threads > 1 else Task.of_user_code(gather)

    def chunk_size(self) -> int:
        return self._chunk_size

    def tasks_ahead(self) -> int:
        return self._tasks_ahead


class _StreamReader(GeneratorWindow):
    def __init__(self, context: Pass, stream: Stream, names: list[str]):
        # Another's stream may wait for its rows, so it is asked for no more than are needed.
        is_built_in = type(unwrapped(stream)).__module__.startswith("feedline.")
        super().__init__(
            context, _numbered(stream, names), _STREAM_TASKS_AHEAD if is_built_in else 0
        )
        self._pool = pool_of(context)

    def pull(self) -> Pulled | None:
        with running_on(self._pool):
            return super().pull()


def _numbered(stream: Stream, names: list[str]) -> Generator[Pulled, None, None]:
    first = 0
    for block in stream.blocks(names):
        count = row_count(block)
        yield Pulled(Chunk(block, np.arange(first, first + count), stream.form))
        first += count
