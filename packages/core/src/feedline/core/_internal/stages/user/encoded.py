"""Letting the encoded values of a source reach a stage that decodes them itself."""

import numpy as np

from feedline.core._internal.plan.chunk import join
from feedline.core._internal.plan.node import Node, Stage, walk
from feedline.core._internal.plan.reader import ForwardingReader, Reader
from feedline.core._internal.plan.task import Task
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.verdicts import Filter
from feedline.schema.columns import Indices

_MOST_CHUNKS = 16


def encoded_sources(node: Node, name: str) -> frozenset[tuple[int, str]]:
    """Return what to add to a pass's `left_encoded`, so that `node` gives a column as `Encoded`.

    It is empty unless all the column's rows come from such sources, and nothing looks at them.
    """
    found: set[tuple[int, str]] = set()
    others: list[Node] = []
    seen, pending = set(), [(node, name)]
    while pending:
        node, name = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        if isinstance(node, SourceNode) and name in node.source.encoded_columns:
            found.add((id(node.source), name))
        elif not node.parents or not _only_moves(node, name):
            return frozenset()
        old_name = node.lineage.old_name(name)
        for parent in node.parents:
            if parent.traits.names is None or old_name in parent.traits.names:
                pending.append((parent, old_name))
            else:
                others.append(parent)
    # Another input of a `zip` may read the same source, and needs its columns decoded.
    shared = {id(n.source) for other in others for n in walk(other) if isinstance(n, SourceNode)}
    return frozenset() if any(source in shared for source, _ in found) else frozenset(found)


def _only_moves(node: Node, name: str) -> bool:
    if node.lineage.touches([name]) or (node.traits.batch_levels and node.name != "batch"):
        return False
    return not isinstance(node, Stage) or node.passes_rows_on or isinstance(node, Filter)


class InPieces(ForwardingReader):
    """Makes a large batch piece by piece, since its files may take far more memory than it does."""

    def __init__(self, parent: Reader, files: Reader):
        super().__init__(parent)
        self._files = files

    def plan(self, positions: Indices) -> Task:
        count = -(-len(positions) // (_MOST_CHUNKS * self._files.chunk_size()))
        if count <= 1:
            return self.parent.plan(positions)
        return Task.combine(list(map(self.parent.plan, np.array_split(positions, count))), join)
