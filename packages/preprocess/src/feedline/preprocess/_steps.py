"""The three stages of a transform: as asked for, while it learns, and fitted."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from feedline.schema import Column, DataError, Feature, Tensor
from feedline.schema.coercion import coerce
from feedline.schema.columns import materialize

_FLOATS = Tensor((), np.float64)


class Step:
    """What was learnt about one column. It fills `width` places in each row of an output."""

    kinds: ClassVar[dict[str, type["Step"]]] = {}
    kind: ClassVar[str]
    """Its name in saved JSON."""
    width: int
    sizes: list[int] | None = None
    """For a step that gives ids, how many there are in each place."""
    keeps_shape = False
    """Whether it turns each item of a list into one id, so that the output has lists too."""

    def __init_subclass__(cls) -> None:
        Step.kinds[cls.kind] = cls

    def write(self, column: Column, out: NDArray[Any]) -> None:
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this step again, as JSON values."""
        raise NotImplementedError

    def accepts_floats(self) -> bool:
        """Whether integers give the same results when they arrive as float64."""
        return True


class Learner:
    """Sees each block of one column. Its result must not depend on where the blocks were cut."""

    def add(self, column: Column) -> None:
        raise NotImplementedError

    def finish(self) -> Step:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class ColumnTransform:
    """Columns, and what to learn about each. Fitting leaves it as it is."""

    dtype: ClassVar[type[np.generic]] = np.int64

    def __init__(self, columns: str | Iterable[str]):
        if isinstance(columns, set | frozenset):
            raise TypeError("a set has another order in each run; pass a list of columns")
        self.columns = [columns] if isinstance(columns, str) else list(columns)
        if not self.columns or not all(isinstance(name, str) for name in self.columns):
            raise TypeError(f"{type(self).__name__} needs one or more column names")

    def learner(self, feature: Feature) -> Learner:
        raise NotImplementedError

    def width_of(self, feature: Feature, kinds: str, wanted: str) -> int:
        """Return the number of values in a row. The feature must be dense and of these kinds."""
        if feature.dtype.kind not in kinds or None in feature.shape:
            raise DataError(f"{type(self).__name__} needs {wanted}, but this is {feature!r}")
        return math.prod(size or 0 for size in feature.shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def as_matrix(column: Column, width: int) -> NDArray[Any]:
    column = materialize(column)
    if not isinstance(column, np.ndarray):
        raise DataError(f"it must be an array with rows of one shape, not {type(column).__name__}")
    if column.size != len(column) * width:
        raise DataError(f"it was fitted on {width} values in a row, not {column.shape[1:]}")
    return column.reshape(len(column), width)


def as_numbers(column: Column, width: int) -> NDArray[Any]:
    """Return a matrix that the kernels read: of int64 if it is that already, else of float64."""
    matrix = as_matrix(column, width)
    return matrix if matrix.dtype == np.int64 else as_floats(matrix, width)


def as_floats(column: Column, width: int) -> NDArray[np.float64]:
    matrix = as_matrix(column, width)
    if matrix.dtype.kind in "biuf":
        return matrix.astype(np.float64, copy=False)
    return np.asarray(coerce(matrix.reshape(-1), _FLOATS)).reshape(matrix.shape)
