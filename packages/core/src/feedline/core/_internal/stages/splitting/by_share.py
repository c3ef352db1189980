"""Splits that put all rows in one order, and cut that into given shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.durations import require_same_kind
from feedline.core._internal.stages.order.reorder import count_of
from feedline.core._internal.stages.splitting import orders
from feedline.core._internal.stages.splitting.division import Piece
from feedline.core._internal.stages.splitting.leaks import require_distinct_rows
from feedline.core._internal.stages.splitting.part import FileOrderPart, Layout, Members, SplitPart
from feedline.core._internal.stages.splitting.ranks import TableRanks
from feedline.samplers import Permutation
from feedline.samplers.keys import derive_key
from feedline.schema.columns import Indices


class ShareLayout(Layout):
    def find_members(self, pieces: Sequence[Piece]) -> Sequence[Members]:
        require_distinct_rows(self.table)
        division = self.division
        how, totals, key = division.how, division.totals, derive_key("split", division.seed)
        if how == "random":
            rows, edges = orders.at_random(count_of(self.table), totals, key)
        else:
            ranks = TableRanks(self.table, division.columns, f"split({how}=)", how == "by")
            if how == "by":
                rows, edges = orders.in_order(ranks, totals)
            elif how == "group":
                rows, edges = orders.grouped(ranks, totals, key)
            else:
                rows, edges = orders.stratified(ranks, totals, key)
        members = []
        for piece in pieces:
            start, stop = edges[piece.first], edges[piece.stop]
            if piece.ends_in_gap and division.gap and stop < edges[-1]:
                stop = max(self._count_before_gap(ranks, stop), start)
            members.append(_Stretch(rows, start, stop, piece.is_rest))
        return members

    def _count_before_gap(self, ranks: TableRanks, edge: int) -> int:
        """Return how many rows are earlier than the gap before the row at `edge` in time order."""
        times: Any = ranks.distinct[self.division.columns[0]]
        require_same_kind(self.division.gap, "gap=", times.dtype, self.division.columns[0])
        end = times[np.searchsorted(ranks.counts.cumsum(), edge, "right")]
        # Python's numbers do not wrap around, as small or unsigned ones would.
        end = end if times.dtype.kind in "mM" else end.item()
        return int(ranks.counts[times < end - self.division.gap].sum())

    def part(self, table: Node, piece: Piece) -> SplitPart:
        are_folds_in_time = self.division.how == "by" and self.pieces != self.division.parts()
        return (FileOrderPart if are_folds_in_time else SplitPart)(table, self, piece)

    def why_empty(self) -> str:
        division = self.division
        if division.how in ("random", "stratify"):
            return f"there are only {count_of(self.table)} rows"
        fix = " or another seed" if division.how == "group" else ""
        return (
            f"rows with the same {', '.join(map(repr, division.columns))} stay together, and too "
            f"few values hold too many of them. Choose other fractions"
            f"{' or a shorter gap' if division.gap else fix}"
        )


class _Stretch:
    """The rows from `start` to `stop` of an order, or with `is_rest` all the others."""

    def __init__(self, rows: Permutation | NDArray[Any], start: int, stop: int, is_rest: bool):
        self._rows, self._start, self._size, self._is_rest = rows, start, stop - start, is_rest

    def __len__(self) -> int:
        return len(self._rows) - self._size if self._is_rest else self._size

    def __getitem__(self, positions: Indices) -> Indices:
        if self._is_rest:
            places = positions + self._size * (positions >= self._start)
        else:
            places = positions + self._start
        return self._rows[places].astype(np.int64, copy=False)
