"""The three stages of a transform: as asked for, while it learns, and fitted."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._categories import Categories, CategoryCounter
from feedline.preprocess._inputs import column_names
from feedline.schema import Column, DataError, Feature, Ragged


class Step:
    """What was learnt about some columns. It fills `width` places in each row of an output."""

    kinds: ClassVar[dict[str, type["Step"]]] = {}
    kind: ClassVar[str]
    """Its name in saved JSON."""
    version = 1
    """The first version of that JSON which can hold it."""
    dtype: ClassVar[type[np.generic]] = np.int64
    width: int
    inputs = 1
    """How many columns it reads."""
    group_columns = 0
    """How many of those, at the end, only say which group a row is in."""
    sizes: list[int] | None = None
    """For a step that gives ids, how many there are in each place."""
    categories: Categories | None = None
    reads_lists = False
    gives_lists = False
    """Whether it gives any number of ids for a row, by `lists` and not by `write`."""

    def __init_subclass__(cls) -> None:
        Step.kinds[cls.kind] = cls

    def write(self, columns: Sequence[Column], out: NDArray[Any]) -> None:
        raise NotImplementedError

    def lists(self, columns: Sequence[Column]) -> Ragged | NDArray[np.int64]:
        raise NotImplementedError

    def matrix(self, columns: Sequence[Column]) -> NDArray[Any]:
        out = np.empty((len(columns[0]), self.width), self.dtype)
        self.write(columns, out)
        return out

    def vocabulary(self) -> list[Any]:
        """Return the value that each id stands for, if it has `categories`."""
        return [None, *self.categories.values] if self.categories else []

    def inverse(self, values: NDArray[Any], groups: Sequence[Column]) -> NDArray[Any]:
        """Return what `values` were made from. Their shape is (rows, any number, `width`)."""
        raise DataError("only Standardize, LogScale and Vocabulary can be turned back")

    def arguments(self) -> dict[str, Any]:
        """Return what `loaded` needs to make this step again, as JSON values."""
        raise NotImplementedError

    @classmethod
    def loaded(cls, arguments: dict[str, Any], shared: Mapping[Any, Categories]) -> Self:
        return cls(**arguments)

    def saved(self) -> dict[str, Any]:
        return {"type": self.kind, **self.arguments()}

    @staticmethod
    def from_saved(saved: dict[str, Any], shared: Mapping[Any, Categories]) -> "Step":
        arguments = dict(saved)
        return Step.kinds[arguments.pop("type")].loaded(arguments, shared)

    def accepts_floats(self, place: int) -> bool:
        """Whether integers in its column at `place` give the same results as float64."""
        return True


class Learner:
    """Sees each block of its columns. Its result must not depend on where the blocks were cut."""

    def add(self, columns: Sequence[Column]) -> None:
        raise NotImplementedError

    def finish(self) -> Step:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Use(NamedTuple):
    """What a transform is told about one use of it in a fit."""

    features: list[Feature]
    is_target: bool
    shared: dict[str | bool, CategoryCounter]
    """The counts of each shared vocabulary. All uses in a fit get the same dict."""


class ColumnTransform:
    """Columns, and what to learn about each. Fitting leaves it as it is."""

    dtype: ClassVar[type[np.generic]] = np.int64
    suits_targets: ClassVar[bool] = False
    group: Sequence[str] = ()

    def __init__(self, columns: str | Iterable[str]):
        self.columns = column_names(columns, type(self).__name__)

    @property
    def reads(self) -> list[tuple[str, ...]]:
        """The columns of each step that it fits."""
        return [(name,) for name in self.columns]

    def learner(self, use: Use) -> Learner:
        """Return what learns one step. `Preprocessor.fit` calls this for each item of `reads`.

        Args:
            use: The features of the step's columns, and its role in the fit.
        """
        raise NotImplementedError

    def width_of(self, feature: Feature, kinds: str, wanted: str) -> int:
        """Return the number of values in a row of a column that suits this transform.

        Args:
            feature: The column's feature, whose shape must be the same in all rows.
            kinds: The kinds of NumPy dtype that suit.
            wanted: Those kinds in words, for the error.

        Raises:
            DataError: The column does not suit.
        """
        if feature.dtype.kind not in kinds or None in feature.shape:
            raise DataError(f"{type(self).__name__} needs {wanted}, but this is {feature!r}")
        return math.prod(size or 0 for size in feature.shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"
