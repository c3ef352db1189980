"""Numbers as the ids of ranges that hold equally many."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._ids import find_buckets
from feedline.preprocess._quantiles import Sketch
from feedline.preprocess._steps import Step
from feedline.preprocess._transform import ColumnTransform, Learner, Use
from feedline.preprocess._values import as_floats
from feedline.schema import Column, DataError, Feature

MOST_BUCKETS = 1024


class QuantileBuckets(ColumnTransform):
    """Ids from 1 for ranges that hold equally many values. A gap gives 0.

    Args:
        columns: The names of columns of numbers.
        buckets: The most ranges, from 2 to 1,024. Equal values share one, so there may be fewer.

    Example:
        >>> from feedline.preprocess import Preprocessor, QuantileBuckets
        >>> pre = Preprocessor.fit({"n": [1, 2, 3, 4]}, {"ids": QuantileBuckets("n", 2)})
        >>> pre({"n": [0, 9]})["ids"].tolist()
        [[1], [2]]
    """

    def __init__(self, columns: str | Iterable[str], buckets: int = 10):
        super().__init__(columns)
        self.buckets = operator.index(buckets)
        if not 2 <= self.buckets <= MOST_BUCKETS:
            raise ValueError(f"buckets must be between 2 and {MOST_BUCKETS}, got {buckets}")

    def _learner(self, features: list[Feature], use: Use) -> Learner:
        return _QuantilesLearner(self._width_of(features[0], "biuf", "numbers"), self.buckets)


class BucketsStep(Step):
    """A value that equals an edge belongs to the bucket below it."""

    kind = "buckets"

    def __init__(self, edges: Sequence[Sequence[float]]):
        self._edges = [np.array(own, np.float64).reshape(len(own)) for own in edges]
        if not all(np.isfinite(own).all() and (np.diff(own) > 0).all() for own in self._edges):
            raise DataError("the edges of its buckets must rise")
        self.width, self.sizes = len(edges), [len(own) + 2 for own in edges]

    def write(self, columns: Sequence[Column], out: NDArray[Any]) -> None:
        for place, values in enumerate(as_floats(columns[0], self.width).T):
            find_buckets(values, self._edges[place], out[:, place])

    def arguments(self) -> dict[str, Any]:
        return {"edges": [own.tolist() for own in self._edges]}


class _QuantilesLearner:
    def __init__(self, width: int, buckets: int):
        self._sketches, self._buckets = [Sketch() for _ in range(width)], buckets

    def add(self, columns: Sequence[Column]) -> None:
        matrix = as_floats(columns[0], len(self._sketches))
        for sketch, values in zip(self._sketches, matrix.T, strict=True):
            sketch.add(values[np.isfinite(values)])

    def finish(self) -> Step:
        return BucketsStep([sketch.edges(self._buckets) for sketch in self._sketches])
