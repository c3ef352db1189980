"""Fitted means and deviations, as they are applied to one column."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._key_index import Groups
from feedline.preprocess._saved_columns import loaded_column, saved_column
from feedline.preprocess._scaling import scale
from feedline.preprocess._steps import Step
from feedline.preprocess._values import as_numbers
from feedline.schema import Column, DataError


def out_of_range(value: float) -> DataError:
    return DataError(f"{value} cannot be scaled to a finite float32; clip it, or make it NaN")


class ScaleStep(Step):
    """`terms[group, place]` is a mean and a deviation. Group 0 is that of all rows."""

    kind = "scale"
    dtype = np.float32

    def __init__(
        self, log: bool, terms: NDArray[np.float64], groups: Groups | None, is_target: bool
    ):
        self._log, self._terms, self._is_target = bool(log), terms, bool(is_target)
        if not np.isfinite(terms).all() or (terms[..., 1] <= 0).any():
            raise DataError("its mean or deviation is out of range; try LogScale")
        if groups and len(groups.index) != len(terms) - 1:
            raise DataError("it must have one mean for each distinct group")
        self.width, self.groups = terms.shape[1], groups
        self.inputs = 1 + len(groups.keys) if groups else 1
        self.version = 2 if groups or is_target else 1

    def write(self, columns: Sequence[Any], out: NDArray[Any]) -> None:
        values = as_numbers(columns[0], self.width)
        groups = columns[1] if self.groups else None
        gap = np.nan if self._is_target else 0
        if scale(values, self._log, self._terms, groups, gap, out):
            raise out_of_range(values[np.isinf(out)][0])

    def inverse(self, values: NDArray[Any], groups: Sequence[Column]) -> NDArray[Any]:
        terms = self._terms[self.groups.index.find(groups)] if self.groups else self._terms
        means, deviations = terms[:, None, :, 0], terms[:, None, :, 1]
        numbers: NDArray[Any] = values.astype(np.float64) * deviations + means
        if self._log:
            with np.errstate(over="ignore"):
                numbers = np.copysign(np.expm1(np.abs(numbers)), numbers)
        return numbers

    def arguments(self) -> dict[str, Any]:
        means, deviations = self._terms[0].T.tolist()
        arguments = {"log": self._log, "means": means, "deviations": deviations}
        if self.groups:
            keys = list(map(saved_column, self.groups.keys))
            arguments["groups"] = {"keys": keys, "terms": saved_column(self._terms[1:])}
        return arguments | ({"target": True} if self._is_target else {})

    @classmethod
    def loaded(cls, arguments: dict[str, Any], shared: dict[Any, Any]) -> Self:
        pairs = list(zip(arguments["means"], arguments["deviations"], strict=True))
        terms, groups = np.array(pairs, np.float64).reshape(1, len(pairs), 2), None
        if saved := arguments.get("groups"):
            # Each column of a transform saved the same groups, which a row then finds only once.
            if (name := (Groups, repr(saved["keys"]))) not in shared:
                shared[name] = Groups(list(map(loaded_column, saved["keys"])))
            groups = shared[name]
            terms = np.concatenate([terms, loaded_column(saved["terms"])], dtype=np.float64)
        return cls(arguments["log"], terms, groups, arguments.get("target", False))

    def accepts_floats(self, place: int) -> bool:
        return not (place and self.groups) or self.groups.index.accepts_floats[place - 1]
