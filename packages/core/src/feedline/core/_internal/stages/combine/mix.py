"""Several datasets as one, in a random order by weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length, Node
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.traits import ENDLESS, Fact, Traits
from feedline.core._internal.stages.combine.draws import Draws, RoundStart
from feedline.core._internal.stages.combine.lane_mix import Groups, LaneMix, common_lanes
from feedline.core._internal.stages.combine.multi_input import SameColumns
from feedline.core.errors import PipelineError
from feedline.samplers.keys import checked_seed


class Mix(SameColumns):
    name = "mix"
    pins_batches = True
    keeps_shares = False

    def __init__(
        self, parents: Sequence[Node], weights: Sequence[float] | None, seed: int, stop: str
    ):
        given = np.ones(len(parents)) if weights is None else np.array(weights, np.float64)
        are_valid = (np.isfinite(given) & (given >= 0)).all() and given.any()
        if given.shape != (len(parents),) or not are_valid:
            raise PipelineError(
                f"mix needs one weight for each of its {len(parents)} datasets, none negative "
                f"and not all zero; got {weights}"
            )
        if stop not in ("all", "first"):
            raise ValueError(f"stop must be 'all' or 'first', got {stop!r}")
        self._weights, self._seed = given[given > 0], checked_seed(seed)
        self._stops_at_first, self._counter = stop == "first", EpochCounter()
        super().__init__([parent for parent, weight in zip(parents, given, strict=True) if weight])

    def derive_traits(self) -> Traits:
        traits = super().derive_traits().streamed()
        if self._stops_at_first and not all(parent.traits.is_endless for parent in self.parents):
            traits = traits.without(Fact.ENDLESS)
        return traits.randomised(self._counter, Fact.MIXED | Fact.SHUFFLED)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        self.learn_order_of_columns()
        count = len(self.parents)
        number, start, taken, own_resumes = resume or (0, 0, [0] * count, [None] * count)
        readers = [
            self.open_input(context.of_input(n), parent, columns, own)
            for n, (parent, own) in enumerate(zip(self.parents, own_resumes, strict=True))
        ]
        first = RoundStart(number, start, np.array(taken, np.int64))
        key = context.key("mix", self._seed)
        lanes = common_lanes(self.parents)
        if lanes == 1:
            return Draws(readers, self._weights, key, first, self._stops_at_first)
        groups = [Groups(*each, lanes) for each in zip(readers, self.parents, strict=True)]
        draws = Draws(groups, self._weights, key, first, self._stops_at_first)
        return LaneMix(groups, draws, lanes)

    def length(self) -> Length:
        if not self._stops_at_first:
            return super().length()
        return ENDLESS if self.traits.is_endless else None

    def settings(self) -> list[Any]:
        return [self._weights.tolist(), self._seed, *(["first"] if self._stops_at_first else [])]
