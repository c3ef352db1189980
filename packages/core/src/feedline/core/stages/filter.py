"""Stages that leave rows out: filter and drop_missing."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._collate import elements
from feedline.core.engine.chunk import Chunk, collated, pick
from feedline.core.engine.node import WHOLE, Columns, Mark, Node, Reader, Stage, Transform
from feedline.core.engine.run import Pass, chunks
from feedline.core.engine.window import Window
from feedline.core.errors import PipelineError, UserCodeError
from feedline.core.stages.columns import Names
from feedline.core.stages.map import UserStage
from feedline.core.stages.shard import own_rows
from feedline.schema import Ragged, SparseRows
from feedline.schema.columns import Column, gather, row_count
from feedline.schema.errors import excerpt

# No user's column has this name, which carries the verdicts from one stage to the next.
_VERDICT = "\0keep"


def filter_rows(
    parent: Node, predicate: Any, inputs: Names, workers: tuple[int, Any], on_blocks: bool
) -> Node:
    name = "filter" + "_batches" * on_blocks
    return Keep(
        _Predicate(own_rows(parent, name), name, predicate, inputs, workers, on_blocks), on_blocks
    )


def drop_missing(parent: Node, names: tuple[str, ...] | None) -> Node:
    if parent.traits.batch_levels:
        raise PipelineError("drop_missing goes by rows, so it must come before batch")
    return Keep(_Completeness(own_rows(parent, "drop_missing"), names), False)


class _Predicate(UserStage):
    def __init__(self, parent: Node, name: str, predicate: Callable[..., Any], *options: Any):
        self.name, self._predicate = name, predicate
        super().__init__(parent, predicate, *options)

    def needs(self, columns: Columns) -> Columns:
        return None if columns is None or self.inputs is None else columns | set(self.inputs)

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        """Of a tuple, a predicate gets all columns, or the first if it takes only one."""
        from inspect import signature

        arguments = super().arguments(chunk)
        if self.inputs is None and chunk.form.kind == "tuple":
            try:
                signature(self._predicate).bind(*arguments)
            except (TypeError, ValueError):
                return arguments[:1]
        return arguments

    def merge(self, chunk: Chunk, result: Any) -> Chunk:
        return chunk.with_block(chunk.block | {_VERDICT: result})

    def settings(self) -> list[Any]:
        return [self.inputs]


class _Completeness(Transform):
    name = "drop_missing"

    def __init__(self, parent: Node, names: tuple[str, ...] | None):
        super().__init__(parent)
        parent.traits.require(names or (), self.name)
        self._names = names

    def needs(self, columns: Columns) -> Columns:
        return None if columns is None or self._names is None else columns | set(self._names)

    def apply(self, chunk: Chunk) -> Chunk:
        checked = chunk.block if self._names is None else pick(chunk.block, self._names, self.name)
        return chunk.with_block(chunk.block | {_VERDICT: ~_has_gap(collated(checked))})

    def settings(self) -> list[Any]:
        return list(self._names or ())


def _has_gap(column: Column) -> NDArray[np.bool_]:
    """For each row, whether it holds NaN, NaT, None or empty text."""
    gaps: NDArray[np.bool_]
    if isinstance(column, dict):
        gaps = np.any([_has_gap(part) for part in column.values()], axis=0)
    elif isinstance(column, Ragged | SparseRows):
        ragged = column if isinstance(column, Ragged) else column.to_ragged()[0]
        before = np.concatenate([[0], np.cumsum(_has_gap(ragged.values))])
        gaps = np.diff(before[ragged.offsets]) > 0
    else:
        if column.dtype.kind == "O":
            gaps = (
                np.equal(column, np.array(None))
                | (column == b"")
                | (column == "")
                | (column != column)
            )
        else:
            gaps = column == "" if column.dtype.kind == "T" else column != column
        gaps = np.asarray(gaps.any(axis=tuple(range(1, gaps.ndim))))
    return gaps


class Keep(Stage):
    """Keeps the elements that its parent judged true; `within_batches`, the rows of each batch."""

    name = "keep"
    pins_batches = True

    def __init__(self, judge: Transform, within_batches: bool):
        super().__init__(judge)
        self._within_batches = within_batches and bool(judge.traits.batch_levels)
        leading = judge.traits.leading
        self.traits = judge.traits.streamed(
            judge.name,
            leading=(None, *leading[1:]) if self._within_batches and leading else leading,
        )
        if judge.traits.batch_levels and "shard" in judge.traits.history and judge.traits.even:
            raise PipelineError(
                f"{judge.name} after shard and batch leaves the ranks with different numbers of "
                "steps, and training would hang. Put it before shard, or pass even=False."
            )

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        return Window(context, self._kept(chunks(context.open(self.parent, columns), WHOLE)))

    def _kept(self, judged: Iterator[Chunk]) -> Generator[Chunk, None, None]:
        for chunk in judged:
            verdicts = chunk.block.pop(_VERDICT)
            if not self._within_batches:
                yield chunk.gather(np.flatnonzero(self._mask(verdicts, len(chunk), chunk)))
                continue
            for index, batch in enumerate(elements(chunk.block, len(chunk))):
                rows = np.flatnonzero(self._mask(verdicts[index], row_count(batch), chunk))
                if len(rows):
                    block = {name: [column] for name, column in gather(batch, rows).items()}
                    yield Chunk(block, chunk.rows[index : index + 1], chunk.form)

    def _mask(self, verdicts: Any, count: int, chunk: Chunk) -> NDArray[Any]:
        if isinstance(verdicts, list) and all(np.size(verdict) == 1 for verdict in verdicts):
            verdicts = np.array([bool(verdict) for verdict in verdicts])
        if not isinstance(verdicts, np.ndarray) or verdicts.size != count:
            raise UserCodeError(
                f"{self.parent!r} must return one truth value for each row, but from row "
                f"{chunk.rows[0]} on it returned {excerpt(verdicts)}"
            )
        return verdicts.reshape(-1)

    def length(self) -> None:
        return None

    def __repr__(self) -> str:
        return ""
