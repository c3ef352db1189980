"""What a transform has learnt about some columns, as it is applied and saved."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._categories import Categories
from feedline.preprocess._key_index import Groups
from feedline.schema import Column, DataError, Ragged

SparsePart = tuple[NDArray[Any], NDArray[np.int64] | None, int]
"""One column for `sparse_rows`."""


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
    groups: Groups | None = None
    """With these, all its columns but the first are their keys. `write` gets their numbers."""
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

    def sparse_parts(self, columns: Sequence[Column], start: int) -> Iterator[SparsePart]:
        """Yield its share of a sparse output, in which its first place is `start`."""
        for place, numbers in enumerate(self.matrix(columns).T, start):
            yield numbers, None, place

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
    def loaded(cls, arguments: dict[str, Any], shared: dict[Any, Any]) -> Self:
        """Make the step again. `shared` has what several steps use, such as named vocabularies."""
        return cls(**arguments)

    def saved(self) -> dict[str, Any]:
        return {"type": self.kind, **self.arguments()}

    @staticmethod
    def from_saved(saved: dict[str, Any], shared: dict[Any, Any]) -> "Step":
        arguments = dict(saved)
        return Step.kinds[arguments.pop("type")].loaded(arguments, shared)

    def accepts_floats(self, place: int) -> bool:
        """Whether integers in its column at `place` give the same results as float64."""
        return True


class Part(NamedTuple):
    """A step, and the columns that it reads."""

    columns: tuple[str, ...]
    step: Step

    @property
    def groups(self) -> tuple[str, ...]:
        return self.columns[1:] if self.step.groups else ()
