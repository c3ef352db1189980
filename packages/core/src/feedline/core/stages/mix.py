"""Drawing from several datasets at random, until each has given all its rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.core.engine.chunk import Task
from feedline.core.engine.node import Columns, Mark, Marker, Node, Reader, Transformed
from feedline.core.engine.run import Pass
from feedline.core.errors import PipelineError
from feedline.core.stages.several import Several, plan_parts
from feedline.samplers.keys import checked_seed, uniforms
from feedline.schema.columns import Indices

_DRAWS_PER_ROUND = 256


class Mix(Several):
    name = "mix"
    pins_batches = True
    keeps_shares = False

    def __init__(self, parents: Sequence[Node], weights: Sequence[float] | None, seed: int):
        given = np.ones(len(parents)) if weights is None else np.array(weights, np.float64)
        if (
            given.shape != (len(parents),)
            or not (np.isfinite(given) & (given >= 0)).all()
            or not given.any()
        ):
            raise PipelineError(
                f"mix needs one weight for each of its {len(parents)} datasets, none negative "
                f"and not all zero; got {weights}"
            )
        super().__init__([parent for parent, weight in zip(parents, given, strict=True) if weight])
        self.require_same_columns()
        self._weights, self._seed = given[given > 0], checked_seed(seed)
        self.traits = self.traits.randomised("mix", "shuffle", is_table=False)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        count = len(self.parents)
        number, start, taken, marks = mark or (0, 0, [0] * count, [None] * count)
        readers = [context.open(p, columns, m) for p, m in zip(self.parents, marks, strict=True)]
        ordered: list[Reader] = [Transformed(reader, self.in_first_order) for reader in readers]
        return _Mixed(
            ordered, self._weights, context.key("mix", self._seed), (number, start, taken)
        )

    def length(self) -> int | float | None:
        lengths = [parent.length() for parent in self.parents]
        return None if None in lengths else sum(n for n in lengths if n is not None)

    def settings(self) -> list[Any]:
        return [self._weights.tolist(), self._seed]


class _Round(NamedTuple):
    """A fixed number of draws, less those that fell on a dataset after its end."""

    number: int
    start: int
    taken: list[int]
    """How many elements each dataset had given before."""
    which: Indices
    positions: Indices


class _Mixed(Reader):
    def __init__(
        self, readers: list[Reader], weights: Any, key: int, first: tuple[int, int, list[int]]
    ):
        self._readers, self._weights, self._key = readers, weights, key
        self._rounds: list[_Round] = []
        self._next = first

    def reach(self, start: int, stop: int) -> int:
        while True:
            while len(self._rounds) > 1 and self._rounds[1].start <= start:
                del self._rounds[0]
            if self._rounds and (self._next[1] >= stop or not len(self._rounds[-1].which)):
                return min(stop, self._next[1])
            self._draw_round()

    def _draw_round(self) -> None:
        number, start, taken = self._next
        kept = self._rounds[0].taken if self._rounds else taken
        sources = list(zip(self._readers, kept, taken, strict=True))
        totals = np.cumsum(self._weights * [r.reach(first, n + 1) > n for r, first, n in sources])
        draws = np.arange(_DRAWS_PER_ROUND * bool(totals[-1])) + number * _DRAWS_PER_ROUND
        which = np.searchsorted(totals, uniforms(draws, self._key) * totals[-1], side="right")
        positions, after = np.full(len(which), -1), []
        for index, (reader, first, count) in enumerate(sources):
            slots = np.flatnonzero(which == index)
            after.append(max(reader.reach(first, count + len(slots)), count))
            positions[slots[: after[-1] - count]] = np.arange(count, after[-1])
        filled = positions >= 0
        self._rounds.append(_Round(number, start, taken, which[filled], positions[filled]))
        self._next = number + 1, start + int(filled.sum()), after

    def plan(self, positions: Indices) -> Task:
        places = positions - self._rounds[0].start
        which = np.concatenate([each.which for each in self._rounds])[places]
        own = np.concatenate([each.positions for each in self._rounds])[places]
        return plan_parts(self._readers, which, own)

    def grain(self) -> int:
        return min(reader.grain() for reader in self._readers)

    def ahead(self) -> int:
        return max(reader.ahead() for reader in self._readers)

    def marker(self) -> Marker:
        rounds, markers = list(self._rounds), [reader.marker() for reader in self._readers]

        def mark(position: int) -> Mark:
            number, start, taken, *_ = max(each[:3] for each in rounds if each.start <= position)
            return [number, start, list(taken), [m(n) for m, n in zip(markers, taken, strict=True)]]

        return mark
