"""Larger chunks for a pass that only copies rows from memory, and keeps what it reads.

Such a pass has a usual chunk done in less time than it takes to hand that to another thread.
"""

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.sources.arrays import ArrayTable
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.columns.rearranging import RearrangingStage
from feedline.core._internal.stages.order.reorder import Reorder, count_of

_MOST_TASKS_AHEAD = 3
_MOST_CHUNKS_IN_ONE = 64


def in_large_chunks(node: Node, times: int = 16) -> Node:
    """Return the same rows in chunks that are some `times` as large, if the node only copies."""
    return _LargeChunks(node, times) if _only_copies(node) else node


def in_one_chunk(node: Node, reader: Reader) -> Reader:
    """Return a reader that gives all rows at once, if the node only copies and they are few.

    Such a chunk needs no second copy to be joined. Several large ones would only cost memory.
    """
    if _only_copies(node) and count_of(node) <= _MOST_CHUNKS_IN_ONE * reader.chunk_size():
        return _Enlarged(reader, _MOST_CHUNKS_IN_ONE)
    return reader


def _only_copies(node: Node) -> bool:
    while isinstance(node, Reorder | RearrangingStage):
        node = node.parent
    return isinstance(node, SourceNode) and isinstance(node.source, ArrayTable)


class _LargeChunks(Stage):
    def __init__(self, parent: Node, times: int):
        self._times = times
        super().__init__(parent)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return _Enlarged(super().open(context, columns, resume), self._times)


class _Enlarged(ForwardingReader):
    def __init__(self, parent: Reader, times: int):
        super().__init__(parent)
        self._times = times

    def chunk_size(self) -> int:
        return self.parent.chunk_size() * self._times

    def tasks_ahead(self) -> int:
        return min(self.parent.tasks_ahead(), _MOST_TASKS_AHEAD)
