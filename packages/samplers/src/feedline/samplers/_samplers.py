"""Samplers: which rows a pass visits, as a function of the position."""

import operator
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from feedline.samplers._permutation import Permutation
from feedline.samplers.keys import checked_seed, derive_key, integers
from feedline.schema.columns import Indices

Order = Callable[[Indices], Indices]


class Sampler:
    """Chooses rows of a table. A subclass gives `count` and `order`.

    Args:
        num_samples: The most rows that one pass visits. By default there is no limit.
        seed: Chooses the order. Each epoch has its own for any seed.

    Example:
        >>> from feedline.samplers import Sampler
        >>> class Backwards(Sampler):
        ...     random = False
        ...     def count(self, n):
        ...         return n
        ...     def order(self, n, key):
        ...         return lambda positions: n - 1 - positions
        >>> Backwards().indices(3).tolist()
        [2, 1, 0]
    """

    random = True
    """Whether the order changes with the key, and so from epoch to epoch."""

    def __init__(self, num_samples: int | None = None, seed: int = 0):
        self.num_samples = None if num_samples is None else at_least(0, num_samples, "num_samples")
        self.seed = checked_seed(seed)

    def count(self, n: int) -> int:
        """Return how many rows one pass visits.

        Args:
            n: The number of rows in the table.
        """
        raise NotImplementedError

    def order(self, n: int, key: int) -> Order:
        """Return a function from an array of positions to the rows that they visit.

        Args:
            n: The number of rows in the table.
            key: A 64-bit number for this seed and epoch. All randomness must come from it.
        """
        raise NotImplementedError

    def indices(self, n: int, epoch: int = 0) -> Indices:
        """Return the rows that `ds.sample(self)` visits.

        Args:
            n: The number of rows in the table.
            epoch: The number of the pass.
        """
        key = derive_key("sample", self.seed, epoch)
        return self.order(n, key)(np.arange(self.count(n)))

    def describe(self) -> list[Any]:
        """Return what decides the order, as JSON values. A saved state is checked against it."""
        settings = sorted(item for item in vars(self).items() if not item[0].startswith("_"))
        return [type(self).__name__, *([name, _summary(value)] for name, value in settings)]

    def _capped(self, available: int) -> int:
        return available if self.num_samples is None else min(self.num_samples, available)


class SequentialSampler(Sampler):
    """The rows in order.

    Args:
        start_index: The first row. By default 0.
        num_samples: The most rows that one pass visits. By default there is no limit.

    Example:
        >>> from feedline.samplers import SequentialSampler
        >>> SequentialSampler(start_index=2, num_samples=3).indices(10).tolist()
        [2, 3, 4]
    """

    random = False

    def __init__(self, start_index: int | None = None, num_samples: int | None = None):
        super().__init__(num_samples)
        self.start_index = at_least(0, start_index or 0, "start_index")

    def count(self, n: int) -> int:
        if self.start_index > n:
            raise ValueError(f"start_index is {self.start_index}, but there are {n} rows")
        return self._capped(n - self.start_index)

    def order(self, n: int, key: int) -> Order:
        return lambda positions: positions + self.start_index


class RandomSampler(Sampler):
    """Rows at random.

    Args:
        replacement: Whether a row may come twice. Without it none does, whatever `num_samples`
            is.
        num_samples: How many rows one pass visits. By default as many as the table has.
        seed: Chooses the order. Each epoch has its own for any seed.

    Example:
        >>> from feedline.samplers import RandomSampler
        >>> sorted(RandomSampler(seed=1).indices(4).tolist())
        [0, 1, 2, 3]
    """

    def __init__(self, replacement: bool = False, num_samples: int | None = None, seed: int = 0):
        super().__init__(num_samples, seed)
        self.replacement = bool(replacement)

    def count(self, n: int) -> int:
        if self.replacement and n and self.num_samples is not None:
            return self.num_samples
        return self._capped(n)

    def order(self, n: int, key: int) -> Order:
        if self.replacement:
            return lambda positions: integers(positions, n, key)
        return Permutation(n, key).__getitem__


class SubsetSampler(Sampler):
    """The given rows, in the given order. A plain list of indices means this.

    Args:
        indices: The numbers of the rows.
        num_samples: The most rows that one pass visits. By default there is no limit.
    """

    random = False

    def __init__(self, indices: Iterable[int], num_samples: int | None = None):
        super().__init__(num_samples)
        given = np.array(indices if isinstance(indices, np.ndarray | Sequence) else list(indices))
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise TypeError(
                f"indices must be a flat list of integers, got {given.dtype}{given.shape}"
            )
        self.rows = given.astype(np.int64)
        self._extremes = (int(given.min()), int(given.max())) if given.size else ()

    def count(self, n: int) -> int:
        for index in self._extremes:
            if not 0 <= index < n:
                raise IndexError(f"the sampler names row {index}, but there are {n} rows")
        return self._capped(len(self.rows))

    def order(self, n: int, key: int) -> Order:
        return self.rows.__getitem__


class SubsetRandomSampler(SubsetSampler):
    """The given rows, in a new order each epoch.

    Args:
        indices: The numbers of the rows.
        num_samples: The most rows that one pass visits. By default there is no limit.
        seed: Chooses the order. Each epoch has its own for any seed.
    """

    random = True

    def __init__(self, indices: Iterable[int], num_samples: int | None = None, seed: int = 0):
        super().__init__(indices, num_samples)
        self.seed = checked_seed(seed)

    def order(self, n: int, key: int) -> Order:
        places = Permutation(len(self.rows), key)
        return lambda positions: self.rows[places[positions]]


class Share(NamedTuple):
    """Every `num_shards`-th position, starting at `shard_id`.

    Args:
        num_shards: How many shares there are.
        shard_id: Which of them this is, from 0.
    """

    num_shards: int
    shard_id: int

    @classmethod
    def checked(cls, num_shards: int, shard_id: int) -> "Share":
        """Make a share from a user's numbers.

        Args:
            num_shards: How many shares there are.
            shard_id: Which of them this is, from 0.

        Raises:
            ValueError: If there is no such share.
        """
        share = cls(at_least(1, num_shards, "num_shards"), operator.index(shard_id))
        if not 0 <= shard_id < num_shards:
            raise ValueError(f"shard_id must be between 0 and {num_shards - 1}, got {shard_id}")
        return share

    def count(self, n: int) -> int:
        """Return how many positions belong to this share.

        Args:
            n: The number of positions in all shares together.
        """
        return (n - self.shard_id + self.num_shards - 1) // self.num_shards


class DistributedSampler(Sampler):
    """One rank's share of an order that all ranks have in common. No row is repeated or dropped.

    Args:
        num_shards: The number of ranks.
        shard_id: This rank, from 0.
        shuffle: Whether the common order is random.
        num_samples: The most rows that each rank visits.
        seed: Chooses the order. All ranks must give the same.

    Example:
        >>> from feedline.samplers import DistributedSampler
        >>> DistributedSampler(2, 1, shuffle=False).indices(7).tolist()
        [1, 3, 5]
    """

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool = True,
        num_samples: int | None = None,
        seed: int = 0,
    ):
        super().__init__(num_samples, seed)
        self.share, self.random = Share.checked(num_shards, shard_id), bool(shuffle)
        total = None if num_samples is None else num_samples * num_shards
        self.common = RandomSampler(False, total, seed) if shuffle else SequentialSampler(0, total)

    def count(self, n: int) -> int:
        return self.share.count(self.common.count(n))

    def order(self, n: int, key: int) -> Order:
        common, (num_shards, shard_id) = self.common.order(n, key), self.share
        return lambda positions: common(positions * num_shards + shard_id)


def at_least(least: int, value: int, name: str) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def _summary(value: object) -> object:
    if isinstance(value, np.ndarray):
        data = np.ascontiguousarray(value).data
        return blake2b(data, digest_size=16, usedforsecurity=False).hexdigest()
    return value if isinstance(value, int | float | str | None) else type(value).__name__
