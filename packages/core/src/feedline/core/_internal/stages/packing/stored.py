"""Packed columns that come straight from a chunked source, which can then help with the plan."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from feedline.core._internal.plan.node import Node
from feedline.core._internal.sources.chunked import ChunkedTable
from feedline.core._internal.sources.chunked_node import ChunkedNode
from feedline.core._internal.stages.columns.rearranging import RearrangingStage
from feedline.core._internal.stages.prefetch import Prefetch


class StoredColumns(NamedTuple):
    source: ChunkedTable
    names: list[str]
    """The names that the columns have in the source."""

    def kept(self, settings: Any, find: Callable[[], bytes]) -> bytes:
        """Return a fact about the columns from the source's index, which it must have."""
        source = self.source
        assert source.keep_fact is not None
        features = [repr(source.schema[name]) for name in self.names]
        rows = [source.short_fingerprint(), int(sum(source.chunk_lengths))]
        return source.keep_fact([settings, self.names, features, rows], find)


def stored_columns(node: Node, names: Sequence[str]) -> StoredColumns | None:
    """Return where the columns are stored, if the stages on the way only choose or name them."""
    while isinstance(node, RearrangingStage | Prefetch):
        if any(map(node.lineage.may_write, names)):
            return None
        node, names = node.parent, list(map(node.lineage.old_name, names))
    if not isinstance(node, ChunkedNode) or set(names).intersection(node.source.encoded_columns):
        return None
    return StoredColumns(node.source, list(names))
