"""Transforms of numbers: scaling, and buckets that hold equally many."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._kernels import add_moments, scale
from feedline.preprocess._quantiles import Sketch
from feedline.preprocess._steps import ColumnTransform, Learner, Step, as_floats, as_numbers
from feedline.schema import Column, DataError, Feature

MOST_BUCKETS = 1024


class Standardize(ColumnTransform):
    """`(value - mean) / deviation` as float32. A gap gives 0; a constant column is scaled by 1.

    Args:
        columns: The names of columns of numbers.

    Example:
        >>> from feedline.preprocess import Preprocessor, Standardize
        >>> pre = Preprocessor.fit({"age": [20, 40]}, {"x": Standardize("age")})
        >>> pre({"age": [20, 50, None]})["x"].tolist()
        [[-1.0], [2.0], [0.0]]
    """

    dtype = np.float32

    def learner(self, feature: Feature) -> Learner:
        return _MomentsLearner(
            self.width_of(feature, "biuf", "numbers"), log=False, standardize=True
        )


class LogScale(ColumnTransform):
    """`sign(value) * log(1 + |value|)` as float32, then standardized. A gap gives 0.

    Args:
        columns: The names of columns of numbers.
        standardize: Whether the logarithms are then given a mean of 0 and a deviation of 1.

    Example:
        >>> from feedline.preprocess import LogScale, Preprocessor
        >>> pre = Preprocessor.fit({"views": [0, 10_000]}, {"x": LogScale("views")})
        >>> pre({"views": [0, 10_000]})["x"].tolist()
        [[-1.0], [1.0]]
    """

    dtype = np.float32

    def __init__(self, columns: str | Iterable[str], standardize: bool = True):
        super().__init__(columns)
        self.standardize = standardize

    def learner(self, feature: Feature) -> Learner:
        width = self.width_of(feature, "biuf", "numbers")
        return _MomentsLearner(width, log=True, standardize=self.standardize)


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

    def learner(self, feature: Feature) -> Learner:
        return _QuantilesLearner(self.width_of(feature, "biuf", "numbers"), self.buckets)


def _out_of_range(value: float) -> DataError:
    return DataError(f"{value} cannot be scaled to a finite float32; clip it, or make it NaN")


class ScaleStep(Step):
    kind = "scale"

    def __init__(self, log: bool, means: Sequence[float], deviations: Sequence[float]):
        self._log, self.width = bool(log), len(means)
        self._terms = np.array(list(zip(means, deviations, strict=True)), np.float64).reshape(-1, 2)
        if not np.isfinite(self._terms).all() or (self._terms[:, 1] <= 0).any():
            raise DataError("its mean or deviation is out of range; try LogScale")

    def write(self, column: Column, out: NDArray[Any]) -> None:
        values = as_numbers(column, self.width)
        if (infinite := scale(values, self._log, self._terms, out)) >= 0:
            raise _out_of_range(values.flat[infinite])

    def arguments(self) -> dict[str, Any]:
        means, deviations = self._terms.T.tolist()
        return {"log": self._log, "means": means, "deviations": deviations}


class _MomentsLearner(Learner):
    def __init__(self, width: int, log: bool, standardize: bool):
        self._log, self._standardize = log, standardize
        self._moments = np.zeros((width, 4))

    def add(self, column: Column) -> None:
        values = as_numbers(column, len(self._moments))
        if (infinite := add_moments(values, self._log, self._moments)) >= 0:
            raise _out_of_range(values.flat[infinite])

    def finish(self) -> Step:
        moments = self._moments if self._standardize else np.zeros_like(self._moments)
        counts, firsts, offsets, squares = moments.T
        means, deviations = firsts + offsets, np.sqrt(squares / np.maximum(counts, 1))
        # Values that differ only by rounding, as 0.3 and 0.1 + 0.2 do, are constant too.
        constant = deviations <= 4 * np.finfo(np.float64).eps * np.abs(means)
        return ScaleStep(self._log, means.tolist(), np.where(constant, 1, deviations).tolist())


class BucketsStep(Step):
    """A value that equals an edge belongs to the bucket below it."""

    kind = "buckets"

    def __init__(self, edges: Sequence[Sequence[float]]):
        self._edges = [np.array(own, np.float64).reshape(len(own)) for own in edges]
        if not all(np.isfinite(own).all() and (np.diff(own) > 0).all() for own in self._edges):
            raise DataError("the edges of its buckets must rise")
        self.width, self.sizes = len(edges), [len(own) + 2 for own in edges]

    def write(self, column: Column, out: NDArray[Any]) -> None:
        for place, values in enumerate(as_floats(column, self.width).T):
            ids = self._edges[place].searchsorted(values) + 1
            out[:, place] = np.where(np.isnan(values), 0, ids)

    def arguments(self) -> dict[str, Any]:
        return {"edges": [own.tolist() for own in self._edges]}


class _QuantilesLearner(Learner):
    def __init__(self, width: int, buckets: int):
        self._sketches, self._buckets = [Sketch() for _ in range(width)], buckets

    def add(self, column: Column) -> None:
        matrix = as_floats(column, len(self._sketches))
        for sketch, values in zip(self._sketches, matrix.T, strict=True):
            sketch.add(values[np.isfinite(values)])

    def finish(self) -> Step:
        return BucketsStep([sketch.edges(self._buckets) for sketch in self._sketches])
