"""Tables and streams as the first node of a pipeline."""

from collections.abc import Generator
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Chunk, Task
from feedline.core.engine.features import hidden_by_arrays
from feedline.core.engine.node import Columns, Mark, Node, Reader, Traits
from feedline.core.engine.run import Pass
from feedline.core.engine.threads import Team
from feedline.core.engine.window import Window
from feedline.core.sources.protocols import Source, Stacking, Stream, Table
from feedline.schema import Feature, Schema
from feedline.schema.columns import Indices, row_count


class SourceNode(Node):
    name = "source"

    def __init__(self, source: Source):
        self.source = source
        self.traits = Traits(isinstance(source, Table), tuple(source.schema), source.form)
        if isinstance(source, Stream) and source.seed is not None:
            self.traits = self.traits.randomised("shuffle")

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        if isinstance(self.source, Table):
            return TableReader(context, self.source, columns)
        stream = self.source
        assert isinstance(stream, Stream)
        if stream.seed is not None:
            stream = stream.shuffled(context.key("source", stream.seed))
        return Window(context, _numbered(stream, _names(stream, columns)))

    def schema(self) -> Schema:
        return self.source.schema

    def features_as_read(self) -> dict[str, Feature]:
        schema, rules = self.source.schema, self.source.gap_rules()
        return hidden_by_arrays(schema) | {n: schema[n].with_gaps([r]) for n, r in rules.items()}

    def length(self) -> int | None:
        return len(self.source) if isinstance(self.source, Table) else None

    def bytes_on_disk(self) -> int:
        return self.source.bytes_on_disk if isinstance(self.source, Table) else 0

    def settings(self) -> list[Any]:
        return [self.source.fingerprint()]

    def contents(self) -> object:
        from feedline.core.identity import schema_parts

        return self.source.identity(), *schema_parts(self.source.schema)

    def stacked(self, stacking: Stacking) -> Node | None:
        source = self.source.stacked(stacking)
        return None if source is None else SourceNode(source)

    def __repr__(self) -> str:
        return repr(self.source)


class TableReader(Reader):
    def __init__(self, context: Pass, table: Table, columns: Columns):
        self._table, self._resources = table, context.resources
        self._names = _names(table, columns)
        self._grain = table.rows_per_gather(self._names)

    def reach(self, start: int, stop: int) -> int:
        return self._table.count_up_to(stop)

    def plan(self, positions: Indices) -> Task:
        table = self._table

        def gather() -> Chunk:
            return Chunk(table.gather(positions, self._names), positions, table.form)

        if table.threads <= 1 or len(positions) <= self._grain // 16:
            return Task(gather, detached=table.threads > 1)
        return Task(self._resources.shared(id(table), lambda: Team(table.threads)).submit(gather))

    def grain(self) -> int:
        return self._grain

    def ahead(self) -> int:
        return 2 * self._table.threads if self._table.threads > 1 else 0


def _names(source: Source, columns: Columns) -> list[str]:
    """The wanted columns in the source's order; at least one, since rows are counted by them."""
    names = list(source.schema)
    return names if columns is None else [name for name in names if name in columns] or names[:1]


def _numbered(stream: Stream, names: list[str]) -> Generator[Chunk, None, None]:
    first = 0
    for block in stream.blocks(names):
        if count := row_count(block):
            yield Chunk(block, np.arange(first, first + count), stream.form)
            first += count
