"""Running a whole pipeline on a thread of its own. The iterator does that; this only notes it."""

from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.traits import Traits
from feedline.schema.columns import Indices


class Prefetch(Stage):
    def __init__(self, parent: Node, count: int):
        self._count = count
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        return self.parent.traits.after(prefetch=self._count)

    def chunk_bounds(self) -> Indices | None:
        return self.parent.chunk_bounds()

    def __repr__(self) -> str:
        return f"prefetch({self._count})"
