"""The lengths of all rows of a table, from which packs and batches are planned."""

import threading
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.driver import Driver, own_pass, results, unless_empty
from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.fingerprint import evidence
from feedline.core._internal.plan.node import Node, RowStage, walk
from feedline.core._internal.plan.traits import Fact
from feedline.core._internal.stages.columns.select import Select
from feedline.core._internal.stages.order.shard import Shard
from feedline.core._internal.stages.order.shuffle import Shuffle
from feedline.core._internal.stages.prefetch import Prefetch
from feedline.core._transient import HasTransients
from feedline.core.errors import PipelineError
from feedline.schema.columns import Indices


def has_fixed_rows(node: Node) -> bool:
    """Whether it can be read as a table that has the same rows in each epoch, in any order."""
    traits = node.traits
    if not traits.is_indexable or traits.is_endless:
        return False
    return not traits.counters or _only_shuffle(node) is not None


def _only_shuffle(node: Node) -> Shuffle | None:
    """Return the exact shuffle that gives the node its order, if nothing else is random."""
    if len(node.traits.counters) != 1:
        return None
    while isinstance(node, RowStage | Shard | Prefetch):
        node = node.parent
    return node if isinstance(node, Shuffle) and node.is_exact else None


class Lengths(HasTransients):
    """Those of a table that `has_fixed_rows`, read once. Copies of a stage share them."""

    _transients: tuple[str, ...] = ("_lock", "_values")

    def __init__(self, table: Node, columns: Iterable[str], measure: Callable[[Chunk], Indices]):
        self._table, self._measure, self._shuffle = table, measure, _only_shuffle(table)
        self._columns = tuple(columns)
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._values: NDArray[np.unsignedinteger] | None = None

    def unordered(self, is_scattered: bool = False) -> NDArray[np.unsignedinteger]:
        """Return them in the order that the rows have before any shuffle.

        With `is_scattered`, a chunked source keeps what it decodes for the pass that follows.
        """
        with self._lock:
            if self._values is None:
                values = self._read(is_scattered)
                if self._shuffle is not None:
                    values[self._shuffle.order(Pass())(np.arange(len(values)))] = values.copy()
                self._values = values
            return self._values

    def of_pass(self, context: Pass) -> NDArray[np.unsignedinteger]:
        values = self.unordered(context.is_scattered)
        if self._shuffle is None:
            return values
        return values[self._shuffle.order(context)(np.arange(len(values)))]

    def _read(self, is_scattered: bool) -> NDArray[np.unsignedinteger]:
        parts: list[NDArray[Any]] = [np.empty(0, np.uint8)]
        # Other columns are neither made nor looked at, unless their names are still unknown.
        node = (
            self._table if self._table.traits.names is None else Select(self._table, self._columns)
        )
        with own_pass(skips_unused=True, is_scattered=is_scattered) as context:
            columns = None if node is self._table else frozenset(self._columns)
            reader = open_typed(context, node, columns, None, any_lengths=True)
            finish = unless_empty(lambda chunk: (chunk, self._measure(chunk)))
            for chunk, lengths in results(Driver(context, reader, finish)):
                self.observe(chunk, lengths)
                parts.append(lengths.astype(np.min_scalar_type(lengths.max())))
        return np.concatenate(parts)

    def observe(self, chunk: Chunk, lengths: Indices) -> None:
        """See each chunk of the pass that reads the lengths, in order."""

    def evidence(self) -> Any:
        if Fact.OWN_POSITIONS in self._table.traits.history:
            return []  # It differs by rank, and one state serves them all.
        if self._table.traits.is_chunked and all(n.user_code() is None for n in walk(self._table)):
            return None  # The source's fingerprint stands for them, and needs no second decoding.
        values = self.unordered()
        return [len(values), zlib.crc32(values.data), evidence(self._table)]


def require_planned_lengths(
    chunk: Chunk, found: Indices, planned: NDArray[Any], stage: str
) -> None:
    if (is_changed := found != planned).any():
        place = is_changed.argmax()
        raise PipelineError(
            f"{stage} has planned for a length of {planned[place]} in row {chunk.rows[place]}, "
            f"which now has {found[place]}. So the data has changed, or a function before {stage} "
            f"is random or keeps state. Draw with random_map, or put cache() before {stage}."
        )
