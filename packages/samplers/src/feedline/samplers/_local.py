"""Shuffles that trade mixing for local reads."""

import numpy as np

from feedline.samplers import _kernels
from feedline.samplers._blocks import permute_blocks
from feedline.samplers._permutation import Permutation, key_and_table
from feedline.samplers._samplers import at_least
from feedline.samplers.keys import derive_key
from feedline.schema.columns import Indices

_MOST_LANES = 256


class BlockPermutation:
    """A bijection of `range(n)` that reads whole blocks of `block_rows` at about the same time.

    The blocks are permuted, laid end to end, and cut into `lanes` equal stretches. Each lane is
    read one window at a time: as many rows as four blocks have, in a random order. Position `p`
    reads lane `p % lanes`. So with 8 lanes and 2 ranks, rank 0 reads only lanes 0, 2, 4 and 6.

    Index it with a flat array of positions.

    Args:
        n: How many rows there are.
        block_rows: How many consecutive rows make a block.
        seed: Chooses the order.

    Example:
        >>> import numpy as np
        >>> from feedline.samplers import BlockPermutation
        >>> rows = BlockPermutation(1000, block_rows=10)[np.arange(1000)]
        >>> sorted(rows) == list(range(1000))
        True
    """

    def __init__(self, n: int, block_rows: int, seed: int = 0):
        self._n = n = at_least(0, n, "n")
        self._block_rows = min(at_least(1, block_rows, "block_rows"), max(n, 1))
        full_blocks = n // self._block_rows
        # The largest power of two up to the square root of the number of blocks.
        self.lanes = min(_MOST_LANES, 1 << (max(full_blocks, 1).bit_length() - 1) // 2)
        self._block_order = key_and_table(full_blocks, derive_key("blocks", seed))
        self._short_slot = derive_key("leftover", seed) % (full_blocks + 1)
        self._window_key = derive_key("windows", seed)

    def __len__(self) -> int:
        return self._n

    def __getitem__(self, positions: Indices) -> Indices:
        return permute_blocks(
            np.ascontiguousarray(positions, np.int64),
            self._n,
            self._block_rows,
            self.lanes,
            self._short_slot,
            self._window_key,
            *self._block_order,
        )


class ShuffleBuffer:
    """The order in which a buffer of `size` items lets the items 0, 1, 2, ... leave.

    Args:
        size: How many items the buffer holds.
        seed: Chooses the order.

    Example:
        >>> from feedline.samplers import ShuffleBuffer
        >>> buffer = ShuffleBuffer(3)
        >>> len(buffer.push(5)), len(buffer.drain())
        (2, 3)
    """

    def __init__(self, size: int, seed: int = 0):
        self._size, self._seed = at_least(1, size, "size"), seed
        self._received = 0
        self.held: Indices = np.empty(0, np.int64)

    def push(self, count: int) -> Indices:
        """Take in more items, and return those that they push out.

        Args:
            count: How many items arrive.
        """
        count = at_least(0, count, "count")
        filling = min(count, self._size - len(self.held))
        first = self._received + filling
        if filling:
            self.held = np.concatenate([self.held, np.arange(self._received, first)])
        self._received += count
        step = max(first - self._size, 0)
        key = derive_key("slots", self._seed)
        return _kernels.swap_through(self.held, first, count - filling, step, key)

    def drain(self) -> Indices:
        """Return the items that are left when the input ends."""
        order = Permutation(len(self.held), derive_key("drain", self._seed))
        left, self.held = self.held[order[:]], self.held[:0]
        return left
