"""A transform as the user asks for it, and what learns its steps."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from feedline.preprocess._categories import CategoryCounter
from feedline.preprocess._inputs import column_names, naming_columns
from feedline.preprocess._steps import Part, Step
from feedline.schema import Block, Column, DataError, Feature


class Use(NamedTuple):
    """What a transform is told about one use of it in a fit."""

    features: Mapping[str, Feature]
    is_target: bool
    shared: dict[str | bool, CategoryCounter]
    """The counts of each shared vocabulary. All uses in a fit get the same dict."""
    cleanup: ExitStack
    """It is closed when the fit ends."""


class Fitter(Protocol):
    """Learns all steps of a transform. Its result must not depend on where blocks were cut."""

    def add(self, block: Block) -> None: ...

    def finish(self) -> list[Part]: ...


class Learner(Protocol):
    """Learns one step, from each block of its columns."""

    def add(self, columns: Sequence[Column]) -> None: ...

    def finish(self) -> Step: ...


class _StepByStep:
    """The fitter of a transform whose steps are each learnt alone."""

    def __init__(self, transform: "ColumnTransform", use: Use):
        self._learners = []
        for names in transform.reads:
            with naming_columns(*names):
                learner = transform._learner([use.features[name] for name in names], use)
            self._learners.append((names, learner))

    def add(self, block: Block) -> None:
        for names, learner in self._learners:
            with naming_columns(*names):
                learner.add([block[name] for name in names])

    def finish(self) -> list[Part]:
        parts = []
        for names, learner in self._learners:
            with naming_columns(*names):
                parts.append(Part(names, learner.finish()))
        return parts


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

    def _fitter(self, use: Use) -> Fitter:
        return _StepByStep(self, use)

    def _learner(self, features: list[Feature], use: Use) -> Learner:
        """Return what learns the step of one item of `reads`, whose columns have `features`."""
        raise NotImplementedError

    def _width_of(self, feature: Feature, kinds: str, wanted: str) -> int:
        """Return the number of values in a row, which must be of the `kinds` of dtype `wanted`."""
        if feature.dtype.kind not in kinds or None in feature.shape:
            raise DataError(f"{type(self).__name__} needs {wanted}, but this is {feature!r}")
        return math.prod(size or 0 for size in feature.shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"
