"""Scaling numbers, over all rows or within groups."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._inputs import column_names
from feedline.preprocess._key_index import KeyIndex
from feedline.preprocess._scale_step import ScaleStep, out_of_range
from feedline.preprocess._scaling import add_moments
from feedline.preprocess._side_columns import plain
from feedline.preprocess._steps import ColumnTransform, Learner, Step, Use
from feedline.preprocess._values import as_numbers
from feedline.schema import Column, DataError, Feature
from feedline.schema.columns import as_column, concatenate, gather


class _Scaling(ColumnTransform):
    dtype = np.float32
    suits_targets = True

    def __init__(self, columns: str | Iterable[str], group: str | Iterable[str] | None):
        super().__init__(columns)
        self.group = [] if group is None else column_names(group, "group=")

    @property
    def reads(self) -> list[tuple[str, ...]]:
        return [(name, *self.group) for name in self.columns]

    def _learner(self, use: Use, log: bool, standardize: bool) -> Learner:
        feature, *group = use.features
        width = self.width_of(feature, "biuf", "numbers")
        return _MomentsLearner(width, group, log, standardize, use.is_target)


class Standardize(_Scaling):
    """`(value - mean) / deviation` as float32. A constant column is scaled by 1.

    A gap gives 0, which is the mean. In a target it stays NaN.

    Args:
        columns: The names of columns of numbers.
        group: Columns whose values put each row in a group with a mean and a deviation of its own.
            A group that is missing, or had no values in training, is scaled by those of all rows.
            One whose values were all equal gets the deviation of all rows.

    Example:
        >>> from feedline.preprocess import Preprocessor, Standardize
        >>> pre = Preprocessor.fit({"age": [20, 40]}, {"x": Standardize("age")})
        >>> pre({"age": [20, 50, None]})["x"].tolist()
        [[-1.0], [2.0], [0.0]]
    """

    def __init__(self, columns: str | Iterable[str], *, group: str | Iterable[str] | None = None):
        super().__init__(columns, group)

    def learner(self, use: Use) -> Learner:
        return self._learner(use, log=False, standardize=True)


class LogScale(_Scaling):
    """`sign(value) * log(1 + |value|)` as float32, then standardized.

    A gap gives 0. In a target it stays NaN.

    Args:
        columns: The names of columns of numbers.
        standardize: Whether the logarithms are then given a mean of 0 and a deviation of 1.
        group: Columns of groups to standardize within, as for `Standardize`.

    Example:
        >>> from feedline.preprocess import LogScale, Preprocessor
        >>> pre = Preprocessor.fit({"views": [0, 10_000]}, {"x": LogScale("views")})
        >>> pre({"views": [0, 10_000]})["x"].tolist()
        [[-1.0], [1.0]]
    """

    def __init__(
        self,
        columns: str | Iterable[str],
        standardize: bool = True,
        *,
        group: str | Iterable[str] | None = None,
    ):
        super().__init__(columns, group)
        self.standardize = standardize
        if self.group and not standardize:
            raise ValueError("group= says where to standardize, so it needs standardize=True")

    def learner(self, use: Use) -> Learner:
        return self._learner(use, log=True, standardize=self.standardize)


class _MomentsLearner(Learner):
    """The first row of `_moments` is of all rows, and row `i` of the group with the number `i`."""

    def __init__(
        self, width: int, group: list[Feature], log: bool, standardize: bool, is_target: bool
    ):
        self._log, self._standardize, self._is_target = log, standardize, is_target
        self._moments = np.zeros((1, width, 4))
        self._index = KeyIndex(group) if group else None
        self._keys: list[list[Column]] = []
        """The columns of the groups that were new in each block."""

    def add(self, columns: Sequence[Column]) -> None:
        column, *keys = columns
        values = as_numbers(column, self._moments.shape[1])
        groups = None if self._index is None else self._add_groups(self._index, keys)
        if (infinite := add_moments(values, self._log, self._moments, groups)) >= 0:
            raise out_of_range(values.flat[infinite])

    def _add_groups(self, index: KeyIndex, keys: list[Column]) -> NDArray[np.int64]:
        known = len(index)
        groups = index.add(keys)
        if len(index) > known:
            # New groups are numbered as they come, so each raises the largest number so far.
            largest = np.maximum.accumulate(np.maximum(groups, known))
            firsts = np.flatnonzero(np.diff(largest, prepend=known))
            self._keys.append([plain(gather(key, firsts)) for key in keys])
        if len(index) >= len(self._moments):
            self._moments = np.pad(self._moments, [(0, len(index)), (0, 0), (0, 0)])
        return groups

    def finish(self) -> Step:
        moments = self._moments[: 1 + len(self._index or ())]
        moments = np.where(moments[..., :1] > 0, moments, moments[0])
        if not self._standardize:
            moments[:] = 0
        counts, firsts, offsets, squares = np.moveaxis(moments, -1, 0)
        means, deviations = firsts + offsets, np.sqrt(squares / np.maximum(counts, 1))
        # Values that differ only by rounding, as 0.3 and 0.1 + 0.2 do, are constant too.
        constant = deviations <= 4 * np.finfo(np.float64).eps * np.abs(means)
        # A group with one value says nothing of its spread, and 1 may be far from the column's.
        overall = np.where(constant[0], 1, deviations[0])
        terms = np.stack([means, np.where(constant, overall, deviations)], axis=-1)
        if self._index is not None and not self._keys:
            raise DataError("every row has a gap in its group")
        keys = [as_column(concatenate(list(parts))) for parts in zip(*self._keys, strict=True)]
        return ScaleStep(self._log, terms, keys, self._is_target)
