"""Which parts of which rows each pack holds. A plan is made from the rows' sizes alone.

A piece is a row, the item at which a part of it starts, and the size of that part.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.stages.batching.lengths import edges_of
from feedline.core._internal.stages.packing._pieces import best_fit, lay_end_to_end
from feedline.schema import Ragged
from feedline.schema.columns import Indices, concatenate, group_rows

# Each group's last pack is half empty on average, so a tiny chunk is joined with the next.
_LEAST_PACKS_IN_GROUP = 4


class EndToEnd:
    """The rows one after another, cut wherever a pack is full.

    `bounds` divide the rows into groups, and `self.bounds` the packs: each belongs to the group of
    its first item. The first `offset` items are left out.
    """

    def __init__(self, sizes: NDArray[Any], length: int, bounds: Indices, offset: int = 0):
        self.edges, self._length = edges_of(sizes), length
        self.edges -= offset
        self.bounds: Indices = -(-self.edges[bounds] // length)

    def pieces(self, packs: Indices) -> Ragged:
        return Ragged.unchecked(*lay_end_to_end(self.edges, self._length, packs))


class BestFit:
    """Best fit in order of falling size, within each of the groups that `bounds` make of the rows.

    Packs come in the order of their longest rows, so that they do not run from long to short.
    """

    def __init__(self, sizes: NDArray[Any], length: int, bounds: Indices):
        groups, start, total = [], 0, 0
        for low, high in pairwise(bounds.tolist()):
            total += int(sizes[low:high].sum(dtype=np.int64))
            if total >= _LEAST_PACKS_IN_GROUP * length or high == len(sizes):
                groups.append(_fitted(sizes[start:high].astype(np.int64), length, start))
                start, total = high, 0
        self._pieces = concatenate(groups or [_fitted(np.empty(0, np.int64), length, 0)])
        self.bounds = edges_of(np.array([len(group) for group in groups]))

    def pieces(self, packs: Indices) -> Ragged:
        return self._pieces.take(packs)


def _fitted(sizes: Indices, length: int, first_row: int) -> Ragged:
    # A long row fills whole packs, and its rest is fitted like a row. An empty one has no piece.
    counts = -(-sizes // length)
    rows = np.repeat(np.arange(len(sizes)), counts)
    starts = (np.arange(len(rows)) - edges_of(counts)[rows]) * length
    sizes = np.minimum(sizes[rows] - starts, length)
    falling, _ = group_rows(length - sizes, length)
    openers = best_fit(sizes, falling, length)
    numbers = edges_of(openers == np.arange(len(openers)))
    order, offsets = group_rows(numbers[openers], int(numbers[-1]))
    pieces = np.stack([rows + first_row, starts, sizes], axis=1)
    return Ragged.unchecked(pieces.take(order, axis=0), offsets)
