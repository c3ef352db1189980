"""What splits let each row be in a window: a target, only an input, or nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.order.reorder import Reorder, count_of
from feedline.core._internal.stages.splitting.division import Piece
from feedline.core._internal.stages.splitting.part import Divided, Layout
from feedline.core._internal.stages.splitting.row_set import RowSet, RowSetBuilder
from feedline.samplers import Order
from feedline.schema import DataError
from feedline.schema.columns import Indices

UNUSABLE, INPUT, TARGET = range(3)
"""A target may also be an input."""
Roles = NDArray[np.uint8]

SLICE_ROWS = 1 << 16


class Part(NamedTuple):
    """The part of a split in which the targets have to lie. Inputs may be earlier in time."""

    layout: Layout
    piece: Piece
    stages: Sequence[Reorder] = ()
    """Those that choose rows between the table that was split and the windows, the last first."""

    def roles(self, positions: Indices) -> Roles:
        for stage in self.stages:
            positions = stage.order(Pass())(positions)
        if not isinstance(self.layout.table, Targets):
            return self._roles_of_members(positions)
        # The other rows already have a lesser role, from an earlier split.
        targets = self.layout.table.rows()
        own = self._roles_of_members(targets.count_before(positions))
        return np.where(targets.contains(positions), own, np.uint8(INPUT))

    def _roles_of_members(self, positions: Indices) -> Roles:
        layout, piece = self.layout, self.piece
        is_input = layout.row_set(layout.division.with_past(piece)).contains(positions)
        return is_input.astype(np.uint8) + layout.row_set(piece).contains(positions)


def roles_in(parts: Sequence[Part], positions: Indices) -> Roles:
    roles = np.full(len(positions), TARGET, np.uint8)
    for part in parts:
        np.minimum(roles, part.roles(positions), out=roles)
    return roles


def require_time_order(parts: Sequence[Part], before: Roles, after: Roles, rows: Indices) -> None:
    """Take the changes of role within series. In order, they go from input to target to neither."""
    if len(wrong := rows[(before == UNUSABLE) | (after == INPUT)]):
        name = next(p.layout.division.columns[0] for p in parts if p.layout.division.how == "by")
        raise DataError(
            f"window: row {wrong[0]} has an earlier {name!r} than the row before it, so windows "
            "would run backwards in time. Sort the rows by time, or name in group= the columns "
            "that tell the series apart."
        )


class Targets(Reorder, Divided):
    """The rows that may be targets in all of `parts`. A further split divides only these."""

    is_scattered = False
    _transients = (*Reorder._transients, "_rows")

    def __init__(self, parent: Node, parts: Sequence[Part]):
        self._parts, self.divisions = parts, [part.layout.division for part in parts]
        super().__init__(parent)

    def _begin(self) -> None:
        super()._begin()
        self._rows: RowSet | None = None

    def rows(self) -> RowSet:
        if self._rows is None:
            builder, count = RowSetBuilder(), count_of(self.parent)
            for start in range(0, count, SLICE_ROWS):
                positions = np.arange(start, min(start + SLICE_ROWS, count))
                builder.add(roles_in(self._parts, positions) == TARGET)
            self._rows = builder.finish()
        return self._rows

    def length(self) -> int:
        return len(self.rows())

    def order(self, context: Pass) -> Order:
        return self.rows().__getitem__
