"""Ids as the places of ones in a sparse row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._steps import SparsePart, Step
from feedline.preprocess._transform import ColumnTransform, Learner, Use
from feedline.preprocess._vocabulary import Vocabulary
from feedline.schema import Column, DataError, Feature, Ragged


class OneHot(ColumnTransform):
    """A place for each of a column's values, which is 1 in the rows that have that value.

    Its output is a float32 `SparseRows`, in which scaled numbers may stand beside it. Unknown and
    missing values give only zeros. A list gives a 1 for each distinct item.

    Args:
        columns: The names of columns, as for `Vocabulary`. It may instead be any transform that
            gives ids, such as a `Cross`; id 1 then has the first place.

    Example:
        >>> from feedline.preprocess import OneHot, Preprocessor, Standardize
        >>> rows = {"age": [20, 40], "city": ["Oslo", "Lima"]}
        >>> x = Preprocessor.fit(rows, {"x": [Standardize("age"), OneHot("city")]})(rows)["x"]
        >>> x.shape, x[0].indices.tolist(), x[0].data.tolist()
        ((2, 3), [0, 2], [-1.0, 1.0])
    """

    dtype = np.float32

    def __init__(self, columns: str | Iterable[str] | ColumnTransform):
        self.ids = columns if isinstance(columns, ColumnTransform) else Vocabulary(columns)
        if self.ids.dtype is not np.int64:
            raise TypeError(f"OneHot needs columns or a transform that gives ids, got {columns!r}")
        super().__init__(self.ids.columns)

    @property
    def reads(self) -> list[tuple[str, ...]]:
        return self.ids.reads

    def _learner(self, features: list[Feature], use: Use) -> Learner:
        return _OneHotLearner(self.ids._learner(features, use))

    def __repr__(self) -> str:
        return f"OneHot({self.ids!r})"


class OneHotStep(Step):
    kind = "one_hot"
    version = 2
    dtype = np.float32

    def __init__(self, ids: Step):
        if ids.sizes is None:
            raise DataError("only ids can be made one-hot")
        self._ids, self._widths = ids, [size - 1 for size in ids.sizes]
        self.width, self.inputs = sum(self._widths), ids.inputs
        self.categories, self.reads_lists = ids.categories, ids.reads_lists

    def sparse_parts(self, columns: Sequence[Column], start: int) -> Iterator[SparsePart]:
        if self._ids.gives_lists:
            yield *_flat_lists(self._ids.lists(columns)), start
            return
        for ids, width in zip(self._ids.matrix(columns).T, self._widths, strict=True):
            yield ids, None, start
            start += width

    def arguments(self) -> dict[str, Any]:
        return {"ids": self._ids.saved()}

    @classmethod
    def loaded(cls, arguments: dict[str, Any], shared: dict[Any, Any]) -> Self:
        return cls(Step.from_saved(arguments["ids"], shared))

    def accepts_floats(self, place: int) -> bool:
        return self._ids.accepts_floats(place)


def _flat_lists(lists: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if not isinstance(lists, Ragged):
        return lists.reshape(-1), np.arange(len(lists) + 1) * (lists.size // max(len(lists), 1))
    items, ends = _flat_lists(lists.values) if len(lists.values.shape) > 1 else (lists.values, None)
    return items, lists.offsets if ends is None else ends[lists.offsets]


class _OneHotLearner:
    def __init__(self, ids: Learner):
        self._ids = ids

    def add(self, columns: Sequence[Column]) -> None:
        self._ids.add(columns)

    def finish(self) -> Step:
        return OneHotStep(self._ids.finish())
