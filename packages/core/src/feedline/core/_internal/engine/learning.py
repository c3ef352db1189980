"""Learning from the first rows what user code returns, and holding later rows to that."""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from feedline.core._internal.engine.driver import own_pass
from feedline.core._internal.engine.layout import fitted_chunk
from feedline.core._internal.engine.threads import ThreadPool, pool_of, started
from feedline.core._internal.plan.built_in import is_built_in
from feedline.core._internal.plan.chunk import Chunk, collated, join, size_in_bytes
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.encoded import holds_encoded
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage, has_stateful_code, walk
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import Fact
from feedline.core.errors import UserCodeError
from feedline.schema import Column, DataError, Feature, Ragged, feature_of
from feedline.schema.columns import Indices

FIRST_ROWS = 64
_MOST_ROWS = 16_384
"""How far to look for an item in a column of lists that have all been empty."""
_MOST_BYTES = 64 << 20
_SLOW_SECONDS = 0.001


def read_first_rows(
    node: Node, reader: Reader, pool: ThreadPool, start: int, first: int, step: int
) -> Chunk:
    """Return enough elements, from position `first` on, to show what their columns hold."""
    parts: list[Chunk] = []
    count, wanted, threads = 0, 4, 1
    while True:
        # In rounds, so that large rows are noticed before many of them are held.
        stop = first + (wanted - 1) * step + 1
        end = reader.available(start, stop)
        positions = np.arange(first + count * step, end, step)
        began = time.perf_counter()
        tasks = [reader.plan(own) for own in np.array_split(positions, threads) if len(own)]
        tasks[1:] = [started(task, pool) for task in tasks[1:]]
        parts += [task.result() for task in tasks] or [Chunk.empty()]
        if time.perf_counter() - began > _SLOW_SECONDS and not any(t.user_work for t in tasks):
            threads = pool.size  # Decoding large images is worth all threads from the start.
        rows = join(parts)
        count, size = wanted, size_in_bytes(rows.block)
        if rows.error or end < stop or 4 * size > _MOST_BYTES or count >= _MOST_ROWS:
            return rows
        if _is_as_declared(node, rows):
            return rows  # A live source may have no more rows until these have been used.
        if count >= FIRST_ROWS and not _has_only_empty_lists(rows.block):
            return rows
        wanted *= 4


def _is_as_declared(node: Node, rows: Chunk) -> bool:
    """Whether the source's declared types say it all. A bare dtype may still stand for lists."""
    while isinstance(node, Stage) and node.user_code() is None and node.passes_rows_on:
        node = node.parent
    declared = node.declared_types
    return declared is not None and all(
        name in declared and feature_of(column).spec() == declared[name].spec()
        for name, column in rows.block.items()
    )


def _has_only_empty_lists(column: Column) -> bool:
    if isinstance(column, dict):
        return any(map(_has_only_empty_lists, column.values()))
    if isinstance(column, list):
        return all(isinstance(row, np.ndarray) and _is_empty_list(row) for row in column)
    items = column.values if isinstance(column, Ragged) else column
    return isinstance(items, np.ndarray) and _is_empty_list(items)


def _is_empty_list(array: np.ndarray[tuple[int, ...], np.dtype[np.generic]]) -> bool:
    return not array.size and array.dtype == np.float64


def first_elements(node: Node) -> Chunk:
    """Return the first elements of epoch 0, from a pass that nobody else sees."""
    with own_pass(is_peek=True) as context:
        reader = context.open(node, None)
        if not node.traits.batch_levels:
            chunk = read_first_rows(node, reader, pool_of(context), 0, 0, 1)
        elif reader.available(0, 1):
            chunk = reader.plan(np.array([0])).result()
        else:
            chunk = Chunk.empty()
    return chunk if len(chunk) else chunk.whole()


def skips_first_elements(node: Node, context: Pass, resume: ResumePoint) -> bool:
    """Whether the pass is known not to begin with those that `first_elements` gives."""
    has_other_order = bool(context.epoch and node.traits.counters)
    return has_other_order or resume is not None or node.traits.share.num_shards > 1


def can_look_ahead(node: Node) -> bool:
    """Whether a second pass may read from it while one is open. It could use a generator up."""
    return Fact.GENERATED not in node.traits.history


def learn(node: Node, look: Callable[[], object]) -> None:
    """Look at the first elements, unless that fails or would change what user code gives later."""
    if not has_stateful_code(node):
        with suppress(DataError, TypeError, UserCodeError):
            look()


def features_in(chunk: Chunk) -> dict[str, Feature]:
    columns = collated(chunk.block).items()
    return {name: feature_of(column) for name, column in columns if not holds_encoded(column)}


def open_typed(
    context: Pass, node: Node, columns: Columns, resume: ResumePoint, any_lengths: bool = False
) -> Reader:
    """Return a reader of `node` whose chunks all have the kinds and dtypes of its schema.

    With `any_lengths`, rows may differ from the schema in the sizes of their dimensions.
    """
    is_users = node.traits.has_loose_rows or Fact.USER_RESULTS in node.traits.history
    if node.traits.is_typed or node.traits.batch_levels or not is_users:
        return context.open(node, columns, resume)
    if not (node.observed or node.has_schema):
        if all(map(_gives_typed_arrays, walk(node))):
            return context.open(node, columns, resume)
        has_several_inputs = any(len(each.parents) > 1 for each in walk(node))
        if has_several_inputs or skips_first_elements(node, context, resume):
            learn(node, node.schema)
    return _TypedReader(context.open(node, columns, resume), context, node, columns, any_lengths)


def _gives_typed_arrays(node: Node) -> bool:
    """Whether all its blocks have the same kinds and dtypes, if those of its parents have."""
    code = node.user_code()
    is_steady = code is None or is_built_in(code) or node.has_steady_results
    return is_steady and not node.traits.has_loose_rows


class _TypedReader(ForwardingReader):
    """A pass that begins with the rows from which the schema is learnt, learns it on the way.

    So user code runs once for each row, and no generator is started twice.
    """

    def __init__(
        self, parent: Reader, context: Pass, node: Node, columns: Columns, any_lengths: bool
    ):
        super().__init__(parent)
        self._node, self._any_lengths, self._pool = node, any_lengths, pool_of(context)
        self._features = dict(node.schema()) if node.has_schema else None
        wanted = node.traits.names if columns is None else columns
        if self._features is None and node.observed and node.observed.keys() >= set(wanted or ()):
            self._features = dict(node.observed)
        self._start = 0
        self._held, self._held_positions = Chunk.empty(), np.empty(0, np.int64)

    def available(self, start: int, stop: int) -> int:
        self._start = start
        return self.parent.available(start, stop)

    def plan(self, positions: Indices) -> Task:
        if self._features is None:
            self._features = self._learn(int(positions[0]))
        features, any_lengths = self._features, self._any_lengths
        task = self._plan_held(positions) if len(self._held_positions) else None
        task = task or self.parent.plan(positions)
        return task.then(lambda chunk: fitted_chunk(chunk, features, any_lengths))

    def _learn(self, first: int) -> dict[str, Feature]:
        step = self._node.traits.share.num_shards
        if first and can_look_ahead(self._node):
            learn(self._node, self._node.schema)
        if self._node.has_schema:
            return dict(self._node.schema())
        self._held = read_first_rows(self._node, self.parent, self._pool, self._start, first, step)
        count = len(self._held) + bool(self._held.error)
        self._held_positions = first + step * np.arange(count)
        try:
            seen = features_in(self._held) if len(self._held) else {}
        except (DataError, TypeError):
            return {}  # The batch that holds the bad row will say so, after those before it.
        self._node.observed = seen | self._node.observed
        return dict(self._node.observed)

    def _plan_held(self, positions: Indices) -> Task | None:
        """Hand out the rows that were read to learn from, if they are the ones asked for."""
        held, own = self._held, self._held_positions
        count = min(len(positions), len(own))
        if not np.array_equal(positions[:count], own[:count]):
            self._held, self._held_positions = Chunk.empty(), own[:0]
            return None
        if count > len(held):
            return Task.done(held)  # It ends in an error.
        self._held_positions = own[count:]
        self._held = held.slice(count, len(held)).with_error(held.error)
        if not len(self._held_positions):
            self._held = Chunk.empty()
        tasks = [Task.done(held.slice(0, count))]
        if count < len(positions):
            tasks.append(self.parent.plan(positions[count:]))
        return Task.combine(tasks, join)
