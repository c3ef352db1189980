"""What the user has asked of `window`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from feedline.core._internal.stages.durations import Duration
from feedline.core.errors import PipelineError


class Output(NamedTuple):
    """Which rows of which column make one column of the windows."""

    source: str
    shift: int
    """Its first row, counted from the first of the window."""
    length: int | None
    """The number of rows, or `None` for one row without a dimension of its own."""


@dataclass(frozen=True)
class WindowSpec:
    columns: tuple[str, ...]
    length: int
    horizon: int
    targets: tuple[str, ...]
    stride: int
    group: tuple[str, ...]
    time: str | None
    every: Duration | Literal["any"] | None

    def __post_init__(self) -> None:
        if not self.columns:
            raise PipelineError("window needs at least one column")
        if self.targets and not self.horizon:
            raise PipelineError("targets= needs horizon=, the number of their next values to give")
        if self.horizon and not self.targets:
            raise PipelineError("horizon= needs at least one column in targets=")
        if self.every is not None and self.time is None:
            raise PipelineError("every= needs time=, the column whose step it is")
        if self.every is not None and not self.every:
            raise PipelineError("every= must be more than zero")

    @property
    def span(self) -> int:
        """The number of rows that a window takes, with its horizon."""
        return self.length + self.horizon

    @property
    def lead(self) -> int:
        """The number of rows before the first target. Without a horizon, that is the last row."""
        return self.length if self.horizon else self.length - 1

    @property
    def futures(self) -> list[str]:
        return [f"{name}_future" for name in self.targets]

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that decide where windows lie."""
        return self.group if self.time is None else (*self.group, self.time)

    @property
    def named(self) -> tuple[str, ...]:
        return (*self.columns, *self.targets, *self.keys)

    def output(self, name: str) -> Output:
        if name in self.futures:
            return Output(name.removesuffix("_future"), self.length, self.horizon)
        if name in self.columns:
            return Output(name, 0, self.length)
        return Output(name, self.length - 1, None)
