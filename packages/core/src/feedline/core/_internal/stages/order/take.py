"""The first elements. After `shard`, it counts those of each rank."""

from typing import Any

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length, Node, Stage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.schema.columns import Indices


class Take(Stage):
    name = "take"

    def __init__(self, parent: Node, count: int):
        self._count = count * parent.traits.share.num_shards
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        # Listing all the rows that a filter keeps would read far more than these few.
        return traits.without(
            Fact.ENDLESS, takes=(*traits.takes, self._count), is_indexable=traits.is_table
        )

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return _Taken(context.open(self.parent, columns, resume), self._count)

    def length(self) -> Length:
        available = self.parent.length()
        return None if available is None else min(available, self._count)

    def chunk_bounds(self) -> Indices | None:
        bounds = self.parent.chunk_bounds()
        return None if bounds is None else bounds.clip(0, min(self._count, int(bounds[-1])))

    def settings(self) -> list[Any]:
        return [self._count]


class _Taken(ForwardingReader):
    def __init__(self, parent: Reader, count: int):
        super().__init__(parent)
        self._count = count

    def available(self, start: int, stop: int) -> int:
        return self.parent.available(min(start, self._count), min(stop, self._count))
