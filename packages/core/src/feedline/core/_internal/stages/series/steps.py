"""Checking that time goes forward within each series, and finding where steps are missing."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.stages.durations import Duration, counts_months, require_same_kind
from feedline.core._internal.stages.series._kernels import mark_breaks
from feedline.core.errors import PipelineError
from feedline.schema import DataError
from feedline.schema.columns import Indices

# Times that are floats are never exact, so a step may be off by about 1%.
_TICKS_PER_STEP, _SLACK = 1024, 10


class StepChecker:
    """Takes the times of the column `name`, one chunk after the other."""

    def __init__(self, name: str, every: Duration | Literal["any"] | None, has_groups: bool):
        self._name, self._has_groups = name, has_groups
        self._is_stated = every is not None
        self._every: Any = None if isinstance(every, str) else every
        self._last: tuple[int, Any, int] = (0, None, 0)
        """The tick, the time and the number of the latest row."""
        self._shortest, self._shortest_count, self._count = 2**64, 0, 0

    def mark_gaps(self, times: NDArray[Any], rows: Indices, is_break: NDArray[np.bool_]) -> None:
        """`is_break` is true where a series begins. Set it also where a step is missing."""
        ticks, step, slack = self._ticks(times)
        early, shortest, shortest_count, count = mark_breaks(
            ticks, is_break.view(np.uint8), self._last[0], step, slack
        )
        if early >= 0:
            before = (times[early - 1], rows[early - 1]) if early else self._last[1:]
            raise DataError(self._complaint(times[early], rows[early], *before))
        if shortest < self._shortest:
            self._shortest, self._shortest_count = shortest, 0
        if shortest == self._shortest:
            self._shortest_count += shortest_count
        self._count += count
        self._last = ticks[-1], times[-1], rows[-1]

    def implied_step(self) -> Duration | None:
        """Without `every`, return the step that most rows have, if some rows are further apart."""
        if self._is_stated or self._shortest_count == self._count:
            return None
        dtype = self._last[1].dtype
        step: Any = self._shortest
        if dtype.kind in "mM":
            step = np.int64(step).astype(dtype.str.replace("M8", "m8"))
        if 2 * self._shortest_count <= self._count:
            raise PipelineError(
                f"window: the steps of {self._name!r} differ, and only {self._shortest_count:,} of "
                f"{self._count:,} are the shortest, {step}. Pass the step as every=, such as '1h' "
                "or '1mo', or pass every='any' for events that have none."
            )
        implied: Duration = step
        return implied

    def _ticks(self, times: NDArray[Any]) -> tuple[Indices, int, int]:
        """Return the times as integers, with a step and its tolerance in the same unit."""
        every, is_float = self._every, times.dtype.kind == "f"
        if is_float and not self._is_stated:
            raise PipelineError(
                f"window: {self._name!r} holds floats, so pass their step as every=, or pass "
                "every='any' for events that have none"
            )
        if every is None:
            return _in_same_order(times), 0, 0
        require_same_kind(every, "every=", times.dtype, self._name)
        if isinstance(every, np.timedelta64):
            if counts_months(every):
                times = times.astype(f"{times.dtype.kind}8[{np.datetime_data(every.dtype)[0]}]")
            elif np.promote_types(times.dtype, every.dtype) != times.dtype:
                times = times + 0 * every
            step = every.astype(f"m8[{np.datetime_data(times.dtype)[0]}]")
            return _in_same_order(times), int(step.astype(np.int64)), 0
        if not is_float and every == int(every):
            return _in_same_order(times), int(every), 0
        ticks = np.rint(times.astype(np.float64) / every * _TICKS_PER_STEP)
        return ticks.astype(np.int64), _TICKS_PER_STEP, _SLACK

    def _complaint(self, time: Any, row: int, time_before: Any, row_before: int) -> str:
        fix = ", or name in group= the columns that tell the series apart"
        place = f"window: row {row} has {self._name!r} {time}"
        if time == time_before:
            return f"{place}, as row {row_before} has. Remove one of them{fix}."
        if time < time_before:
            rows = "each group's rows" if self._has_groups else "the rows"
            return (
                f"{place}, which is earlier than {time_before} in row {row_before}. Sort {rows} by "
                f"time{fix}."
            )
        return (
            f"{place}, which is less than every={self._every} after {time_before} in row "
            f"{row_before}. Pass the step that the rows have, or every='any' if they have none."
        )


def _in_same_order(times: NDArray[Any]) -> Indices:
    if times.dtype.kind != "f":
        return np.ascontiguousarray(times.astype(np.int64, copy=False))
    bits = (times.astype(np.float64) + 0.0).view(np.int64)  # Adding 0 unites the two zeros.
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
