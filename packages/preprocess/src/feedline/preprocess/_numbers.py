"""Scaling numbers, over all rows or within groups."""

from collections.abc import Iterable

import numpy as np

from feedline.preprocess._inputs import column_names
from feedline.preprocess._moments import MomentsFitter
from feedline.preprocess._transform import ColumnTransform, Fitter, Use


class _Scaling(ColumnTransform):
    dtype = np.float32
    suits_targets = True

    def __init__(self, columns: str | Iterable[str], group: str | Iterable[str] | None):
        super().__init__(columns)
        self.group = [] if group is None else column_names(group, "group=")

    @property
    def reads(self) -> list[tuple[str, ...]]:
        return [(name, *self.group) for name in self.columns]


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

    def _fitter(self, use: Use) -> Fitter:
        return MomentsFitter(self, use, log=False, standardize=True)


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

    def _fitter(self, use: Use) -> Fitter:
        return MomentsFitter(self, use, log=True, standardize=self.standardize)
