"""Windows over time series."""

import sys
from collections.abc import Sequence
from typing import Any

from feedline.core._internal.methods.base import D, DatasetBase, checked_count
from feedline.core._internal.stages.columns.rearranging import Names, column_names
from feedline.core._internal.stages.columns.rename import spelled_as
from feedline.core._internal.stages.durations import as_duration


class WindowMethods(DatasetBase[D]):
    def window(
        self,
        columns: str | Sequence[str],
        length: int,
        *,
        horizon: int = 0,
        targets: Names = None,
        stride: int = 1,
        group: Names = None,
        time: str | None = None,
        every: Any = None,
    ) -> D:
        """Return a table with a row for each window of consecutive rows.

        No window crosses from one group into another, or over a missing step in time. The columns
        that are not named in `columns` have the value of the window's last row. After
        `split(by=)`, a window may begin before its part does, but its targets lie within it.

        Args:
            columns: The columns to give as arrays of the shape `[length, ...]`.
            length: The number of rows in a window.
            horizon: How many of the following values of each target to give, as `NAME_future`.
            targets: The columns to give the future of. With a `horizon`, the default is `columns`.
            stride: How many rows after one window the next begins.
            group: The columns that tell the series apart. Their rows may be interleaved.
            time: A column of times or numbers, which has to rise within each series.
            every: The step of `time`, such as "1h", "15min", "1mo", a timedelta or a number. By
                default it is the shortest step, if most rows have that. For events that have no
                fixed step, pass "any".

        Raises:
            DataError: A time is missing, repeated or out of order. It is raised on first use.

        Example:
            >>> from feedline.core import from_arrays
            >>> rows = from_arrays({"hour": [0, 1, 2, 3, 7, 8, 9], "v": [1, 2, 3, 4, 5, 6, 7]})
            >>> windows = rows.window("v", 2, horizon=1, time="hour", every=1).to_arrays()
            >>> windows["v"].tolist(), windows["v_future"].tolist(), windows["hour"].tolist()
            ([[1, 2], [2, 3], [5, 6]], [[3], [4], [7]], [1, 2, 8])
        """
        from feedline.core._internal.stages.series.spec import WindowSpec
        from feedline.core._internal.stages.series.splits import window

        if not isinstance(time, str | None):
            raise TypeError(f"time= takes the name of one column, got {time!r}")
        names = _distinct(columns)
        is_duration = every is not None and not (isinstance(every, str) and every == "any")
        spec = WindowSpec(
            names,
            checked_count(length, "length", 1),
            checked_count(horizon, "horizon", 0),
            names if horizon and targets is None else _distinct(targets),
            checked_count(stride, "stride", 1, sys.maxsize),
            _distinct(group),
            time,
            as_duration(every, "every=") if is_duration else every,
        )
        return self._then(window(spelled_as(self._node, spec.named), spec))


def _distinct(names: Names) -> tuple[str, ...]:
    return () if names is None else tuple(dict.fromkeys(column_names(names)))
