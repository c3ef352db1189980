"""Progress of long work, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(
    label: str, unit: str, total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that is told how many more units are done."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=label, total=total, unit=unit, unit_scale=True, leave=False, delay=_QUIET_SECONDS
    ) as bar:
        yield bar.update
