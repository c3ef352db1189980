"""The ways to order a table's rows and cut them into parts. Their results never change."""

import numpy as np
from numpy.typing import NDArray

from feedline.samplers import Permutation
from feedline.schema.columns import Indices, group_rows

Totals = NDArray[np.float64]
"""The share of all rows that lies before each edge between parts, from 0 to 1."""
Cut = tuple[Permutation | Indices, list[int]]
"""An order of all rows, and the edges that cut it into parts."""


def at_random(count: int, totals: Totals, key: int) -> Cut:
    return Permutation(count, key), _edges(totals, count)


def _edges(totals: Totals, count: int) -> list[int]:
    return [min(int(total * count + 0.5), count) for total in totals[:-1]] + [count]


def stratified(classes: Indices, count: int, totals: Totals, key: int) -> Cut:
    shuffled = Permutation(len(classes), key)[:]
    by_class, ends = group_rows(classes[shuffled], count)
    parts, seen = np.empty(len(classes), np.int64), np.zeros(len(totals) - 1, np.int64)
    start = 0
    for size in np.diff(ends).tolist():
        # Each part gets its whole rows; the rest go to the parts that are furthest behind.
        due = np.diff(totals) * size
        counts = np.floor(due + 1e-9).astype(np.int64)
        behind = np.where(
            due - counts > 1e-9, np.diff(totals) * (start + size) - seen - counts, -np.inf
        )
        counts[np.argsort(-behind, kind="stable")[: size - counts.sum()]] += 1
        parts[by_class[start : start + size]] = np.repeat(np.arange(len(counts)), counts)
        start, seen = start + size, seen + counts
    by_part, edges = group_rows(parts, len(seen))
    return shuffled[by_part], edges.tolist()


def grouped(groups: Indices, count: int, totals: Totals, key: int) -> Cut:
    # Each group gets its place in a random order, without a second array as long as the table.
    np.take(Permutation(count, key)[:], groups, out=groups, mode="wrap")
    return in_order(groups, count, totals, key)


def in_order(ranks: Indices, count: int, totals: Totals, key: int) -> Cut:
    """Order the rows by `ranks`, all below `count`, and move each edge to where they change."""
    rows, allowed = group_rows(ranks, count)
    edges = [int(allowed[np.abs(allowed - edge).argmin()]) for edge in _edges(totals, len(ranks))]
    return rows, edges
