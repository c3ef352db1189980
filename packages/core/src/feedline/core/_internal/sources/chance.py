"""Running a user's generator so that all ranks get the same rows, or noting that they may not."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import TypeVar

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.sources.unseeded import UnseededGenerators
from feedline.core._internal.workers.randomness import GlobalRandomState
from feedline.samplers.keys import derive_key

T = TypeVar("T")


class Seeds:
    """The random generators of one run of a source, in the states that all ranks give them."""

    def __init__(self, source: object, key: int):
        self._source, self._key = source, key

    @cached_property
    def global_ones(self) -> GlobalRandomState:
        return GlobalRandomState.seeded(self._key)

    @cached_property
    def unseeded_ones(self) -> UnseededGenerators:
        return UnseededGenerators(self._source, derive_key("unseeded", self._key))


class Chance:
    """One pass's hold on what a source draws. `seeds` are given where a `shard` follows.

    Generators that cannot be seeded are watched, if the rows are kept or several ranks need them.
    """

    def __init__(self, source: object, context: Pass, seeds: Seeds | None, is_kept: bool):
        self._unseeded = seeds.unseeded_ones if seeds and context.ranks > 1 else None
        if self._unseeded is None and is_kept:
            self._unseeded = UnseededGenerators(source, None)
        # Beside a thread that prefetches, the trainer draws from the same global generators.
        self._global = seeds.global_ones if seeds and not context.is_prefetched else None
        self._watches_global = self._global is None and (is_kept or context.ranks > 1)

    def run(self, step: Callable[[], T]) -> tuple[T, bool]:
        """Return the result of `step`, and whether it drew numbers that other ranks would not."""
        if self._unseeded is None and self._global is None:
            return step(), False
        before = GlobalRandomState() if self._watches_global else None
        with (
            self._unseeded.in_use() if self._unseeded else nullcontext(),
            self._global.in_use() if self._global else nullcontext(),
        ):
            result = step()
        took_entropy = self._unseeded is not None and self._unseeded.took_entropy
        return result, took_entropy or (before is not None and before.has_been_drawn_from())
