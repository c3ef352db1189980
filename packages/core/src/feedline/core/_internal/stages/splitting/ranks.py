"""The columns that a split or a window goes by, and the rank of each row's values in them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine._recycling import recycling
from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.engine.driver import read_all
from feedline.core._internal.engine.threads import map_in_order
from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.durations import ticks
from feedline.schema import Block, DataError, TextColumn
from feedline.schema.columns import Indices, concatenate, factorize, gather, row_count

Values: TypeAlias = NDArray[Any] | TextColumn

_BLOCK_ROWS = 1 << 17
_NAT = np.iinfo(np.int64).min


class Ranks(NamedTuple):
    of_rows: Indices
    """Each row's rank among the distinct values."""
    size: int
    """The number of distinct values."""
    distinct: list[Values]
    """For each column, those values in rising order."""


def leaves_alone(stage: Node, names: Sequence[str]) -> bool:
    """Whether the stage is sure to neither write nor rename these columns."""
    lineage = stage.lineage
    return not any(lineage.may_write(name) or lineage.old_name(name) != name for name in names)


def single_values(chunk: Chunk, name: str, stage: str) -> Values:
    column = pick(chunk.block, [name], stage)[name]
    if isinstance(column, TextColumn):
        return column
    values = collated(column, name)
    if not isinstance(values, np.ndarray) or values.size != len(values):
        raise DataError(f"{stage}: column {name!r} must hold one value for each row")
    return values.reshape(-1)


def times_in(chunk: Chunk, name: str, stage: str) -> NDArray[Any]:
    values = single_values(chunk, name, stage)
    if isinstance(values, TextColumn) or values.dtype.kind not in "biufmM":
        raise DataError(
            f"{stage} needs numbers or timestamps: the order of text is not the order of time. "
            f"Read {name!r} as a Timestamp."
        )
    is_gap = ticks(values) == _NAT if values.dtype.kind in "mM" else values != values
    if is_gap.any():
        raise DataError(
            f"{stage}: row {chunk.rows[is_gap.argmax()]} has no value in {name!r}; put "
            "drop_missing before it"
        )
    return values


def rank_rows(columns: Sequence[Values]) -> Ranks:
    """Rank the rows by their first column, then by their second, and so on."""
    codes, count = factorize(columns[0])
    for column in columns[1:]:
        own, own_count = factorize(column)
        codes, count = factorize(codes * own_count + own)
    examples = np.empty(count, np.int64)
    examples[codes] = np.arange(len(codes))
    return Ranks(codes, count, [gather(column, examples) for column in columns])


def read_ranks(table: Node, names: Sequence[str], stage: str, are_times: bool = False) -> Ranks:
    """Each block of rows is reduced to its distinct values, so no column is held whole."""
    values_in = times_in if are_times else single_values

    def columns_in(chunk: Chunk) -> Block:
        return {name: values_in(chunk, name, stage) for name in names}

    def ranks_in(blocks: list[Block]) -> Ranks:
        columns: dict[str, Any] = concatenate(blocks)
        codes, count, distinct = rank_rows([columns[name] for name in names])
        return Ranks(codes.astype(np.min_scalar_type(count)), count, distinct)

    blocks = read_all(table, frozenset(names), columns_in, skips_unused=True)
    parts = recycling(lambda: list(map_in_order(ranks_in, _bundled(blocks), available_cpus())))
    if not parts:
        return Ranks(np.empty(0, np.int64), 0, [np.empty(0) for _ in names])
    overall = rank_rows([concatenate([p.distinct[i] for p in parts]) for i in range(len(names))])
    ranks = np.empty(sum(len(part.of_rows) for part in parts), np.int64)
    row = first = 0
    for codes, count, _ in parts:
        overall.of_rows[first:].take(codes, out=ranks[row : row + len(codes)], mode="clip")
        row, first = row + len(codes), first + count
    return overall._replace(of_rows=ranks)


def _bundled(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Each bundle has to sort its distinct values, which costs less for a few large ones."""
    waiting, rows = [], 0
    for block in blocks:
        waiting.append(block)
        if (rows := rows + row_count(block)) >= _BLOCK_ROWS:
            yield waiting
            waiting, rows = [], 0
    if waiting:
        yield waiting
