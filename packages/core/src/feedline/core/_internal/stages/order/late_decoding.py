"""Keeping images and other encoded columns as they are stored, while lanes hold their chunks."""

from collections.abc import Sequence

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.plan.reader import Reader
from feedline.core._internal.plan.source import Source
from feedline.core._internal.sources.chunked_node import ChunkedNode
from feedline.core._internal.sources.decoding import with_decoding
from feedline.core._internal.stages.user.encoded import encoded_sources
from feedline.schema import Schema


class LateDecoding:
    """The encoded columns of a node that nothing looks at before the shuffle."""

    def __init__(self, node: Node, columns: Columns, context: Pass):
        sources = {id(n.source): n.source for n in walk(node) if isinstance(n, ChunkedNode)}
        self._context = context
        self._columns: dict[str, _Origin] = {}
        self.left_stored: frozenset[tuple[int, str]] = frozenset()
        if not any(source.encoded_columns for source in sources.values()):
            return
        for name in node.traits.names or ():
            found = encoded_sources(node, name) if columns is None or name in columns else ()
            if not found or any(each[0] not in sources for each in found):
                continue
            features = [sources[number].schema[own] for number, own in found]
            is_alike = all(feature == features[0] for feature in features)
            if is_alike and context.left_encoded.isdisjoint(found):
                own_sources = [sources[number] for number, _ in found]
                self._columns[name] = _Origin(Schema({name: features[0]}), own_sources)
                self.left_stored = self.left_stored.union(found)

    def decoded(self, reader: Reader) -> Reader:
        for name, origin in self._columns.items():
            reader = with_decoding(reader, origin, [name], self._context)
        return reader


class _Origin(Source):
    """Stands for the sources of one column, under the name that the column has by now."""

    def __init__(self, schema: Schema, sources: Sequence[Source]):
        self.schema, self.encoded_columns, self._sources = schema, tuple(schema), sources

    def place(self, row: int) -> str:
        if len(self._sources) == 1:
            return self._sources[0].place(row)
        return f"row {row} of {' or '.join(sorted(map(repr, self._sources)))}"
