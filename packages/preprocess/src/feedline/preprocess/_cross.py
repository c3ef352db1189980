"""Combinations of values as hashed ids."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._keys import (
    as_keys,
    few_at_a_time,
    fit_in_floats,
    one_in_each_row,
    refuse_rounded,
)
from feedline.preprocess._steps import Step
from feedline.preprocess._transform import ColumnTransform, Learner, Use
from feedline.schema import Column, DataError, Feature
from feedline.schema.hashing import hash_rows


def _checked(buckets: int) -> int:
    if not 1 <= operator.index(buckets) < 2**63 - 1:
        raise ValueError(f"buckets must be between 1 and 2**63 - 2, got {buckets}")
    return operator.index(buckets)


class Cross(ColumnTransform):
    """One id from 1 for the combination of a row's values in several columns. A gap in any gives 0.

    The id is a hash, so nothing is stored and new combinations get one too. It is the same in every
    release, and for 3 and 3.0. The manual's page on stored formats defines it.

    Args:
        columns: The names of columns of text, bytes or numbers. Their order matters.
        buckets: The largest id. Different combinations may get the same one.

    Example:
        >>> from feedline.preprocess import Cross, Preprocessor
        >>> rows = {"origin": ["EWR", "EWR", ""], "hour": [3, 3.0, 3]}
        >>> pre = Preprocessor.fit(rows, {"ids": Cross(["origin", "hour"], 1000)})
        >>> pre(rows)["ids"].tolist()
        [[433], [433], [0]]
    """

    def __init__(self, columns: str | Iterable[str], buckets: int):
        super().__init__(columns)
        self.buckets = _checked(buckets)

    @property
    def reads(self) -> list[tuple[str, ...]]:
        return [tuple(self.columns)]

    def _learner(self, features: list[Feature], use: Use) -> Learner:
        wanted = "one text or number in a row of each column"
        for feature in features:
            if self._width_of(feature, "biufTO", wanted) != 1:
                raise DataError(f"Cross needs {wanted}, but one is {feature!r}")
        return _CrossLearner([f.dtype.kind in "TO" for f in features], self.buckets)


class CrossStep(Step):
    """For each column, `text` says if it holds text, and `exact` if floats would round it."""

    kind = "cross"
    version = 2

    def __init__(self, text: Sequence[bool], exact: Sequence[bool], buckets: int):
        self._text, self._exact = list(map(bool, text)), list(map(bool, exact))
        if len(self._text) != len(self._exact):
            raise DataError("its lists 'text' and 'exact' differ in length")
        self._buckets = _checked(buckets)
        self.inputs, self.width, self.sizes = len(text), 1, [self._buckets + 1]

    def write(self, columns: Sequence[Column], out: NDArray[Any]) -> None:
        values = list(map(one_in_each_row, columns))
        for own, is_exact in zip(values, self._exact, strict=True):
            if not is_exact:  # Then `input_schema` makes floats of a request's integers.
                refuse_rounded(own)
        for rows in few_at_a_time(len(out)):
            keys = list(map(as_keys, (own[rows] for own in values), self._text))
            np.add(hash_rows(keys, self._buckets, with_sizes=True), 1, out=out[rows, 0])

    def arguments(self) -> dict[str, Any]:
        return {"text": self._text, "exact": self._exact, "buckets": self._buckets}

    def accepts_floats(self, place: int) -> bool:
        return not self._exact[place]


class _CrossLearner:
    def __init__(self, text: list[bool], buckets: int):
        self._text, self._exact, self._buckets = text, [False] * len(text), buckets

    def add(self, columns: Sequence[Column]) -> None:
        for place, column in enumerate(columns):
            self._exact[place] |= not fit_in_floats(one_in_each_row(column))

    def finish(self) -> Step:
        return CrossStep(self._text, self._exact, self._buckets)
