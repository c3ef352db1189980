"""take and skip. After `shard`, they count the elements of each rank."""

from typing import Any

from feedline.core.engine.chunk import Task
from feedline.core.engine.node import Columns, Mark, Marker, Node, OrderStage, Reader, Relay
from feedline.core.engine.run import Pass
from feedline.core.errors import PipelineError
from feedline.schema.columns import Indices


class Take(OrderStage):
    name = "take"

    def __init__(self, parent: Node, count: int):
        super().__init__(parent)
        self._count = count * parent.traits.share.num_shards
        self.traits = parent.traits.after(endless=False)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        return _Taken(context.open(self.parent, columns, mark), self._count)

    def length(self) -> int | float | None:
        available = self.parent.length()
        return None if available is None else min(available, self._count)

    def settings(self) -> list[Any]:
        return [self._count]


class _Taken(Relay):
    def __init__(self, parent: Reader, count: int):
        super().__init__(parent)
        self._count = count

    def reach(self, start: int, stop: int) -> int:
        return self.parent.reach(min(start, self._count), min(stop, self._count))


class Skip(OrderStage):
    name = "skip"

    def __init__(self, parent: Node, count: int):
        if "shuffle" in parent.traits.history:
            raise PipelineError(
                "skip after a shuffle would leave out other rows in each epoch, so held-out rows "
                "would leak into training. Use split() before the shuffle, or iterator(state=) "
                "to resume."
            )
        super().__init__(parent)
        self._count = count * parent.traits.share.num_shards

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        return _Skipped(context.open(self.parent, columns, mark), self._count)

    def length(self) -> int | float | None:
        available = self.parent.length()
        return None if available is None else max(available - self._count, 0)

    def settings(self) -> list[Any]:
        return [self._count]


class _Skipped(Relay):
    def __init__(self, parent: Reader, count: int):
        super().__init__(parent)
        self._count = count

    def reach(self, start: int, stop: int) -> int:
        return max(self.parent.reach(start + self._count, stop + self._count) - self._count, 0)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions + self._count)

    def marker(self) -> Marker:
        marker = self.parent.marker()
        return lambda position: marker(position + self._count)
