"""feedline bench."""

import sys
from time import perf_counter
from typing import Any

from feedline.cli._opening import open_data
from feedline.cli._terminal import print_json, print_table, shortened
from feedline.core import Dataset, Stats
from feedline.core.extend import progress_bar


def run_bench(
    path: str, reading: dict[str, Any], batch_size: int, shuffle: bool, epochs: int, as_json: bool
) -> None:
    start = perf_counter()
    rows = open_data(path, reading).dataset
    batches = (rows.shuffle() if shuffle else rows).batch(batch_size)
    opening = perf_counter() - start
    passes = [_timed(batches, epoch, batch_size) for epoch in range(epochs)]
    if as_json:
        print_json({"open_seconds": opening, "epochs": [_report(*each) for each in passes]})
        return
    print(f"opened in {opening:.3f} s")
    for number, (stats, first) in enumerate(passes, 1):
        print(
            f"\nepoch {number}: {stats.rows:,} rows in {stats.elements:,} batches, "
            f"{stats.seconds:.3f} s, {stats.rows_per_second:,.0f} rows/s; the first batch took "
            f"{first:.3f} s"
        )
        total = sum(seconds for _, seconds in stats.stages) or sys.float_info.min
        table = [
            [f"{seconds:.3f}", f"{seconds / total:.0%}", shortened(name, 100)]
            for name, seconds in stats.stages
        ]
        print_table(["seconds", "share", "stage"], table, right=[0, 1])
        print(f"bottleneck: {shortened(stats.bottleneck, 100)}")


def _timed(batches: Dataset, epoch: int, batch_size: int) -> tuple[Stats, float]:
    """One pass, and the seconds until its first batch."""
    with (
        progress_bar(f"epoch {epoch + 1}", " rows") as advance,
        batches.iterator(epoch) as iterator,
    ):
        next(iterator, None)
        first, step = iterator.stats().seconds, max(10_000 // batch_size, 1)
        for number, _ in enumerate(iterator, 1):
            if not number % step:
                advance(step * batch_size)
        return iterator.stats(), first


def _report(stats: Stats, first: float) -> dict[str, Any]:
    return {
        "rows": stats.rows,
        "batches": stats.elements,
        "seconds": stats.seconds,
        "rows_per_second": stats.rows_per_second,
        "first_batch_seconds": first,
        "stages": [{"name": name, "seconds": seconds} for name, seconds in stats.stages],
        "bottleneck": stats.bottleneck,
    }
