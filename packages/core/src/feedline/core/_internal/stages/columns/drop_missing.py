"""Without the rows that have gaps."""

from typing import Any

from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import VERDICT, Lineage
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.verdicts import Filter
from feedline.schema.columns import missing_rows


def drop_missing(parent: Node, names: tuple[str, ...] | None) -> Node:
    return Filter(_Completeness(own_rows(parent, _Completeness.name), names))


class _Completeness(RowStage):
    name = "drop_missing"

    def __init__(self, parent: Node, names: tuple[str, ...] | None):
        parent.traits.require(names or (), self.name)
        self._names = names
        self.lineage = Lineage(parent.traits.names if names is None else names, [VERDICT])
        super().__init__(parent)

    def apply(self, chunk: Chunk) -> Chunk:
        checked = chunk.block if self._names is None else pick(chunk.block, self._names, self.name)
        arrays = {n: collated(c, n) if isinstance(c, list) else c for n, c in checked.items()}
        return chunk.with_block(chunk.block | {VERDICT: ~missing_rows(arrays)})

    def settings(self) -> list[Any]:
        return list(self._names or ())
