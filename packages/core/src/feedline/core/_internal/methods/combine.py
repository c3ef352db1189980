"""Several datasets as one."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from feedline.core._internal.methods.base import D, DatasetBase
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.combine.concat import Concat
from feedline.core._internal.stages.combine.mix import Mix
from feedline.core._internal.stages.combine.zip import Zip


class CombineMethods(DatasetBase[D]):
    def concat(self, *others: D | Iterable[D]) -> D:
        """Give this dataset's elements, and then those of the others.

        Args:
            others: Datasets with the same columns, one by one or in a list.
        """
        return self._then(Concat([each._node for each in _datasets(self, *others)]))

    def zip(self, *others: D | Iterable[D]) -> D:
        """Put the columns of several datasets side by side, as far as the shortest goes.

        Args:
            others: Datasets with other column names, one by one or in a list.
        """
        return self._then(Zip([each._node for each in _datasets(self, *others)]))

    def mix(
        self,
        datasets: D | Iterable[D] | Sequence[float] | None = None,
        weights: Sequence[float] | None = None,
        *,
        seed: int = 0,
        stop: Literal["all", "first"] = "all",
    ) -> D:
        """Draw each element from a dataset that is chosen at random.

        Both `Dataset.mix([a, b], weights)` and `a.mix([b], weights)` mix `a` and `b`.

        Args:
            datasets: Datasets with the same columns.
            weights: How likely each is to be chosen. By default they are equal.
            seed: With the epoch, it decides the choices.
            stop: With "all", it goes on until all have run out, so that each row comes once. With
                "first", it ends when one does, so that the weights hold to the end.

        Example:
            >>> from feedline.core import from_arrays
            >>> rare, common = from_arrays({"v": [1] * 5}), from_arrays({"v": [0] * 500})
            >>> int(rare.mix([common], stop="first").to_arrays()["v"].sum())
            5
        """
        given: Any = datasets
        if isinstance(self, DatasetBase):
            inputs = _datasets(self, () if given is None else given)
        else:
            inputs, weights = _datasets(self), weights if given is None else given
        nodes: list[Node] = [each._node for each in inputs]
        mixed: D = inputs[0]._then(Mix(nodes, weights, seed, stop))
        return mixed


def _datasets(*given: Any) -> list[DatasetBase[Any]]:
    datasets: list[DatasetBase[Any]] = []
    for item in given:
        datasets += [item] if isinstance(item, DatasetBase) else item
    if not datasets or not all(isinstance(dataset, DatasetBase) for dataset in datasets):
        raise TypeError("expected datasets, one by one or in a list")
    return datasets
