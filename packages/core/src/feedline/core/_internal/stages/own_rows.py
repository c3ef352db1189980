"""One rank's elements alone, with positions of their own."""

from dataclasses import replace
from typing import Any

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length, Node, Stage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint, ResumePoints
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import ENDLESS, WHOLE, Traits
from feedline.samplers import Share
from feedline.schema.columns import Indices


def own_rows(node: Node, stage: str) -> Node:
    """Return this rank's elements alone, for a `stage` that cannot keep count of the others'."""
    return node if node.traits.share == WHOLE else OwnRows(node, stage)


class OwnRows(Stage):
    name = "own_rows"
    pins_batches = True

    def __init__(self, parent: Node, stage: str):
        self._stage = stage
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits.of_own_rows()
        return traits.after(uneven_after=self._stage) if traits.is_even else traits

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        parent = replace(context, shift=0).open(self.parent, columns, resume)
        return _Strided(parent, self.parent.traits.share)

    def length(self) -> Length:
        total = self.parent.length()
        if total is None or total == ENDLESS:
            return total
        return self.parent.traits.share.count(int(total))

    def settings(self) -> list[Any]:
        return [self.parent.traits.share.num_shards]

    def cache_inputs(self) -> object:
        return self.parent.traits.share.shard_id

    def __repr__(self) -> str:
        return ""


class _Strided(ForwardingReader):
    def __init__(self, parent: Reader, share: Share):
        super().__init__(parent)
        self._share = share

    def available(self, start: int, stop: int) -> int:
        ranks = self._share.num_shards
        return self._share.count(self.parent.available(start * ranks, stop * ranks))

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions * self._share.num_shards + self._share.shard_id)

    def resume_points(self) -> ResumePoints:
        parents = self.parent.resume_points()
        return lambda position: parents(position * self._share.num_shards)
