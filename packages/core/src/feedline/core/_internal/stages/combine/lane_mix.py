"""A mix of datasets that are shuffled by chunks, in which each rank keeps to its own lanes.

With N lanes, the datasets are drawn in groups of N consecutive rows, so row `q` of a dataset always
lands in the same lane of the mix. Each lane takes every round of groups from another starting
point, so that neighbouring rows still come from different datasets. The rows that do not fill a
group come first, where they shift no later ones.
"""

import math
from collections.abc import Sequence

import numpy as np

from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoints
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import ENDLESS
from feedline.core._internal.stages.combine._rotation import rotated_draws
from feedline.core._internal.stages.combine.draws import DRAWS_PER_ROUND, Draws
from feedline.core._internal.stages.order.chunk_shuffle import ChunkShuffle
from feedline.core._internal.stages.order.repeat import Repeat
from feedline.core._internal.stages.order.take import Take
from feedline.core._internal.stages.parts import plan_parts
from feedline.schema.columns import Indices


def common_lanes(nodes: Sequence[Node]) -> int:
    """Return the number of lanes that a mix of these has to keep apart, which may be 1."""
    if not all(node.traits.is_table and not node.traits.batch_levels for node in nodes):
        return 1
    return math.gcd(*map(_lanes_of, nodes)) or 1


def _lanes_of(node: Node) -> int:
    while isinstance(node, RowStage | Repeat | Take):
        node = node.parent
    return node.lanes if isinstance(node, ChunkShuffle) else 0


class Groups(ForwardingReader):
    """Counts the whole groups of a dataset's rows, which follow its `spare` rows."""

    def __init__(self, parent: Reader, node: Node, lanes: int):
        super().__init__(parent)
        length = node.length()
        assert length is not None
        self.spare = 0 if length == ENDLESS else int(length) % lanes
        self._lanes = lanes

    def available(self, start: int, stop: int) -> int:
        return self.parent.available(0, self.spare + stop * self._lanes) // self._lanes


class LaneMix(Reader):
    """Its resume point is that of the draws, at the start of a round of groups."""

    def __init__(self, inputs: Sequence[Groups], draws: Draws, lanes: int):
        self._inputs, self._draws, self._lanes = inputs, draws, lanes
        self._spare = np.array([each.spare for each in inputs])
        self._spare_starts = np.concatenate([[0], np.cumsum(self._spare)])
        self._head, self._groups = int(self._spare_starts[-1]), 0

    def _round_start(self, position: int) -> int:
        """Return the first group of the round that a position lies in."""
        group = max(position - self._head, 0) // self._lanes
        return group - group % DRAWS_PER_ROUND

    def available(self, start: int, stop: int) -> int:
        last = self._round_start(stop) + DRAWS_PER_ROUND
        self._groups = self._draws.available(self._round_start(start), last)
        return min(stop, self._head + self._groups * self._lanes)

    def plan(self, positions: Indices) -> Task:
        in_head = int(np.searchsorted(positions, self._head))
        which = np.searchsorted(self._spare_starts, positions[:in_head], side="right") - 1
        rows = positions[:in_head] - self._spare_starts[which]
        if in_head < len(positions):
            drawn, groups = self._draws_at(positions[in_head:])
            # A dataset's first row fixes which of its lanes each position reads.
            lanes = (positions[in_head:] - self._spare_starts[drawn + 1]) % self._lanes
            which = np.concatenate([which, drawn])
            rows = np.concatenate([rows, self._spare[drawn] + groups * self._lanes + lanes])
        return plan_parts(lambda number, own: self._inputs[number].plan(own), which, rows)

    def _draws_at(self, positions: Indices) -> tuple[Indices, Indices]:
        """Return the dataset and the group of each."""
        first = self._round_start(int(positions[0]))
        stop = min(self._round_start(int(positions[-1])) + DRAWS_PER_ROUND, self._groups)
        which, groups = self._draws.at(np.arange(first, stop))
        positions = positions - self._head - first * self._lanes
        return rotated_draws(
            positions, self._lanes, which, groups, len(self._inputs), DRAWS_PER_ROUND
        )

    def chunk_size(self) -> int:
        return min(each.chunk_size() for each in self._inputs)

    def tasks_ahead(self) -> int:
        return max(each.tasks_ahead() for each in self._inputs)

    def resume_points(self) -> ResumePoints:
        of_draws = self._draws.resume_points()
        return lambda position: of_draws(self._round_start(position))
