"""Choosing and arranging rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

from feedline.core._internal.methods.base import D, DatasetBase, checked_count
from feedline.core._internal.plan.rewrites import ahead_of_user_code
from feedline.core._internal.stages.columns.rename import spelled_as
from feedline.core._internal.stages.order.buffer_shuffle import BufferShuffle
from feedline.core._internal.stages.order.repeat import Repeat
from feedline.core._internal.stages.order.sample import sample
from feedline.core._internal.stages.order.shard import Shard
from feedline.core._internal.stages.order.shuffle import shuffle
from feedline.core._internal.stages.order.skip import Skip
from feedline.core._internal.stages.order.split import split
from feedline.core._internal.stages.order.take import Take
from feedline.core.errors import PipelineError
from feedline.samplers import Sampler, Share

_LEAST_BARE_BUFFER = 1000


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
    ) -> D:
        """Give the rows in a new order in each epoch. By default it is an exact shuffle of all.

        Args:
            size: The same as `buffer_size`. Since it looks like a seed, a number under 1,000 is
                refused on a larger table, unless `seed` is given too.
            buffer_size: Mix through a buffer of this many rows, which works on any stream.
            seed: With the epoch, it decides the order. It is 0 by default.
            block_rows: Mix blocks of this many rows, for data larger than memory.

        Example:
            >>> from feedline.core import from_arrays
            >>> rows = from_arrays({"v": range(5)}).shuffle(seed=1)
            >>> sorted(rows.to_arrays()["v"].tolist())
            [0, 1, 2, 3, 4]
        """
        if sum(each is not None for each in (size, buffer_size, block_rows)) > 1:
            raise ValueError("shuffle takes buffer_size or block_rows, not both")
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
        return self._then(Shard(self._node, Share.checked(num_shards, shard_id), bool(even)))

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

    @overload
    def split(self, fractions: Mapping[str, float], **options: Any) -> dict[str, D]: ...
    @overload
    def split(self, fractions: float | Sequence[float], **options: Any) -> tuple[D, ...]: ...
    def split(  # type: ignore[misc]
        self,
        fractions: Any,
        *,
        seed: int = 0,
        stratify: str | None = None,
        group: str | None = None,
        by: str | None = None,
    ) -> Any:
        """Divide the rows into random parts, which keep their members in every epoch.

        Args:
            fractions: The share of each part, as a list or as a dict by name. One number is the
                share of the first of two parts.
            seed: It decides the members.
            stratify: A column whose values keep their proportions in each part.
            group: A column whose equal values stay in one part.
            by: A column of numbers or times, in which each part is later than the one before.

        Returns:
            A tuple of datasets, or a dict of them if `fractions` is one.

        Raises:
            PipelineError: A row could end up in two parts, or a part would be empty. What only
                the data shows is raised when a part is first used.

        Example:
            >>> from feedline.core import from_arrays
            >>> train, test = from_arrays({"v": range(10)}).split([0.8, 0.2])
            >>> len(train), len(test)
            (8, 2)
        """
        if isinstance(fractions, Mapping):
            shares = list(fractions.values())
        elif isinstance(fractions, Iterable):
            shares = list(fractions)
        elif 0 <= fractions <= 1:
            shares = [fractions, 1 - fractions]
        else:
            raise PipelineError(f"one fraction must lie between 0 and 1, got {fractions!r}")
        options = {"stratify": stratify, "group": group, "by": by}
        chosen = [(how, name) for how, name in options.items() if name is not None]
        if len(chosen) > 1:
            raise PipelineError("split takes one of stratify=, group= and by=")
        for how, name in chosen:
            if not isinstance(name, str):
                raise TypeError(f"{how}= takes the name of one column, got {name!r}")
        node = spelled_as(self._node, [name for _, name in chosen])
        parts = map(self._then, split(node, shares, seed, chosen[0] if chosen else None))
        if isinstance(fractions, Mapping):
            return dict(zip(fractions, parts, strict=True))
        return tuple(parts)
