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
from feedline.core._internal.stages.order.reorder import Reorder

_MOST_TASKS_AHEAD = 3


def in_large_chunks(node: Node, times: int = 16) -> Node:
    """Return the same rows in chunks that are some `times` as large, if the node only copies."""
    source = node
    while isinstance(source, Reorder | RearrangingStage):
        source = source.parent
    if isinstance(source, SourceNode) and isinstance(source.source, ArrayTable):
        return _LargeChunks(node, times)
    return node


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
