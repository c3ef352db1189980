"""Samplers that go by a weight or a class for each row."""

import numpy as np
from numpy.typing import ArrayLike

from feedline.samplers._permutation import Permutation
from feedline.samplers._samplers import Order, Sampler, at_least
from feedline.samplers.keys import uniforms, weighted_draws
from feedline.schema.columns import Indices, factorize, group_rows


class WeightedRandomSampler(Sampler):
    """Rows drawn in proportion to their weights.

    Args:
        weights: One number for each row, none negative. A row of weight zero is never drawn.
        num_samples: How many rows one pass draws. By default as many as the table has, or
            without replacement as many as can be drawn.
        replacement: Whether a row may come twice.
        seed: Chooses the order. Each epoch has its own for any seed.

    Example:
        >>> from feedline.samplers import WeightedRandomSampler
        >>> WeightedRandomSampler([0, 1, 0], num_samples=2).indices(3).tolist()
        [1, 1]
    """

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
            return lambda positions: weighted_draws(positions, self._totals, key)
        # Sorting by an exponential draw over the weight is the same as drawing rows one by one.
        rows = np.flatnonzero(self.weights)
        with np.errstate(divide="ignore"):
            ranks = np.log(-np.log1p(-uniforms(rows, key))) - np.log(self.weights[rows])
        # Rounding keeps the order the same where `log` differs in its last bit.
        return rows[np.argsort(ranks.astype(np.float32), kind="stable")].__getitem__


class PKSampler(Sampler):
    """`num_val` rows of each class side by side, so a batch of P x `num_val` holds P classes.

    Args:
        num_val: The rows of each class in one pass. A class that has fewer repeats them.
        num_class: The most classes that one pass visits. By default all.
        shuffle: Whether each epoch draws other rows and another order of classes. Without it, a
            pass takes the first rows of each class.
        class_column: The dataset's column that holds the classes, unless `labels` is given.
        num_samples: The most rows that one pass visits. By default there is no limit.
        labels: The class of each row.
        seed: Chooses the order. Each epoch has its own for any seed.

    Example:
        >>> from feedline.samplers import PKSampler
        >>> PKSampler(2, shuffle=False, labels=[0, 1, 0, 1, 0]).indices(5).tolist()
        [0, 2, 1, 3]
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
        self.num_val = at_least(1, num_val, "num_val")
        self.num_class = None if num_class is None else at_least(1, num_class, "num_class")
        self.random, self.class_column = bool(shuffle), class_column
        self.classes = None if labels is None else _class_ids(labels)

    def with_labels(self, labels: ArrayLike) -> "PKSampler":
        """Return a copy of this sampler that knows the classes.

        Args:
            labels: The class of each row.
        """
        settings = self.num_val, self.num_class, self.random, self.class_column, self.num_samples
        return PKSampler(*settings, labels=labels, seed=self.seed)

    def _classes_of(self, n: int) -> Indices:
        if self.classes is None:
            raise ValueError("PKSampler needs labels=, or a dataset to read its class_column from")
        _one_for_each_row(len(self.classes), n, "labels")
        return self.classes

    def count(self, n: int) -> int:
        found = int(self._classes_of(n).max(initial=-1)) + 1
        return self._capped(min(found, self.num_class or found) * self.num_val)

    def order(self, n: int, key: int) -> Order:
        classes = self._classes_of(n)
        rows = Permutation(n, key)[:] if self.random else np.arange(n)
        order, starts = group_rows(classes[rows], int(classes.max(initial=-1)) + 1)
        by_class, sizes = rows[order], np.diff(starts)
        turns = Permutation(len(sizes), key, 1)[:] if self.random else np.arange(len(sizes))

        def pick(positions: Indices) -> Indices:
            steps = positions // self.num_val
            own, places = turns[steps], positions - steps * self.num_val
            picked: Indices = by_class[starts[own] + places % sizes[own]]
            return picked

        return pick


def _class_ids(labels: ArrayLike) -> Indices:
    values = np.asarray(labels)
    if values.size != len(values):
        raise ValueError(f"labels must hold one value for each row, got the shape {values.shape}")
    return factorize(values.reshape(-1))[0]


def _one_for_each_row(found: int, n: int, what: str) -> None:
    if found != n:
        raise ValueError(f"the sampler has {found} {what}, but there are {n} rows")
