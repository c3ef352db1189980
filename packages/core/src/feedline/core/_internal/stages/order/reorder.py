"""The base of the stages that read a table in another order."""

import warnings

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.copies import changed
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage, walk
from feedline.core._internal.plan.reader import (
    ForwardingReader,
    Reader,
    ResumePoint,
    ResumePoints,
    no_resume_points,
)
from feedline.core._internal.plan.task import Task
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.cache import Cache
from feedline.core.files import available_memory
from feedline.samplers import Order
from feedline.schema.columns import Indices

_BLOCK_BYTES = 1 << 20
_LARGE_ROW_BYTES = 1 << 16


def count_of(table: Node) -> int:
    length = table.length()
    assert isinstance(length, int)
    return length


class Reorder(Stage):
    """Position `p` gives the parent's element `order(p)`. The parent is a table."""

    pins_batches = True
    is_scattered = True
    """Whether neighbouring positions may read rows from all over the parent."""

    def order(self, context: Pass) -> Order:
        raise NotImplementedError

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        if self.is_scattered:
            context = changed(context, is_scattered=True)
        parent = context.open(self.parent, columns)
        parent.available(0, count_of(self.parent))
        return _Reordered(parent, count_of(self), self.order(context))

    def warn_if_it_would_crawl(self, fix: str) -> None:
        """For a random order: a read from the disk for each row pays only if rows are large."""
        nodes = walk(self.parent, lambda node: isinstance(node, Cache))
        size, rows = sum(map(_bytes_on_disk, nodes)), count_of(self.parent)
        if _BLOCK_BYTES < size < rows * _LARGE_ROW_BYTES and size > available_memory():
            block_rows = 1 << (_BLOCK_BYTES * rows // size).bit_length()
            warnings.warn(
                f"{self.name}() reads rows from all over {size / 1e9:,.1f} GB, more than fits in "
                f"memory, and will be slow. {fix.format(block_rows=block_rows)}",
                stacklevel=2,
            )


def _bytes_on_disk(node: Node) -> int:
    if isinstance(node, Cache):
        return node.table().bytes_on_disk
    return node.bytes_on_disk() if isinstance(node, SourceNode) else 0


class _Reordered(ForwardingReader):
    def __init__(self, parent: Reader, length: int, order: Order):
        super().__init__(parent)
        self._length, self._order = length, order

    def available(self, start: int, stop: int) -> int:
        return min(stop, self._length)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(self._order(positions))

    def resume_points(self) -> ResumePoints:
        return no_resume_points
