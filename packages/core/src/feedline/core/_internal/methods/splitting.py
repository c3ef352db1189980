"""Dividing the rows into parts."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

from feedline.core._internal.methods.base import D, DatasetBase
from feedline.core._internal.plan.node import walk
from feedline.core._internal.stages.columns.rearranging import Names, column_names
from feedline.core._internal.stages.columns.rename import spelled_as
from feedline.core._internal.stages.durations import as_duration, as_moment
from feedline.core._internal.stages.splitting.division import Division, Piece
from feedline.core._internal.stages.splitting.split import split
from feedline.core.errors import PipelineError
from feedline.samplers.keys import checked_seed

_MOST_FOLDS = 100_000


class SplitMethods(DatasetBase[D]):
    @overload
    def split(self, fractions: Mapping[str, float], **options: Any) -> dict[str, D]: ...
    @overload
    def split(
        self, fractions: float | Sequence[float] | None = None, **options: Any
    ) -> tuple[D, ...]: ...
    def split(  # type: ignore[misc]
        self,
        fractions: Any = None,
        *,
        seed: int = 0,
        stratify: Names = None,
        group: Names = None,
        key: Names = None,
        by: str | None = None,
        at: Any = None,
        gap: Any = None,
    ) -> Any:
        """Divide the rows into parts, which keep their members in every epoch.

        The parts are random, unless one of `stratify`, `group`, `key` and `by` is given. With `key`
        or `at`, they keep the order of the rows, and the dataset may be a stream.

        Args:
            fractions: The share of each part, as a list or as a dict by name. One number is the
                share of the first of two parts.
            seed: It decides the members.
            stratify: Columns whose values keep their proportions in each part.
            group: Columns whose equal values stay in one part.
            key: Columns whose hash decides the part, so a key stays in its part as the data grows.
            by: A column of numbers or times, in which each part is later than the one before.
            at: In place of `fractions`, the value of `by` at which the second part begins, or a
                list with one for each later part. A time may be text such as "2024-03-01".
            gap: How much to leave out before each later part begins, such as "7d" or a number.

        Returns:
            A tuple of datasets, or a dict of them if `fractions` is one.

        Raises:
            PipelineError: A row could end up in two parts, or a part would be empty. What only
                the data shows is raised when a part is first used.

        Example:
            >>> from feedline.core import from_arrays
            >>> days = from_arrays({"day": range(10)})
            >>> [len(part) for part in days.split([0.8, 0.2])]
            [8, 2]
            >>> [part.to_arrays()["day"].tolist() for part in days.split(by="day", at=7, gap=2)]
            [[0, 1, 2, 3, 4], [7, 8, 9]]
        """
        cuts = [at] if isinstance(at, str) or not isinstance(at, Iterable) else list(at)
        moments = () if at is None else tuple(as_moment(cut, "at=") for cut in cuts)
        if (fractions is None) == (not moments):
            raise PipelineError("split takes either fractions, as in [0.8, 0.2], or by= and at=")
        division = Division(
            *_criterion(stratify=stratify, group=group, key=key, by=by),
            () if moments else _shares(fractions),
            checked_seed(seed),
            moments,
            None if gap is None else as_duration(gap, "gap="),
        )
        parts = self._parts(division, division.parts())
        if isinstance(fractions, Mapping):
            return dict(zip(fractions, parts, strict=True))
        return tuple(parts)

    def folds(
        self,
        k: int,
        *,
        seed: int = 0,
        stratify: Names = None,
        group: Names = None,
        key: Names = None,
        by: str | None = None,
        gap: Any = None,
    ) -> list[tuple[D, D]]:
        """Return `k` pairs of a training part and a test part, for cross-validation.

        The test parts are those of a `split` into equal shares, and each training part is all
        the other rows.

        Args:
            k: The number of pairs, at most 100,000.
            seed: It decides the members.
            stratify: Columns whose values keep their proportions in each part.
            group: Columns whose equal values stay in one part.
            key: Columns whose hash decides the part, so a key stays in its part as the data grows.
            by: A column of numbers or times. The rows are then cut into `k + 1` periods, and each
                but the first is a test part, whose training part is all that is earlier.
            gap: With `by`, how much to leave out before each test part, such as "7d" or a number.

        Example:
            >>> from feedline.core import from_arrays
            >>> days = from_arrays({"day": range(12)})
            >>> [(len(train), len(test)) for train, test in days.folds(3)]
            [(8, 4), (8, 4), (8, 4)]
            >>> [(len(train), len(test)) for train, test in days.folds(3, by="day")]
            [(3, 3), (6, 3), (9, 3)]
        """
        if operator.index(k) < 2:
            raise PipelineError(f"folds needs k to be at least 2, got {k}; for one pair, use split")
        if k > _MOST_FOLDS:
            raise PipelineError(f"folds makes at most {_MOST_FOLDS:,} pairs, got {k:,}")
        sections = k if by is None else k + 1
        division = Division(
            *_criterion(stratify=stratify, group=group, key=key, by=by),
            (1 / sections,) * sections,
            checked_seed(seed),
            gap=None if gap is None else as_duration(gap, "gap="),
        )
        parts = self._parts(division, division.folds())
        return list(zip(parts[::2], parts[1::2], strict=True))

    def _parts(self, division: Division, pieces: list[Piece]) -> list[D]:
        node = spelled_as(self._node, division.columns)
        if any(stage.name == "window" for stage in walk(node)):
            from feedline.core._internal.stages.series.splits import split_windows

            return list(map(self._then, split_windows(node, division, pieces)))
        return list(map(self._then, split(node, division, pieces)))


def _shares(fractions: Any) -> tuple[float, ...]:
    if isinstance(fractions, Mapping):
        return tuple(fractions.values())
    if isinstance(fractions, Iterable):
        return tuple(fractions)
    if not 0 <= fractions <= 1:
        raise PipelineError(f"one fraction must lie between 0 and 1, got {fractions!r}")
    return fractions, 1 - fractions


def _criterion(**options: Names) -> tuple[str, tuple[str, ...]]:
    """Return the one option that was given, with its columns."""
    chosen = [(how, column_names(names)) for how, names in options.items() if names is not None]
    if len(chosen) > 1:
        raise PipelineError("a split takes one of stratify=, group=, key= and by=")
    if chosen and not chosen[0][1]:
        raise PipelineError(f"{chosen[0][0]}= needs at least one column")
    return chosen[0] if chosen else ("random", ())
