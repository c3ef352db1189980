"""Parts of a dataset whose members never change."""

import math
import threading
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.rewrites import rebuilt, split_off_user_code
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.stages.order import split_orders
from feedline.core._internal.stages.order.reorder import Reorder, count_of
from feedline.core._internal.stages.order.split_leaks import (
    require_distinct_rows,
    require_no_oversampling,
)
from feedline.core._internal.stages.order.split_ranks import read_ranks
from feedline.core._internal.stages.order.tables import as_table
from feedline.core._transient import HasTransients
from feedline.core.errors import PipelineError
from feedline.samplers import Order
from feedline.samplers.keys import checked_seed, derive_key

_BY_COLUMN = {
    "stratify": split_orders.stratified,
    "group": split_orders.grouped,
    "by": split_orders.in_order,
}

Criterion = tuple[str, str]
"""One of the arguments stratify, group and by, with the column that it names."""


def split(node: Node, fractions: Sequence[float], seed: int, by: Criterion | None) -> list[Node]:
    later, base = split_off_user_code(node)
    check_rules("split", base.traits)
    require_no_oversampling(node)
    are_shares = all(isinstance(share, Real) and 0 <= share <= 1 for share in fractions)
    if not are_shares or not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise PipelineError(
            f"the fractions must be numbers between 0 and 1 that add up to 1, got {fractions}"
        )
    if by is not None:
        node.traits.require([by[1]], "split")
        check_rules(f"split({by[0]}=)", node.traits)
    table = as_table(base, "split")
    layout = _Layout(rebuilt(later, table), [float(f) for f in fractions], checked_seed(seed), by)
    return [rebuilt(later, SplitPart(table, layout, number)) for number in range(len(fractions))]


class _Layout(HasTransients):
    """The order and the edges that all parts share. They are found on first use."""

    _transients = ("_lock", "_cut")

    def __init__(self, table: Node, fractions: list[float], seed: int, by: Criterion | None):
        self._table, self.fractions, self.seed, self.by = table, fractions, seed, by
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._cut: split_orders.Cut | None = None

    def cut(self) -> split_orders.Cut:
        with self._lock:
            if self._cut is None:
                require_distinct_rows(self._table)
                self._cut = self._without_empty_parts(self._find_cut())
            return self._cut

    def _find_cut(self) -> split_orders.Cut:
        totals = np.cumsum([0, *self.fractions]) / sum(self.fractions)
        key = derive_key("split", self.seed)
        if self.by is None:
            return split_orders.at_random(count_of(self._table), totals, key)
        how, name = self.by
        ranks, count = read_ranks(self._table, name, is_time=how == "by")
        return _BY_COLUMN[how](ranks, count, totals, key)

    def _without_empty_parts(self, cut: split_orders.Cut) -> split_orders.Cut:
        sizes = np.diff(cut[1]).tolist()
        if all(size or not share for size, share in zip(sizes, self.fractions, strict=True)):
            return cut
        cause = f"there are only {sum(sizes)} rows"
        if self.by is not None and self.by[0] != "stratify":
            fix = "other fractions or another seed" if self.by[0] == "group" else "other fractions"
            cause = (
                f"rows with the same {self.by[1]!r} stay together, and too few values hold too "
                f"many of them. Choose {fix}"
            )
        raise PipelineError(
            f"split({self.fractions}) would leave a part empty, with {sizes} rows: {cause}"
        )


class SplitPart(Reorder):
    name = "split"

    def __init__(self, parent: Node, layout: _Layout, number: int):
        self._layout, self._number = layout, number
        super().__init__(parent)

    def length(self) -> int:
        edges = self._layout.cut()[1]
        return edges[self._number + 1] - edges[self._number]

    def order(self, context: Pass) -> Order:
        rows, edges = self._layout.cut()
        self.warn_if_it_would_crawl("Keep the parts in different files, or use take and skip.")
        return lambda positions: rows[positions + edges[self._number]]

    def settings(self) -> list[Any]:
        layout = self._layout
        return [self._number, layout.fractions, layout.seed, *([layout.by] if layout.by else [])]

    def __repr__(self) -> str:
        by = ", {}={!r}".format(*self._layout.by) if self._layout.by else ""
        return f"split({self._layout.fractions}{by})[{self._number}]"
