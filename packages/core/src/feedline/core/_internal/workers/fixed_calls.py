"""Calling a random function on blocks of a fixed size, with one generator for each."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.engine._collector import Collector
from feedline.core._internal.engine._rows import elements
from feedline.core._internal.workers.calls import Outcome, Work, rows_from, user_error
from feedline.core._internal.workers.values import (
    RefusedValueError,
    as_result_column,
    as_result_columns,
)
from feedline.schema.columns import Indices, concatenate, rows_of

BLOCK_ROWS = 256


class FixedBlockCalls(NamedTuple):
    """Each call gets `BLOCK_ROWS` rows, but for the last. It must return as many as it got."""

    function: Callable[..., Any]
    name: str

    def run(self, work: Work, progress: Indices) -> Outcome:
        assert work.seeds is not None
        began, count, (key, positions) = time.perf_counter(), len(work.rows), work.seeds
        sizes = [min(BLOCK_ROWS, count - start) for start in range(0, count, BLOCK_ROWS)]
        blocks = Work(_cut(work.arguments), work.rows[::BLOCK_ROWS], (key, positions[::BLOCK_ROWS]))
        collector, error = Collector(len(sizes), as_result_column), None
        try:
            collector.add_results(self.function, blocks.row_arguments(), np.zeros(1, np.int64))
        except Exception as raised:
            error = raised
        good = collector.count
        try:
            columns = _joined(collector.columns(), sizes[:good])
        except RefusedValueError:
            good, error = _first_refused(elements(collector.columns(), good), sizes)
            columns = _joined(collector.columns(good), sizes[:good])
        done = sum(sizes[:good])
        if error is not None:
            error = user_error(self.name, rows_from(work.rows[done:][:BLOCK_ROWS]), error, work)
        return Outcome(columns, done, error, time.perf_counter() - began, collector.nbytes)


def _cut(column: Any) -> Any:
    """Return a column, or a dict or a tuple of them, with a block in the place of each row."""
    if isinstance(column, tuple):
        return tuple(map(_cut, column))
    if isinstance(column, dict):
        return {name: _cut(part) for name, part in column.items()}
    return [column[start : start + BLOCK_ROWS] for start in range(0, len(column), BLOCK_ROWS)]


def _joined(blocks: Any, sizes: list[int]) -> Any:
    """Undo `_cut` for the results, which the collector has put into one array if they are alike."""
    if isinstance(blocks, tuple):
        return tuple(_joined(part, sizes) for part in blocks)
    if isinstance(blocks, dict):
        return {name: _joined(part, sizes) for name, part in blocks.items()}
    if isinstance(blocks, np.ndarray) and blocks.ndim > 1 and set(sizes) == {blocks.shape[1]}:
        return blocks.reshape(sum(sizes), *blocks.shape[2:])
    parts = [as_result_columns(*pair) for pair in zip(rows_of(blocks), sizes, strict=True)]
    return concatenate(parts) if parts else []


def _first_refused(results: list[Any], sizes: list[int]) -> tuple[int, Exception]:
    for number, result in enumerate(results):
        try:
            as_result_columns(result, sizes[number])
        except RefusedValueError as error:
            return number, error
    raise AssertionError("one of the results was refused")
