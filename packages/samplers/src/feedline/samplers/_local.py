"""Shuffles that trade mixing for local reads."""

import numpy as np

from feedline.samplers import _kernels
from feedline.samplers._permutation import Permutation
from feedline.samplers.keys import derive_key
from feedline.schema.columns import Indices

_MOST_LANES = 256
_BLOCKS_PER_WINDOW = 4


class BlockPermutation:
    """A bijection of `range(n)` that reads whole blocks of `block_rows` at about the same time.

    The blocks are permuted and dealt to lanes, and each lane mixes the rows of four blocks at a
    time. Position `p` reads lane `p % lanes`, so strided shards read different blocks.
    """

    def __init__(self, n: int, block_rows: int, seed: int = 0):
        self._n, self._block_rows = n, min(block_rows, max(n, 1))
        self._full_blocks, self._leftover = divmod(n, self._block_rows)
        # The largest power of two up to the square root of the number of blocks.
        self.lanes = min(_MOST_LANES, 1 << (max(self._full_blocks, 1).bit_length() - 1) // 2)
        self._blocks = Permutation(self._full_blocks, derive_key("blocks", seed))
        self._leftover_slot = derive_key("leftover", seed) % (self._full_blocks + 1)
        self._window_key = derive_key("windows", seed)

    def __len__(self) -> int:
        return self._n

    def __getitem__(self, positions: Indices) -> Indices:
        steps, lanes = np.divmod(positions, self.lanes)
        shortest, longer_lanes = divmod(self._n, self.lanes)
        window_rows = _BLOCKS_PER_WINDOW * self._block_rows
        offsets = steps % window_rows
        before = steps - offsets
        starts = lanes * shortest + np.minimum(lanes, longer_lanes) + before
        sizes = np.minimum(window_rows, shortest + (lanes < longer_lanes) - before)
        _kernels.permute_each(offsets, sizes, starts, self._window_key)
        return self._rows(starts + offsets)

    def _rows(self, places: Indices) -> Indices:
        """The rows at `places` of the permuted blocks, with the short block among them."""
        past_slot = places - self._leftover_slot * self._block_rows
        rows = self._full_blocks * self._block_rows + past_slot
        full = (past_slot < 0) | (past_slot >= self._leftover)
        slots, within = np.divmod(
            (places - (past_slot >= 0) * self._leftover)[full], self._block_rows
        )
        rows[full] = self._blocks[slots] * self._block_rows + within
        return rows


class ShuffleBuffer:
    """The order in which a buffer of `size` items lets the items 0, 1, 2, ... leave."""

    def __init__(self, size: int, seed: int = 0):
        self._size, self._seed = size, seed
        self._received = 0
        self.held: Indices = np.empty(0, np.int64)

    def push(self, count: int) -> Indices:
        """Take in the next `count` items, and return those that they push out."""
        filling = min(count, self._size - len(self.held))
        first = self._received + filling
        if filling:
            self.held = np.concatenate([self.held, np.arange(self._received, first)])
        self._received += count
        step = max(first - self._size, 0)
        key = derive_key("slots", self._seed)
        return _kernels.swap_through(self.held, first, count - filling, step, key)

    def drain(self) -> Indices:
        """The items left when the input ends."""
        order = Permutation(len(self.held), derive_key("drain", self._seed))
        left, self.held = self.held[order[:]], self.held[:0]
        return left
