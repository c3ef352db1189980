"""Leaving rows out. A filter is two nodes: a judge that adds verdicts, and `Filter`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine._rows import elements
from feedline.core._internal.engine.regroup import Expander
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import VERDICT
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.regrouping import RegroupingStage
from feedline.core._internal.stages.repeatable import require_repeatable
from feedline.core.errors import UserCodeError
from feedline.schema.columns import Indices, gather, row_count
from feedline.schema.errors import excerpt


def take_verdicts(chunk: Chunk, judge: Node) -> NDArray[np.bool_]:
    """Remove the verdicts from a chunk, and return them."""
    return _as_mask(chunk.block.pop(VERDICT), len(chunk), chunk, judge)


def require_same_verdicts(judge: Node, ranks: int = 0) -> None:
    require_repeatable(judge, frozenset([VERDICT]), lambda chunk: chunk.block[VERDICT], ranks)


def _as_mask(verdicts: Any, count: int, chunk: Chunk, judge: Node) -> NDArray[np.bool_]:
    if isinstance(verdicts, list) and all(np.size(verdict) == 1 for verdict in verdicts):
        verdicts = np.array([bool(verdict) for verdict in verdicts])
    if not isinstance(verdicts, np.ndarray) or verdicts.size != count:
        raise UserCodeError(
            f"{judge!r} must return one truth value for each row, but from row {chunk.rows[0]} on "
            f"it returned {excerpt(verdicts)}"
        )
    return verdicts.reshape(-1).astype(bool, copy=False)


class Filter(RegroupingStage):
    """Keeps the elements that its parent judged true, or `within_batches` the rows of each."""

    name = "keep"

    def __init__(self, judge: Stage, within_batches: bool = False):
        check_rules(judge.name, judge.traits)
        self.within_batches = within_batches and bool(judge.traits.batch_levels)
        super().__init__(judge)

    def derive_traits(self) -> Traits:
        before, traits = self.parent.traits, super().derive_traits()
        if not self.within_batches:
            return traits.after(is_indexable=before.is_indexable and not before.is_endless)
        return traits.after(leading=(None, *before.leading[1:])) if before.leading else traits

    def require_same_choices(self, ranks: int) -> None:
        require_same_verdicts(self.parent, ranks)

    def regrouper(self, context: Pass) -> Expander:
        return Expander(self._kept_within_batches if self.within_batches else self._kept)

    def _kept(self, chunk: Chunk) -> tuple[Chunk, Indices]:
        places = np.flatnonzero(take_verdicts(chunk, self.parent))
        return chunk if len(places) == len(chunk) else chunk.gather(places), places

    def _kept_within_batches(self, chunk: Chunk) -> tuple[Chunk, Indices]:
        verdicts: Any = chunk.block.pop(VERDICT)
        batches, places = [], []
        for place, batch in enumerate(elements(chunk.block, len(chunk))):
            mask = _as_mask(verdicts[place], row_count(batch), chunk, self.parent)
            if mask.any():
                batches.append(gather(batch, np.flatnonzero(mask)))
                places.append(place)
        block: Any = {name: [batch[name] for batch in batches] for name in chunk.block}
        origins = np.array(places, np.int64)
        return Chunk(block, chunk.rows[origins], chunk.form), origins

    def __repr__(self) -> str:
        return ""
