"""Batches of rows of similar length within a budget, planned from the lengths alone."""

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import Chunk, distinct
from feedline.core._internal.stages.batching.lengths import edges_of, lengths_in
from feedline.core.errors import PipelineError
from feedline.samplers import Permutation
from feedline.schema import DataError
from feedline.schema.columns import Indices, group_rows

# Lengths whose first six bits agree differ by 3% at most. It decides the order, so it must stay.
_CLASS_BITS = 6


class Budget(NamedTuple):
    """A batch's rows, times the length of its longest, are at most `max_tokens`."""

    column: str
    max_tokens: int
    axis: int

    def lengths(self, chunk: Chunk) -> Indices:
        lengths = lengths_in(chunk, self.column, self.axis, "batch_by_length")
        if (is_too_long := lengths > self.max_tokens).any():
            place = is_too_long.argmax()
            raise DataError(
                f"batch_by_length: row {chunk.rows[place]} has a length of {lengths[place]} in "
                f"column {self.column!r}, so it fits no batch of max_tokens={self.max_tokens}. "
                "Raise max_tokens, or shorten or filter the rows first."
            )
        return lengths


class LengthGroups:
    """Rows of nearly equal length form a class, within which each key gives another order.

    Batches are cut as if each row were the longest of its class, so their sizes fit any key.
    """

    def __init__(self, lengths: NDArray[Any], max_tokens: int):
        classes = _classes(lengths)
        longest = np.ones(int(classes.max(initial=0)) + 1, np.int64)
        np.maximum.at(longest, classes, lengths.astype(np.int64))
        self._classes = len(longest)
        counts = np.bincount(classes, minlength=len(longest))
        self._edges = _cut(counts[::-1], longest[::-1], max_tokens)

    def edges(self, key: int) -> Indices:
        """Return where each batch starts in `rows(key)`, and where the last ends."""
        return edges_of(np.diff(self._edges)[self._order(key)])

    def rows(self, lengths: NDArray[Any], key: int) -> Indices:
        """Return the rows, batch by batch. `lengths` are the planned ones, in any order."""
        shuffled = Permutation(len(lengths), key)[:]
        falling, _ = group_rows(self._classes - 1 - _classes(lengths[shuffled]), self._classes)
        places, _ = rows_of_batches(self._edges, self._order(key))
        return shuffled[falling[places]]

    def _order(self, key: int) -> Indices:
        return Permutation(len(self._edges) - 1, key, 1)[:]


def _classes(lengths: NDArray[Any]) -> Indices:
    dropped = np.maximum(np.frexp(lengths.astype(np.float64))[1] - _CLASS_BITS, 0).astype(np.int64)
    classes: Indices = (dropped << (_CLASS_BITS - 1)) + (lengths.astype(np.int64) >> dropped)
    return classes


def _cut(counts: Indices, longest: Indices, max_tokens: int) -> Indices:
    """Return the edges of batches over classes of falling length, each sized by its first row."""
    starts, row, total = [], 0, int(counts.sum())
    for end, length in zip(np.cumsum(counts).tolist(), longest.tolist(), strict=True):
        if row < end:
            size = min(max_tokens // length, total)
            starts.append(np.arange(row, end, size))
            row += len(starts[-1]) * size
    return np.concatenate([*starts, [total]])


def in_whole_steps(edges: Indices, ranks: int) -> Indices:
    """Split the batches with the most rows, until each rank gets equally many."""
    sizes = np.diff(edges)
    missing = -len(sizes) % ranks
    if len(sizes) + missing > edges[-1] - edges[0]:
        raise PipelineError(
            f"batch_by_length: {edges[-1] - edges[0]} rows, which need {len(sizes)} batches, "
            f"cannot give each of {ranks} ranks the same number of batches. Raise max_tokens, use "
            "fewer ranks, or pass even=False to shard."
        )
    if not missing:
        return edges
    largest = np.argsort(-sizes, kind="stable")[:missing].tolist()
    heap = [(-int(sizes[batch]), int(edges[batch])) for batch in largest]
    cuts = []
    for _ in range(missing):
        negative_size, start = heapq.heappop(heap)
        half = -negative_size // 2
        cuts.append(start + half)
        heapq.heappush(heap, (-half, start))
        heapq.heappush(heap, (negative_size + half, start + half))
    return distinct(np.concatenate([edges, cuts]))


def rows_of_batches(edges: Indices, batches: Indices) -> tuple[Indices, Indices]:
    """Return the rows of some batches, and where each batch starts among those."""
    sizes = edges[batches + 1] - edges[batches]
    offsets = edges_of(sizes)
    return np.repeat(edges[batches] - offsets[:-1], sizes) + np.arange(offsets[-1]), offsets
