"""Choosing and arranging rows."""

from collections.abc import Iterable

from feedline.core._internal.methods.base import D, DatasetBase, checked_count
from feedline.core._internal.plan.rewrites import ahead_of_user_code
from feedline.core._internal.stages.order.buffer_shuffle import BufferShuffle
from feedline.core._internal.stages.order.repeat import Repeat
from feedline.core._internal.stages.order.sample import sample
from feedline.core._internal.stages.order.shuffle import shuffle, shuffle_chunks
from feedline.core._internal.stages.order.skip import Skip
from feedline.core._internal.stages.order.take import Take
from feedline.core._internal.stages.ranks import sharded
from feedline.core.errors import PipelineError
from feedline.samplers import Sampler, Share

_LEAST_BARE_BUFFER, _MOST_LANES = 1000, 1 << 20


class _NotGiven(int):
    """A default that can be told from the same number given by the caller."""


_ZERO = _NotGiven(0)


class OrderMethods(DatasetBase[D]):
    def shuffle(
        self,
        size: int | None = None,
        /,
        *,
        buffer_size: int | None = None,
        seed: int = _ZERO,
        block_rows: int | None = None,
        chunks: int | None = None,
    ) -> D:
        """Give the rows in a new order in each epoch. By default it is an exact shuffle of all.

        Args:
            size: The same as `buffer_size`. Since it looks like a seed, a number under 1,000 is
                refused on a larger table, unless `seed` is given too.
            buffer_size: Mix through a buffer of this many rows, which works on any stream.
            seed: With the epoch, it decides the order. It is 0 by default.
            block_rows: Mix blocks of this many rows, for data larger than memory.
            chunks: Mix the rows of this many chunks at a time, over all ranks together. A chunk is
                a row group or a compressed file. If the number of ranks divides it, each rank
                reads only its own share of the data.

        Example:
            >>> from feedline.core import from_arrays
            >>> rows = from_arrays({"v": range(5)}).shuffle(seed=1)
            >>> sorted(rows.to_arrays()["v"].tolist())
            [0, 1, 2, 3, 4]
        """
        if sum(each is not None for each in (size, buffer_size, block_rows, chunks)) > 1:
            raise ValueError("shuffle takes one of buffer_size, block_rows and chunks, not several")
        if chunks is not None:
            lanes = checked_count(chunks, "chunks", 1, _MOST_LANES)
            return self._then(shuffle_chunks(self._node, seed, lanes))
        if size is None and buffer_size is None:
            rows = None if block_rows is None else checked_count(block_rows, "block_rows", 1)
            return self._then(shuffle(self._node, seed, rows))
        count = checked_count(buffer_size if size is None else size, "buffer_size", 1)
        if size is not None and seed is _ZERO and count < _LEAST_BARE_BUFFER:
            self._refuse_a_small_buffer(count)
        return self._then(ahead_of_user_code(self._node, lambda n: BufferShuffle(n, count, seed)))

    def _refuse_a_small_buffer(self, size: int) -> None:
        node = self._node
        while node.traits.is_indexable and not node.traits.is_table:
            node = node.parents[0]  # How many rows a filter keeps is not known without a pass.
        if node.traits.is_table and (node.length() or 0) > size:
            raise PipelineError(
                f"shuffle({size}) is a buffer of {size} rows, which leaves a sorted table nearly "
                f"sorted. For an exact shuffle, write shuffle(seed={size}). For that buffer, write "
                f"shuffle(buffer_size={size})."
            )

    def sample(self, sampler: Sampler | Iterable[int]) -> D:
        """Give the rows that a sampler names.

        Args:
            sampler: One from `feedline.samplers`, or a list of row numbers.

        Example:
            >>> from feedline.core import from_arrays
            >>> from_arrays({"v": [10, 11, 12]}).sample([2, 0, 2]).to_arrays()["v"]
            array([12, 10, 12])
        """
        return self._then(sample(self._node, sampler))

    def shard(self, num_shards: int, shard_id: int, even: bool = True) -> D:
        """Give one rank's share: every `num_shards`-th row.

        Args:
            num_shards: The number of ranks.
            shard_id: This rank, from 0.
            even: Whether `batch` has to give all ranks equally many batches.

        Example:
            >>> from feedline.core import from_arrays
            >>> from_arrays({"v": range(7)}).shard(3, 1).to_arrays()["v"]
            array([1, 4])
        """
        return self._then(sharded(self._node, Share.checked(num_shards, shard_id), bool(even)))

    def repeat(self, count: int | None = None) -> D:
        """Give several passes as one. Random stages draw anew in each.

        Args:
            count: The number of passes. By default, or with -1, they never end.
        """
        is_endless = count is None or count == -1
        return self._then(Repeat(self._node, None if is_endless else checked_count(count, "count")))

    def take(self, n: int) -> D:
        """Give the first elements of each epoch.

        Args:
            n: How many. After `shard`, it counts those of each rank.
        """
        return self._then(Take(self._node, checked_count(n, "n")))

    def skip(self, n: int) -> D:
        """Give all but the first elements.

        Args:
            n: How many to leave out. After `shard`, it counts those of each rank.

        Raises:
            PipelineError: It follows a shuffle. Use `split` to hold rows out.
        """
        return self._then(Skip(self._node, checked_count(n, "n")))
