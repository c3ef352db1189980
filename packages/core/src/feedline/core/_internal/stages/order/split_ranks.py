"""The column that a split goes by, as the rank of each row's value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.driver import read_all
from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.node import Node
from feedline.schema import DataError, TextColumn
from feedline.schema.columns import Indices, concatenate, factorize, gather


def read_ranks(table: Node, name: str, is_time: bool) -> tuple[Indices, int]:
    """Return each row's rank among the column's distinct values, and how many of those there are.

    Each chunk is reduced to its distinct values in its own task, so the column is never held whole.
    """

    def encoded(chunk: Chunk) -> tuple[Any, NDArray[Any]]:
        values = _single_values(chunk, name)
        if is_time:
            _require_times(values, chunk.rows)
        codes, count = factorize(values)
        examples = np.empty(count, np.int64)
        examples[codes] = np.arange(len(codes))
        return gather(values, examples), codes.astype(np.min_scalar_type(count))

    parts = list(read_all(table, frozenset([name]), encoded, skips_unused=True))
    if not parts:
        return np.empty(0, np.int64), 0
    distinct_ranks, count = factorize(concatenate([distinct for distinct, _ in parts]))
    ranks = np.empty(sum(len(codes) for _, codes in parts), np.int64)
    row = first = 0
    for distinct, codes in parts:
        ranks[row : row + len(codes)] = distinct_ranks[first:].take(codes)
        row, first = row + len(codes), first + len(distinct)
    return ranks, count


def _single_values(chunk: Chunk, name: str) -> NDArray[Any] | TextColumn:
    column = pick(chunk.block, [name], "split")[name]
    if isinstance(column, TextColumn):
        return column
    values = collated(column, name)
    if not isinstance(values, np.ndarray) or values.size != len(values):
        raise DataError(f"split: column {name!r} must hold one value for each row")
    return values.reshape(-1)


def _require_times(values: NDArray[Any] | TextColumn, rows: Indices) -> None:
    if values.dtype.kind not in "biufmM":
        raise DataError(
            "split(by=) needs numbers or timestamps: the order of text is not the order of time"
        )
    if len(gaps := rows[values != values]):
        raise DataError(f"split(by=): row {gaps[0]} has no value; put drop_missing before split")
