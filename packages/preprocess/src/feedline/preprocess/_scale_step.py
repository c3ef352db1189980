"""Fitted means and deviations, as they are applied to one column."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._categories import Categories
from feedline.preprocess._key_index import KeyIndex
from feedline.preprocess._saved_columns import loaded_column, saved_column
from feedline.preprocess._scaling import scale
from feedline.preprocess._steps import Step
from feedline.preprocess._values import as_numbers
from feedline.schema import Column, DataError, feature_of


def out_of_range(value: float) -> DataError:
    return DataError(f"{value} cannot be scaled to a finite float32; clip it, or make it NaN")


class ScaleStep(Step):
    """`terms[group, place]` is a mean and a deviation. Group 0 is that of all rows.

    `keys` has the columns that tell the other groups apart, with a row for each.
    """

    kind = "scale"
    dtype = np.float32

    def __init__(self, log: bool, terms: NDArray[np.float64], keys: list[Any], is_target: bool):
        self._log, self._terms, self._is_target = bool(log), terms, bool(is_target)
        if not np.isfinite(terms).all() or (terms[..., 1] <= 0).any():
            raise DataError("its mean or deviation is out of range; try LogScale")
        self._keys, self._groups = keys, KeyIndex([feature_of(key) for key in keys])
        if keys and not np.array_equal(self._groups.add(keys), np.arange(1, len(terms))):
            raise DataError("it must have one mean for each distinct group")
        self.width, self.group_columns = terms.shape[1], len(keys)
        self.inputs, self.version = 1 + len(keys), 2 if keys or is_target else 1

    def write(self, columns: Sequence[Column], out: NDArray[Any]) -> None:
        values = as_numbers(columns[0], self.width)
        groups = self._groups.find(columns[1:]) if self._keys else None
        gap = np.nan if self._is_target else 0
        if (infinite := scale(values, self._log, self._terms, groups, gap, out)) >= 0:
            raise out_of_range(values.flat[infinite])

    def inverse(self, values: NDArray[Any], groups: Sequence[Column]) -> NDArray[Any]:
        terms = self._terms[self._groups.find(groups)] if self._keys else self._terms
        means, deviations = terms[:, None, :, 0], terms[:, None, :, 1]
        numbers: NDArray[Any] = values.astype(np.float64) * deviations + means
        if self._log:
            with np.errstate(over="ignore"):
                numbers = np.copysign(np.expm1(np.abs(numbers)), numbers)
        return numbers

    def arguments(self) -> dict[str, Any]:
        means, deviations = self._terms[0].T.tolist()
        arguments = {"log": self._log, "means": means, "deviations": deviations}
        if self._keys:
            keys, terms = list(map(saved_column, self._keys)), saved_column(self._terms[1:])
            arguments["groups"] = {"keys": keys, "terms": terms}
        return arguments | ({"target": True} if self._is_target else {})

    @classmethod
    def loaded(cls, arguments: dict[str, Any], shared: Mapping[Any, Categories]) -> Self:
        pairs = list(zip(arguments["means"], arguments["deviations"], strict=True))
        terms, keys = np.array(pairs, np.float64).reshape(1, len(pairs), 2), []
        if groups := arguments.get("groups"):
            keys = list(map(loaded_column, groups["keys"]))
            terms = np.concatenate([terms, loaded_column(groups["terms"])], dtype=np.float64)
        return cls(arguments["log"], terms, keys, arguments.get("target", False))

    def accepts_floats(self, place: int) -> bool:
        return place == 0 or self._groups.accepts_floats[place - 1]
