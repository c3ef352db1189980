"""A dataset as a sequence: `len(ds)` and `ds[i]`."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core._internal.engine._rows import copy_of_row
from feedline.core._internal.engine.driver import own_pass
from feedline.core._internal.engine.iterator import elements_of
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader
from feedline.core._internal.plan.traits import ENDLESS
from feedline.core._internal.stages.columns.in_memory import in_memory
from feedline.core._internal.stages.order.tables import with_counted_chunks

_FIRST_ELEMENTS = 32


def length(node: Node) -> int:
    total = node.length()
    if total is None:
        total = with_counted_chunks(node).length()
    if total == ENDLESS:
        raise TypeError("an endless repeat has no length; give it a count, or add take()")
    if total is None:
        raise TypeError(
            "the length of a stream is not known until it has been read; cache() makes it a table"
        )
    return node.traits.share.count(int(total))


class Index:
    """Finds elements by their places in the next pass.

    Opening a pass takes longer than reading one element. So the pass stays open for later calls,
    unless it could hold threads, workers or decoded chunks. Arrays in memory need no pass.
    """

    def __init__(self, node: Node):
        traits = node.traits
        self._node, self._epochs = node, traits.epochs()
        self._stays_open = traits.is_concurrent and not (traits.is_chunked or traits.is_endless)
        self._open_pass: tuple[object, Reader] | None = None
        held = in_memory(node)
        self._in_memory = held and (held.form.arrange(held.columns), len(held.table))

    def element(self, index: int) -> Any:
        if self._in_memory is None:
            return self.elements([index])[0]
        columns, count = self._in_memory
        return copy_of_row(columns, _within(index, count))

    def elements(self, indices: Sequence[int]) -> list[Any]:
        if not self._stays_open:
            return self._from_own_pass(indices)
        epoch, count = self._epochs.next(), length(self._node)  # A user's table may have grown.
        key, opened = (os.getpid(), epoch, count), self._open_pass
        if opened is None or opened[0] != key:
            reader = Pass(epoch, is_lookup=True, is_in_task=True).open(self._node, None)
            reader.available(0, count * self._node.traits.share.num_shards)
            opened = self._open_pass = key, reader
        return _read(opened[1], self._positions(_all_within(indices, count)))

    def _from_own_pass(self, indices: Sequence[int]) -> list[Any]:
        node, table = self._node, with_counted_chunks(self._node)
        # A look at the first rows should not wait until compressed files have been counted.
        is_early = len(indices) == 1 and 0 <= indices[0] < _FIRST_ELEMENTS and table.traits.is_table
        if is_early and node.length() is None and (found := self._if_there(node, indices)):
            return found
        if table.length() is None:
            raise TypeError("a stream cannot be indexed; cache() makes it a table")
        if min(indices) < 0 or not table.traits.is_endless:
            indices = _all_within(indices, length(table))
        if table.traits.is_table and not table.traits.batch_levels:
            return self._if_there(table, indices)
        return [self._if_there(table, [index])[0] for index in indices]

    def _if_there(self, node: Node, indices: Sequence[int]) -> list[Any]:
        """Return the elements, or none if the data ends before the last of them."""
        positions = self._positions(indices)
        start, stop = min(positions), max(positions) + 1
        with own_pass(epoch=self._epochs.next(), is_lookup=True) as context:
            reader = context.open(node, None)
            return _read(reader, positions) if reader.available(start, stop) == stop else []

    def _positions(self, indices: Sequence[int]) -> list[int]:
        ranks, rank = self._node.traits.share
        return list(indices) if ranks == 1 else [index * ranks + rank for index in indices]


def _all_within(indices: Sequence[int], count: int) -> Sequence[int]:
    if min(indices) >= 0 and max(indices) < count:
        return indices
    return [_within(index, count) for index in indices]


def _within(index: int, count: int) -> int:
    if not -count <= index < count:
        raise IndexError(f"index {index} is outside a dataset of {count} elements")
    return index % count


def _read(reader: Reader, positions: list[int]) -> list[Any]:
    return elements_of(reader.plan(np.array(positions)).result().whole())
