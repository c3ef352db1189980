"""Running a user's generator so that all ranks get the same rows, or noting that they may not."""

import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import TypeVar

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.sources.unseeded import seeds_from
from feedline.core._internal.workers.randomness import GlobalRandomState
from feedline.samplers.keys import derive_key

T = TypeVar("T")


class Seeds:
    """The random generators of one run of a source, in the states that all ranks give them."""

    def __init__(self, key: int, held: Sequence[object]):
        self._key, self._held = key, held
        self.for_new_ones = random.Random(derive_key("unseeded", key))

    @cached_property
    def existing_ones(self) -> GlobalRandomState:
        return GlobalRandomState.seeded(self._key, self._held)


class Chance:
    """One pass's hold on what a source draws, from the global generators and from those `held`.

    Where they cannot be seeded, they are watched if the rows are kept for later passes or if
    several ranks need them.
    """

    def __init__(self, context: Pass, seeds: Seeds | None, held: Sequence[object], is_kept: bool):
        self._supply = seeds.for_new_ones if seeds and context.ranks > 1 else None
        # Beside a thread that prefetches, the trainer may draw from the same generators.
        self._states = seeds.existing_ones if seeds and not context.is_prefetched else None
        self._watches = self._states is None and (is_kept or context.ranks > 1)
        self._held = held

    def run(self, step: Callable[[], T]) -> tuple[T, bool]:
        """Return the result of `step`, and whether it drew numbers that other ranks would not."""
        if not (self._supply or self._states or self._watches):
            return step(), False
        before = GlobalRandomState(self._held) if self._watches else None
        with (
            seeds_from(self._supply) if self._supply else nullcontext(),
            self._states.in_use() if self._states else nullcontext(),
        ):
            result = step()
        return result, before is not None and before.has_been_drawn_from()
