"""What the user has asked of `split` or `folds`."""

import math
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.stages.durations import Duration, Moment, counts_months
from feedline.core.errors import PipelineError


class Piece(NamedTuple):
    """One part, as the sections of a division from `first` up to `stop`."""

    first: int
    stop: int
    is_rest: bool = False
    """Whether the part is everything but those sections."""
    ends_in_gap: bool = False
    """Whether the gap is taken off its end."""


@dataclass(frozen=True)
class Division:
    """A way to lay all rows along a line, and the cuts that divide that line into sections."""

    how: str
    """One of "random", "stratify", "group", "key" and "by"."""
    columns: tuple[str, ...]
    fractions: tuple[float, ...]
    seed: int
    at: tuple[Moment, ...] = ()
    gap: Duration | None = None

    def __post_init__(self) -> None:
        if self.how != "by" and (self.at or self.gap is not None):
            raise PipelineError("at= and gap= go with by=, which names the column of times")
        if self.how == "by" and len(self.columns) > 1:
            raise PipelineError(f"by= takes one column of times, got {list(self.columns)}")
        if self.gap is not None and counts_months(self.gap):
            raise PipelineError("months differ in length, so give gap= in days, as in '30d'")
        if self.at:
            self._check_cuts()
            return
        are_shares = all(isinstance(share, Real) and 0 <= share <= 1 for share in self.fractions)
        if not are_shares or not math.isclose(sum(self.fractions), 1, abs_tol=1e-6):
            raise PipelineError(
                "the fractions must be numbers between 0 and 1 that add up to 1, got "
                f"{list(self.fractions)}"
            )

    def _check_cuts(self) -> None:
        cuts: tuple[Any, ...] = self.at
        is_mixed = len({np.asarray(cut).dtype.kind.strip("iuf") for cut in cuts}) > 1
        if is_mixed or any(later <= earlier for earlier, later in pairwise(cuts)):
            raise PipelineError(
                f"each value of at= must be later than the one before, got {list(map(str, cuts))}"
            )

    @property
    def sections(self) -> int:
        return len(self.at) + 1 if self.at else len(self.fractions)

    @property
    def shares(self) -> list[float]:
        return [float(share) for share in self.fractions]

    @property
    def totals(self) -> NDArray[np.float64]:
        """The share of the line that lies before each cut, from 0 to 1."""
        totals: NDArray[np.float64] = np.cumsum([0, *self.shares]) / sum(self.shares)
        return totals

    @property
    def goes_by_value(self) -> bool:
        """Whether a row's own values decide its part, whatever the other rows are."""
        return self.how == "key" or bool(self.at)

    def may_be_empty(self, piece: Piece) -> bool:
        return not self.at and not self.fractions[piece.first]

    def with_past(self, piece: Piece) -> Piece:
        """Return the part together with all that is earlier, if it is a part in time."""
        return piece._replace(first=0) if self.how == "by" else piece

    def parts(self) -> list[Piece]:
        """Return the parts of `split`."""
        last = self.sections - 1
        return [Piece(i, i + 1, ends_in_gap=i < last) for i in range(self.sections)]

    def folds(self) -> list[Piece]:
        """Return the training part and the test part of each fold, one after the other."""
        if self.how == "by":
            tests = [Piece(i, i + 1) for i in range(1, self.sections)]
            pairs = [(Piece(0, test.first, ends_in_gap=True), test) for test in tests]
        else:
            pairs = [(Piece(i, i + 1, True), Piece(i, i + 1)) for i in range(self.sections)]
        return [piece for pair in pairs for piece in pair]

    def settings(self, piece: Piece) -> list[Any]:
        """Return what saved states know a part by."""
        settings: list[Any] = [piece.first, self.shares, self.seed]
        if self.columns:
            settings.append([self.how, *self.columns])
        if self.at or self.gap is not None:
            settings.append([list(map(str, self.at)), str(self.gap), piece.ends_in_gap])
        if piece.is_rest or piece.stop > piece.first + 1:
            settings.append([piece.stop, piece.is_rest])
        return settings

    def label(self, piece: Piece) -> str:
        if piece.is_rest:
            return f"{self}[not {piece.first}]"
        if piece.stop > piece.first + 1:
            return f"{self}[{piece.first}:{piece.stop}]"
        return f"{self}[{piece.first}]"

    def __str__(self) -> str:
        arguments = [] if self.at else [str([float(f"{share:.6g}") for share in self.shares])]
        if self.columns:
            names = self.columns[0] if len(self.columns) == 1 else list(self.columns)
            arguments.append(f"{self.how}={names!r}")
        if self.at:
            arguments.append(f"at=[{', '.join(map(str, self.at))}]")
        if self.gap is not None:
            arguments.append(f"gap={self.gap}")
        return f"split({', '.join(arguments)})"
