"""All but the first elements. After `shard`, it counts those of each rank."""

from typing import Any

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length, Node, Stage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint, ResumePoints
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.task import Task
from feedline.schema.columns import Indices


class Skip(Stage):
    name = "skip"

    def __init__(self, parent: Node, count: int):
        check_rules(self.name, parent.traits)
        self._count = count * parent.traits.share.num_shards
        super().__init__(parent)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return _Skipped(context.open(self.parent, columns, resume), self._count)

    def length(self) -> Length:
        available = self.parent.length()
        return None if available is None else max(available - self._count, 0)

    def chunk_bounds(self) -> Indices | None:
        bounds = self.parent.chunk_bounds()
        return None if bounds is None else (bounds - self._count).clip(0)

    def settings(self) -> list[Any]:
        return [self._count]


class _Skipped(ForwardingReader):
    def __init__(self, parent: Reader, count: int):
        super().__init__(parent)
        self._count = count

    def available(self, start: int, stop: int) -> int:
        return max(self.parent.available(start + self._count, stop + self._count) - self._count, 0)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions + self._count)

    def resume_points(self) -> ResumePoints:
        parents = self.parent.resume_points()
        return lambda position: parents(position + self._count)
