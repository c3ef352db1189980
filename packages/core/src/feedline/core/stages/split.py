"""Parts of a dataset whose members never change."""

import math
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.engine.node import Node, ahead_of_user_code
from feedline.core.engine.run import Pass
from feedline.core.errors import PipelineError
from feedline.core.stages.reorder import Reorder, Sample, as_table, count_of, read_columns
from feedline.samplers import Order, Permutation
from feedline.samplers.keys import checked_seed, derive_key
from feedline.schema import DataError
from feedline.schema.columns import Indices


def split(node: Node, fractions: Sequence[float], seed: int, **columns: str | None) -> list[Node]:
    """`columns` holds the arguments stratify, group and by, of which one may be set."""
    if earlier := sorted(node.traits.history & {"shuffle", "repeat", "shard", "mix"}):
        hint = " (GeneratorDataset shuffles unless shuffle=False)" * ("shuffle" in earlier)
        raise PipelineError(
            f"split after {earlier[0]} would put the same rows in several parts. "
            f"Split first, then {earlier[0]} each part{hint}."
        )
    if any(isinstance(stage, Sample) and stage.repeats_rows() for stage in node.walk()):
        raise PipelineError(
            "split after a sampler that repeats rows would put the same rows in several parts. "
            "Split first, then sample each part."
        )
    if not all(0 <= f <= 1 for f in fractions) or not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise PipelineError(f"the fractions must lie between 0 and 1 and add up to 1: {fractions}")
    chosen = [(how, name) for how, name in columns.items() if name is not None]
    if len(chosen) > 1:
        raise PipelineError("split takes one of stratify=, group= and by=")
    node.traits.require([name for _, name in chosen], "split")
    if chosen and node.traits.batch_levels:
        raise PipelineError(
            f"split with {chosen[0][0]}= goes by rows, so it must come before batch"
        )

    # All parts share one cache of a stream, and one layout.
    table_of = cache(partial(as_table, stage="split"))
    table = ahead_of_user_code(node, table_of)
    layout = _Layout(table, fractions, derive_key("split", checked_seed(seed)), *chosen)
    settings = [[float(f) for f in fractions], int(seed), *chosen]
    return [
        ahead_of_user_code(node, lambda parent, i=i: Part(table_of(parent), layout, i, settings))  # type: ignore[misc]
        for i in range(len(fractions))
    ]


class _Layout:
    """An order of all rows, and the edges that cut it into parts. It is made on first use."""

    def __init__(
        self, table: Node, fractions: Sequence[float], key: int, by: tuple[str, str] | None = None
    ):
        self._table, self._key, self._by = table, key, by
        self._totals = np.cumsum([0, *fractions]) / sum(fractions)

    @cached_property
    def rows_and_edges(self) -> tuple[Permutation | Indices, list[int]]:
        if self._by is None:
            count = count_of(self._table)
            return Permutation(count, self._key), _edges(self._totals, count)
        how, name = self._by
        return _BY_COLUMN[how](_values(self._table, name), self._totals, self._key)


class Part(Reorder):
    name = "split"

    def __init__(self, parent: Node, layout: _Layout, number: int, settings: list[Any]):
        super().__init__(parent)
        self._layout, self._number, self._settings = layout, number, settings

    def length(self) -> int:
        edges = self._layout.rows_and_edges[1]
        return edges[self._number + 1] - edges[self._number]

    def order(self, context: Pass) -> Order:
        rows, edges = self._layout.rows_and_edges
        self.warn_if_it_would_crawl("Keep the parts in different files, or use take and skip.")
        return lambda positions: rows[positions + edges[self._number]]

    def settings(self) -> list[Any]:
        return [self._number, *self._settings]

    def __repr__(self) -> str:
        return f"split({self._settings[0]})[{self._number}]"


def _edges(totals: NDArray[np.float64], count: int) -> list[int]:
    return [min(int(total * count + 0.5), count) for total in totals[:-1]] + [count]


def _values(table: Node, name: str) -> NDArray[Any]:
    column = read_columns(table, [name])[name]
    if not isinstance(column, np.ndarray) or column.size != len(column):
        raise DataError(f"split: column {name!r} must hold one value for each row")
    return column.reshape(-1)


def _stratified(
    values: NDArray[Any], totals: NDArray[np.float64], key: int
) -> tuple[Indices, list[int]]:
    shuffled = Permutation(len(values), key)[:]
    classes = np.unique(values, return_inverse=True)[1][shuffled]
    by_class = np.argsort(classes, kind="stable")
    parts, seen = np.empty(len(values), np.int64), np.zeros(len(totals) - 1, np.int64)
    start = 0
    for size in np.bincount(classes).tolist():
        # Each part gets its whole rows; the rest go to the parts that are furthest behind.
        due = np.diff(totals) * size
        counts = np.floor(due + 1e-9).astype(np.int64)
        behind = np.where(
            due - counts > 1e-9, np.diff(totals) * (start + size) - seen - counts, -np.inf
        )
        counts[np.argsort(-behind, kind="stable")[: size - counts.sum()]] += 1
        parts[by_class[start : start + size]] = np.repeat(np.arange(len(counts)), counts)
        start, seen = start + size, seen + counts
    return shuffled[np.argsort(parts, kind="stable")], [0, *np.cumsum(seen).tolist()]


def _grouped(
    values: NDArray[Any], totals: NDArray[np.float64], key: int
) -> tuple[Indices, list[int]]:
    groups, ids = np.unique(values, return_inverse=True)
    return _cut_between_equals(Permutation(len(groups), key)[ids], totals)


def _in_time_order(
    values: NDArray[Any], totals: NDArray[np.float64], key: int
) -> tuple[Indices, list[int]]:
    if values.dtype.kind not in "biufmM":
        raise DataError(
            "split(by=) needs numbers or timestamps: the order of text is not the order of time"
        )
    if len(gaps := np.flatnonzero(values != values)):
        raise DataError(f"split(by=): row {gaps[0]} has no value; put drop_missing before split")
    return _cut_between_equals(values, totals)


def _cut_between_equals(
    keys: NDArray[Any], totals: NDArray[np.float64]
) -> tuple[Indices, list[int]]:
    rows = np.argsort(keys, kind="stable")
    ordered = keys[rows]
    allowed = np.concatenate([[0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [len(keys)]])
    return rows, [
        int(allowed[np.abs(allowed - edge).argmin()]) for edge in _edges(totals, len(keys))
    ]


_BY_COLUMN = {"stratify": _stratified, "group": _grouped, "by": _in_time_order}
