"""The ways to order a table's rows and cut them into parts. Their results never change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.stages.splitting.ranks import TableRanks
from feedline.samplers import Permutation
from feedline.schema.columns import Indices, group_rows

Totals = NDArray[np.float64]
"""The share of all rows that lies before each edge between parts, from 0 to 1."""
Cut = tuple[Permutation | NDArray[Any], list[int]]
"""An order of all rows, and the edges that cut it into parts."""


def at_random(count: int, totals: Totals, key: int) -> Cut:
    return Permutation(count, key), _edges(totals, count)


def _edges(totals: Totals, count: int) -> list[int]:
    return [min(int(total * count + 0.5), count) for total in totals[:-1]] + [count]


def stratified(ranks: TableRanks, totals: Totals, key: int) -> Cut:
    classes, shares = ranks.of_rows(), np.diff(totals)
    shuffled = Permutation(len(classes), key)[:]
    by_class, ends = group_rows(classes.take(shuffled), len(ranks.counts))
    parts, seen = np.empty(len(classes), np.int64), np.zeros(len(totals) - 1, np.int64)
    start = 0
    for size in np.diff(ends).tolist():
        # Each part gets its whole rows; the rest go to the parts that are furthest behind.
        due = shares * size
        counts = np.floor(due + 1e-9).astype(np.int64)
        behind = np.where(due - counts > 1e-9, shares * (start + size) - seen - counts, -np.inf)
        counts[np.argsort(-behind, kind="stable")[: size - counts.sum()]] += 1
        parts[by_class[start : start + size]] = np.repeat(np.arange(len(counts)), counts)
        start, seen = start + size, seen + counts
    by_part, edges = group_rows(parts, len(seen))
    return shuffled.take(by_part), edges.tolist()


def grouped(groups: TableRanks, totals: Totals, key: int) -> Cut:
    return _cut_between_ranks(*groups.sorted_rows(Permutation(len(groups.counts), key)[:]), totals)


def in_order(ranks: TableRanks, totals: Totals) -> Cut:
    return _cut_between_ranks(*ranks.sorted_rows(), totals)


def _cut_between_ranks(rows: NDArray[Any], allowed: Indices, totals: Totals) -> Cut:
    """Move each edge to the nearest of those that are `allowed`, or the first of two as near."""
    wanted = np.array(_edges(totals, len(rows)))
    after = np.searchsorted(allowed, wanted)
    below, above = allowed[np.maximum(after - 1, 0)], allowed[after]
    return rows, np.where(wanted - below <= above - wanted, below, above).tolist()
