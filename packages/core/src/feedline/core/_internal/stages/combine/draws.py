"""Drawing each element from one of several datasets, at random.

Draws come in rounds of 256, among the datasets that have elements left at the round's start. Those
that fall on a dataset after its end are dropped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import as_run
from feedline.core._internal.plan.reader import Reader, ResumePoint, ResumePoints
from feedline.core._internal.plan.task import Task
from feedline.core._internal.stages.parts import plan_parts
from feedline.samplers.keys import take_turns, weighted_draws
from feedline.schema.columns import Indices

DRAWS_PER_ROUND = 256
_MOST_ROUNDS_AT_ONCE = 256
# A chunk has a fixed cost for each input, so many inputs get larger chunks.
_INPUTS_PER_GROWTH, _MOST_GROWTH = 8, 4


class RoundStart(NamedTuple):
    number: int
    position: int
    taken: Indices
    """How many elements each dataset has given before."""


class _Rounds(NamedTuple):
    """Some rounds, in none of which a dataset ends but for the last."""

    start: RoundStart
    which: Indices
    positions: Indices

    def start_before(self, position: int) -> RoundStart:
        number, first, taken = self.start
        last_round = max(len(self.which) - 1, 0) // DRAWS_PER_ROUND
        rounds = min((position - first) // DRAWS_PER_ROUND, last_round)
        draws = rounds * DRAWS_PER_ROUND
        counts = np.bincount(self.which[:draws], minlength=len(taken))
        return RoundStart(number + rounds, first + draws, taken + counts)


class Draws(Reader):
    def __init__(
        self,
        readers: Sequence[Reader],
        weights: NDArray[np.float64],
        key: int,
        first: RoundStart,
        stops_at_first: bool,
    ):
        self._readers, self._weights, self._key = readers, weights, key
        self._next, self._stops_at_first = first, stops_at_first
        self._held: list[_Rounds] = []
        self._at_once = _MOST_ROUNDS_AT_ONCE
        self._has_more: NDArray[np.bool_] | None = None

    def available(self, start: int, stop: int) -> int:
        while True:
            while len(self._held) > 1 and self._held[1].start.position <= start:
                del self._held[0]
            if self._held and (self._next.position >= stop or not len(self._held[-1].which)):
                return min(stop, self._next.position)
            needed = -((self._next.position - stop) // DRAWS_PER_ROUND)
            self._draw(max(min(needed, self._at_once), 1))

    def _found(self, stops: Indices) -> Indices:
        """Return how many elements each dataset has, as far as `stops`."""
        kept = (self._held[0].start if self._held else self._next).taken
        asked = zip(self._readers, kept.tolist(), stops.tolist(), strict=True)
        return np.array([reader.available(first, stop) for reader, first, stop in asked])

    def _draw(self, rounds: int) -> None:
        """Draw some rounds, as far as the first in which a dataset ends."""
        number, position, taken = self._next
        has_more = self._found(taken + 1) > taken if self._has_more is None else self._has_more
        if not has_more.any() or (self._stops_at_first and not has_more.all()):
            self._held.append(_Rounds(self._next, taken[:0], taken[:0]))
            return
        totals = np.cumsum(self._weights * has_more)
        draws = np.arange(number * DRAWS_PER_ROUND, (number + rounds) * DRAWS_PER_ROUND)
        which, after = weighted_draws(draws, totals, self._key), taken.copy()
        positions = take_turns(which, after)

        ends = self._found(after + 1)
        self._at_once = min(2 * self._at_once, _MOST_ROUNDS_AT_ONCE)
        if (has_more & (ends <= after)).any():
            own_ends = ends[which]
            first_end = int((positions == own_ends - 1).argmax())
            self._at_once = rounds = first_end // DRAWS_PER_ROUND + 1
            stop = first_end + 1 if self._stops_at_first else rounds * DRAWS_PER_ROUND
            is_drawn = positions[:stop] < own_ends[:stop]
            which, positions = which[:stop][is_drawn], positions[:stop][is_drawn]
            after = taken + np.bincount(which, minlength=len(taken))
        self._held.append(_Rounds(self._next, which, positions))
        self._next = RoundStart(number + rounds, position + len(which), after)
        self._has_more = ends > after

    def at(self, positions: Indices) -> tuple[Indices, Indices]:
        """Return the dataset that each position draws from, and its position in that."""
        lowest = int(positions[0])
        held = [each for each in self._held if each.start.position + len(each.which) > lowest]
        places = positions - held[0].start.position
        wanted = as_run(places) or places
        which = np.concatenate([each.which for each in held])[wanted]
        own = np.concatenate([each.positions for each in held])[wanted]
        return which, own

    def plan(self, positions: Indices) -> Task:
        which, own = self.at(positions)
        return plan_parts(lambda number, part: self._readers[number].plan(part), which, own)

    def chunk_size(self) -> int:
        growth = min(1 + len(self._readers) // _INPUTS_PER_GROWTH, _MOST_GROWTH)
        return growth * min([reader.chunk_size() for reader in self._readers])

    def tasks_ahead(self) -> int:
        return max([reader.tasks_ahead() for reader in self._readers])

    def resume_points(self) -> ResumePoints:
        latest_first = self._held[::-1]
        inputs = [reader.resume_points() for reader in self._readers]

        def resume_point(position: int) -> ResumePoint:
            rounds = next(each for each in latest_first if each.start.position <= position)
            number, start, counts = rounds.start_before(position)
            taken = counts.tolist()
            return [number, start, taken, [own(n) for own, n in zip(inputs, taken, strict=True)]]

        return resume_point
