"""Running a user's generator so that all ranks get the same rows, or else refusing it."""

import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import TypeVar

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.sources.held_generators import (
    generators_to_seed,
    holds_used_and_unseeded,
    is_unseeded,
)
from feedline.core._internal.sources.unseeded import seeds_from
from feedline.core._internal.workers.randomness import GlobalRandomState
from feedline.core._internal.workers.reachable import may_draw_at_random
from feedline.core._transient import HasTransients
from feedline.core.errors import PipelineError
from feedline.samplers.keys import derive_key

T = TypeVar("T")

_MOST_DRAWS_OF_A_STEP = 1 << 23


class Seeds:
    """The random generators of one run of a source, in the states that all ranks give them."""

    def __init__(self, key: int, held: Sequence[object]):
        self._key, self._held = key, held
        self.for_new_ones = random.Random(derive_key("unseeded", key))

    @cached_property
    def existing_ones(self) -> GlobalRandomState:
        return GlobalRandomState.seeded(self._key, self._held)


class SourceChance(HasTransients):
    """What is known of the random draws of one source, over all its passes."""

    _transients = ("_held_for_ranks", "differs_in_a_cache")

    def __init__(self, source: object, name: str, seed: int):
        self._source, self._name, self._seed = source, name, seed
        self.counter = EpochCounter(decides_rows=False)
        self.has_drawn_unseeded = False
        """Whether it has done so for rows that were kept for later passes."""
        self._begin()

    def _begin(self) -> None:
        self._held_for_ranks: list[object] | None = None

    def held_in(self, context: Pass, is_recorded: bool) -> list[object]:
        """Return the source's own generators that a pass has to seed or to watch."""
        if context.ranks <= 1:
            may_reach_ranks = context.is_peek or context.is_remembered or is_recorded
            return generators_to_seed(self._source) if may_reach_ranks and not context.ranks else []
        if is_recorded and self.has_drawn_unseeded:
            raise self.refusal("Pass the generator function without calling it")
        # After the first pass, the trainer may draw from them as it likes.
        if self._held_for_ranks is None and holds_used_and_unseeded(self._source):
            raise self.refusal("Make that generator inside the function or `__iter__`")
        self._held_for_ranks = generators_to_seed(self._source, self._held_for_ranks or ())
        return self._held_for_ranks

    def seeds_for(self, context: Pass, held: list[object], is_recorded: bool) -> Seeds | None:
        # Even a peek may leave an order behind, in a list that the source shuffles in place.
        if not (context.ranks or (context.is_peek and not is_recorded)):
            return None
        self.counter.decides_rows = bool(held) or self.seems_random
        if not (context.ranks or self.counter.decides_rows):
            return None
        key = derive_key(context.key("generator", self._seed), self._name, *context.branch)
        return Seeds(key, held)

    def refusal(self, fix: str) -> PipelineError:
        return PipelineError(
            f"{self._name} draws from a global random generator or one without a seed, so ranks "
            f"would divide different rows among them, and repeat some. {fix}, or draw from a "
            "generator with a fixed seed."
        )

    @cached_property
    def differs_in_a_cache(self) -> bool:
        """Whether the rows that a cache has just kept may be others on each rank."""
        return self.has_drawn_unseeded or holds_used_and_unseeded(self._source)

    @cached_property
    def seems_random(self) -> bool:
        return may_draw_at_random(self._source)


class PassChance:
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
        if before is None or not any(map(self._differs_by_rank, before.drawn_from())):
            return result, False
        self._watches = False
        return result, True

    def _differs_by_rank(self, generator: object) -> bool:
        """The source may have given one of its own a seed in this step."""
        return generator not in self._held or is_unseeded(generator, _MOST_DRAWS_OF_A_STEP)
