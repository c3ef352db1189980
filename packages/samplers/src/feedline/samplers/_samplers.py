"""Samplers: which rows a pass visits, as a function of the position."""

import operator
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.samplers._permutation import Permutation
from feedline.samplers.keys import checked_seed, derive_key, integers, uniforms
from feedline.schema.columns import Indices

Order = Callable[[Indices], Indices]


class Sampler:
    """Chooses rows of a table of `n` rows. A subclass gives `count` and `order`."""

    random = True
    """Whether the order changes with the key, and so from epoch to epoch."""

    def __init__(self, num_samples: int | None = None, seed: int = 0):
        self.num_samples = None if num_samples is None else _at_least(0, num_samples, "num_samples")
        self.seed = checked_seed(seed)

    def count(self, n: int) -> int:
        """How many rows one pass visits."""
        raise NotImplementedError

    def order(self, n: int, key: int) -> Order:
        """A function from positions to rows. All of its randomness must come from `key`."""
        raise NotImplementedError

    def indices(self, n: int, epoch: int = 0) -> Indices:
        """The rows that `ds.sample(self)` visits in `epoch`, where `ds` has `n` rows."""
        key = derive_key("sample", self.seed, epoch)
        return self.order(n, key)(np.arange(self.count(n)))

    def describe(self) -> list[Any]:
        """What decides the order, as JSON values. A saved state is checked against it."""
        settings = sorted(item for item in vars(self).items() if not item[0].startswith("_"))
        return [type(self).__name__, *([name, _summary(value)] for name, value in settings)]

    def _capped(self, available: int) -> int:
        return available if self.num_samples is None else min(self.num_samples, available)


class SequentialSampler(Sampler):
    """The rows in order, from `start_index` on."""

    random = False

    def __init__(self, start_index: int | None = None, num_samples: int | None = None):
        super().__init__(num_samples)
        self.start_index = _at_least(0, start_index or 0, "start_index")

    def count(self, n: int) -> int:
        if self.start_index > n:
            raise ValueError(f"start_index is {self.start_index}, but there are {n} rows")
        return self._capped(n - self.start_index)

    def order(self, n: int, key: int) -> Order:
        return lambda positions: positions + self.start_index


class RandomSampler(Sampler):
    """Rows at random. Without `replacement` none comes twice, whatever `num_samples` is."""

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
    """The given rows, in the given order. A plain list of indices means this."""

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
    """The given rows, in a new order each epoch."""

    random = True

    def __init__(self, indices: Iterable[int], num_samples: int | None = None, seed: int = 0):
        super().__init__(indices, num_samples)
        self.seed = checked_seed(seed)

    def order(self, n: int, key: int) -> Order:
        places = Permutation(len(self.rows), key)
        return lambda positions: self.rows[places[positions]]


class WeightedRandomSampler(Sampler):
    """Rows drawn in proportion to `weights`, one for each row. Weight zero is never drawn."""

    def __init__(
        self,
        weights: ArrayLike,
        num_samples: int | None = None,
        replacement: bool = True,
        seed: int = 0,
    ):
        super().__init__(num_samples, seed)
        self.weights = np.array(weights, np.float64)
        self.replacement = bool(replacement)
        if self.weights.ndim != 1 or not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise ValueError("weights must be a flat list of finite numbers, none negative")
        self._drawable = np.count_nonzero(self.weights)
        if not self._drawable:
            raise ValueError("at least one weight must be above zero")
        if not replacement and (num_samples or 0) > self._drawable:
            raise ValueError(
                f"{num_samples} rows cannot be drawn without replacement: "
                f"only {self._drawable} weights are above zero"
            )
        self._totals = np.cumsum(self.weights / self.weights.max()) if replacement else np.empty(0)

    def count(self, n: int) -> int:
        _one_for_each_row(len(self.weights), n, "weights")
        if self.num_samples is not None:
            return self.num_samples
        return n if self.replacement else int(self._drawable)

    def order(self, n: int, key: int) -> Order:
        if self.replacement:
            return lambda positions: np.searchsorted(
                self._totals, uniforms(positions, key) * self._totals[-1], side="right"
            )
        # Exponential clocks ring in the order of successive weighted draws.
        rows = np.flatnonzero(self.weights)
        with np.errstate(divide="ignore"):
            clocks = np.log(-np.log1p(-uniforms(rows, key))) - np.log(self.weights[rows])
        # Rounding keeps the order the same where `log` differs in its last bit.
        return rows[np.argsort(clocks.astype(np.float32), kind="stable")].__getitem__


class PKSampler(Sampler):
    """`num_val` rows of each class side by side, so a batch of P x `num_val` holds P classes.

    Classes come from `labels`, one for each row, or else from the dataset's `class_column`. With
    `shuffle`, each epoch draws other rows and another order of classes; without, it takes each
    class's first rows. A class with fewer than `num_val` rows repeats them.
    """

    def __init__(
        self,
        num_val: int,
        num_class: int | None = None,
        shuffle: bool = True,
        class_column: str = "label",
        num_samples: int | None = None,
        *,
        labels: ArrayLike | None = None,
        seed: int = 0,
    ):
        super().__init__(num_samples, seed)
        self.num_val = _at_least(1, num_val, "num_val")
        self.num_class = None if num_class is None else _at_least(1, num_class, "num_class")
        self.random, self.class_column = bool(shuffle), class_column
        self.classes = None if labels is None else _class_ids(labels)

    def with_labels(self, labels: ArrayLike) -> "PKSampler":
        """This sampler, with the class of each row filled in."""
        settings = self.num_val, self.num_class, self.random, self.class_column, self.num_samples
        return PKSampler(*settings, labels=labels, seed=self.seed)

    def _class_sizes(self, n: int) -> Indices:
        if self.classes is None:
            raise ValueError("PKSampler needs labels=, or a dataset to read its class_column from")
        _one_for_each_row(len(self.classes), n, "labels")
        return np.bincount(self.classes)

    def count(self, n: int) -> int:
        found = len(self._class_sizes(n))
        return self._capped(min(found, self.num_class or found) * self.num_val)

    def order(self, n: int, key: int) -> Order:
        sizes = self._class_sizes(n)
        assert self.classes is not None
        rows = Permutation(n, key)[:] if self.random else np.arange(n)
        by_class = rows[np.argsort(self.classes[rows], kind="stable")]
        starts = np.cumsum(sizes) - sizes
        turns = Permutation(len(sizes), key, 1)[:] if self.random else np.arange(len(sizes))

        def pick(positions: Indices) -> Indices:
            classes = turns[positions // self.num_val]
            picked: Indices = by_class[starts[classes] + positions % self.num_val % sizes[classes]]
            return picked

        return pick


class Share(NamedTuple):
    """Every `num_shards`-th position, starting at `shard_id`."""

    num_shards: int
    shard_id: int

    @classmethod
    def checked(cls, num_shards: int, shard_id: int) -> "Share":
        share = cls(_at_least(1, num_shards, "num_shards"), operator.index(shard_id))
        if not 0 <= shard_id < num_shards:
            raise ValueError(f"shard_id must be between 0 and {num_shards - 1}, got {shard_id}")
        return share

    def count(self, n: int) -> int:
        """How many of the positions below `n` belong to this share."""
        return -((self.shard_id - n) // self.num_shards)


class DistributedSampler(Sampler):
    """One rank's share of an order that all ranks have in common. No row is repeated or dropped.

    `num_samples` caps the rows of each rank.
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


def _class_ids(labels: ArrayLike) -> NDArray[np.intp]:
    values = np.asarray(labels)
    if values.size != len(values):
        raise ValueError(f"labels must hold one value for each row, got the shape {values.shape}")
    return np.unique(values.reshape(-1), return_inverse=True)[1]


def _one_for_each_row(found: int, n: int, what: str) -> None:
    if found != n:
        raise ValueError(f"the sampler has {found} {what}, but there are {n} rows")


def _at_least(least: int, value: int, name: str) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def _summary(value: object) -> object:
    if isinstance(value, np.ndarray):
        data = np.ascontiguousarray(value).data
        return blake2b(data, digest_size=16, usedforsecurity=False).hexdigest()
    return value if isinstance(value, int | float | str | None) else type(value).__name__
