"""Each rank's share of the rows, and other stages that only set a trait."""

from dataclasses import replace
from typing import Any

from feedline.core.engine.chunk import Task
from feedline.core.engine.node import (
    ENDLESS,
    Columns,
    Mark,
    Marker,
    Node,
    OrderStage,
    Reader,
    Relay,
)
from feedline.core.engine.run import Pass
from feedline.core.errors import PipelineError
from feedline.samplers import Share
from feedline.schema.columns import Indices


class _Setting(OrderStage):
    """A stage that leaves the order of all ranks together, and so the fingerprint, as it is."""

    def describe(self, pinned: bool = False) -> list[Any]:
        return self.parent.describe(pinned)


class Prefetch(_Setting):
    def __init__(self, parent: Node, count: int):
        super().__init__(parent)
        self.traits = parent.traits.after(prefetch=count)

    def __repr__(self) -> str:
        return f"prefetch({self.traits.prefetch})"


class Shard(_Setting):
    """Later stages go on counting all ranks' rows; `batch` or the driver picks this rank's."""

    def __init__(self, parent: Node, share: Share, even: bool):
        super().__init__(parent)
        self._share, outer = share, parent.traits.share
        both = Share(
            outer.num_shards * share.num_shards, outer.shard_id + outer.num_shards * share.shard_id
        )
        self.traits = parent.traits.after("shard", share=both, even=even, rank=both.shard_id)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        reader = context.open(self.parent, columns, mark)
        if not (self.traits.batch_levels and self.traits.even):
            return reader
        checked = _WholeRounds(reader, self.traits.share.num_shards)
        if isinstance(length := self.parent.length(), int):
            checked.check(length)
        return checked

    def __repr__(self) -> str:
        return f"shard({self._share.num_shards}, {self._share.shard_id})"


class _WholeRounds(Relay):
    def __init__(self, parent: Reader, ranks: int):
        super().__init__(parent)
        self._ranks = ranks

    def reach(self, start: int, stop: int) -> int:
        end = self.parent.reach(start, stop + self._ranks)
        if end < stop + self._ranks:
            self.check(end)
        return min(end, stop)

    def check(self, batches: int) -> None:
        if batches % self._ranks:
            raise PipelineError(
                f"{batches} batches cannot give {self._ranks} ranks equally many steps. "
                "Put shard before batch, or pass even=False."
            )


class OwnRows(OrderStage):
    """This rank's elements alone, for a stage that cannot keep count of the other ranks'."""

    name = "own_rows"
    pins_batches = True

    def __init__(self, parent: Node, stage: str):
        super().__init__(parent)
        self.traits = parent.traits.streamed(stage).after(is_table=parent.traits.is_table)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        parent = replace(context, shift=0).open(self.parent, columns, mark)
        return _Strided(parent, self.parent.traits.share)

    def length(self) -> int | float | None:
        total = self.parent.length()
        return (
            total
            if total is None or total == ENDLESS
            else self.parent.traits.share.count(int(total))
        )

    def settings(self) -> list[Any]:
        return [self.parent.traits.share.num_shards]

    def contents(self) -> object:
        return self.parent.traits.share.shard_id

    def __repr__(self) -> str:
        return ""


class _Strided(Relay):
    def __init__(self, parent: Reader, share: Share):
        super().__init__(parent)
        self._share = share

    def reach(self, start: int, stop: int) -> int:
        ranks = self._share.num_shards
        return self._share.count(self.parent.reach(start * ranks, stop * ranks))

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions * self._share.num_shards + self._share.shard_id)

    def marker(self) -> Marker:
        marker = self.parent.marker()
        return lambda position: marker(position * self._share.num_shards)


def own_rows(node: Node, stage: str) -> Node:
    return node if node.traits.share.num_shards == 1 else OwnRows(node, stage)
