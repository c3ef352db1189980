"""Cutting windows out of blocks of rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import Chunk, collated, size_in_bytes
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.stages.series._kernels import SpanCopier
from feedline.core._internal.stages.series.spec import Output, WindowSpec
from feedline.core.errors import PipelineError
from feedline.schema import Column, DataError
from feedline.schema.columns import Indices, Parts

# Windows are copied so quickly that small tasks spend their time on passing between threads.
# Buffers of more than 8 MB would not be recycled.
_TASK_BYTES, _MOST_TASK_WINDOWS = 7 << 20, 1 << 14

_Take = Callable[[Indices, Indices, int, int | None], Column]
"""It has the arguments of `SpanCopier.take`."""


class Cutter:
    """Some chunks of rows, from which any thread may cut the `outputs` of windows.

    A single chunk may come without row numbers, if they are the rows' offsets.
    """

    def __init__(self, chunks: Sequence[Chunk], spec: WindowSpec, outputs: dict[str, Output]):
        self._outputs, self._form, self._last = outputs, chunks[0].form, spec.length - 1
        blocks = [sources_in(chunk, outputs).block for chunk in chunks]
        self._takes = {name: _taker([block[name] for block in blocks], name) for name in blocks[0]}
        self._rows = SpanCopier([chunk.rows for chunk in chunks]) if len(chunks[0].rows) else None

    def cut(self, which: Indices, offsets: Indices) -> Chunk:
        """Return the windows that begin at `offsets` in the chunks numbered `which`."""
        block = {
            name: self._takes[source](which, offsets, shift, length)
            for name, (source, shift, length) in self._outputs.items()
        }
        if self._rows is None:
            return Chunk(block, offsets + self._last, self._form)
        return Chunk(block, self._rows.take(which, offsets, self._last, None), self._form)


def outputs_of(chunk: Chunk, spec: WindowSpec, wanted: Columns) -> dict[str, Output]:
    """Return the columns to make of rows like these. Labels are always among them."""
    if wanted is None:
        pick(chunk.block, spec.columns, "window")
    require_free_names(list(chunk.block), spec)
    return {
        name: spec.output(name)
        for name in (*chunk.block, *spec.futures)
        if wanted is None or name in wanted or name in chunk.form.labels
    }


def sources_in(chunk: Chunk, outputs: dict[str, Output]) -> Chunk:
    """Return the chunk with only the columns that the outputs are cut from."""
    return chunk.with_block(pick(chunk.block, (own.source for own in outputs.values()), "window"))


def windows_per_task(window: Chunk) -> int:
    return min(_TASK_BYTES // max(size_in_bytes(window.block), 1) + 1, _MOST_TASK_WINDOWS)


def require_free_names(names: Sequence[str], spec: WindowSpec) -> None:
    for name in spec.futures:
        if name in names:
            raise PipelineError(f"window: there is a column {name!r} already; rename or drop it")


def _taker(parts: list[Any], name: str) -> _Take:
    if SpanCopier.accepts(parts):
        return SpanCopier(parts).take
    joined = Parts(parts)

    def take(which: Indices, offsets: Indices, shift: int, length: int | None) -> Column:
        if length is None:
            return joined.take(which, offsets + shift)  # type: ignore[no-any-return]
        rows = (offsets[:, None] + np.arange(shift, shift + length)).reshape(-1)
        return _folded(collated(joined.take(np.repeat(which, length), rows), name), length, name)

    return take


def _folded(column: Column, length: int, name: str) -> Column:
    """Return the column with each `length` of its rows as one."""
    if isinstance(column, dict):
        return {key: _folded(part, length, name) for key, part in column.items()}
    if not isinstance(column, np.ndarray):
        raise uneven_rows(name)
    return column.reshape(len(column) // length, length, *column.shape[1:])


def uneven_rows(name: str) -> DataError:
    return DataError(
        f"window: the rows of {name!r} differ in shape or are sparse, so they do not make an "
        "array. Give them one shape before window."
    )
