"""Dividing the rows into parts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

from feedline.core._internal.methods.base import D, DatasetBase
from feedline.core._internal.stages.columns.rename import spelled_as
from feedline.core._internal.stages.order.split import split
from feedline.core.errors import PipelineError


class SplitMethods(DatasetBase[D]):
    @overload
    def split(self, fractions: Mapping[str, float], **options: Any) -> dict[str, D]: ...
    @overload
    def split(self, fractions: float | Sequence[float], **options: Any) -> tuple[D, ...]: ...
    def split(  # type: ignore[misc]
        self,
        fractions: Any,
        *,
        seed: int = 0,
        stratify: str | None = None,
        group: str | None = None,
        by: str | None = None,
    ) -> Any:
        """Divide the rows into random parts, which keep their members in every epoch.

        Args:
            fractions: The share of each part, as a list or as a dict by name. One number is the
                share of the first of two parts.
            seed: It decides the members.
            stratify: A column whose values keep their proportions in each part.
            group: A column whose equal values stay in one part.
            by: A column of numbers or times, in which each part is later than the one before.

        Returns:
            A tuple of datasets, or a dict of them if `fractions` is one.

        Raises:
            PipelineError: A row could end up in two parts, or a part would be empty. What only
                the data shows is raised when a part is first used.

        Example:
            >>> from feedline.core import from_arrays
            >>> train, test = from_arrays({"v": range(10)}).split([0.8, 0.2])
            >>> len(train), len(test)
            (8, 2)
        """
        if isinstance(fractions, Mapping):
            shares = list(fractions.values())
        elif isinstance(fractions, Iterable):
            shares = list(fractions)
        elif 0 <= fractions <= 1:
            shares = [fractions, 1 - fractions]
        else:
            raise PipelineError(f"one fraction must lie between 0 and 1, got {fractions!r}")
        options = {"stratify": stratify, "group": group, "by": by}
        chosen = [(how, name) for how, name in options.items() if name is not None]
        if len(chosen) > 1:
            raise PipelineError("split takes one of stratify=, group= and by=")
        for how, name in chosen:
            if not isinstance(name, str):
                raise TypeError(f"{how}= takes the name of one column, got {name!r}")
        node = spelled_as(self._node, [name for _, name in chosen])
        parts = map(self._then, split(node, shares, seed, chosen[0] if chosen else None))
        if isinstance(fractions, Mapping):
            return dict(zip(fractions, parts, strict=True))
        return tuple(parts)
