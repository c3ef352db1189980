"""Progress of long work, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(
    label: str, unit: str, total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that is told how many more units are done. Short work shows nothing.

    Args:
        label: What is being done.
        unit: What is counted, after a space, such as " rows".
        total: How many there will be, if that is known.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    start, done = monotonic(), 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        if bar is not None:
            bar.update(count)
        elif monotonic() > start + _QUIET_SECONDS:
            from tqdm import tqdm  # It is slow to load.

            bar = tqdm(None, label, total, leave=False, unit=unit, unit_scale=True, initial=done)
            bars.enter_context(bar)

    with ExitStack() as bars:
        yield advance
