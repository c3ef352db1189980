"""How fast a pass runs, and what holds it up."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

from feedline.core._internal.engine.clock import Clock

R = TypeVar("R")

# A consumer that waits less than this share of its time is itself the slowest part.
_NOTICEABLE_WAIT = 0.1


@dataclass(frozen=True)
class Stats:
    """What `stats()` of an iterator returns. Printing it gives a table.

    Args:
        rows: The rows that the consumer has received.
        elements: The batches after `batch`, and otherwise the rows.
        seconds: The time from the first `next` until now, or until the pass ended.
        waited: The part of `seconds` that the consumer spent waiting for data.
        stages: Each stage, source first, with the seconds that the consumer waited for it.
    """

    rows: int
    elements: int
    seconds: float
    waited: float
    stages: list[tuple[str, float]]

    @property
    def rows_per_second(self) -> float:
        return self.rows / self.seconds if self.seconds else 0.0

    @property
    def bottleneck(self) -> str:
        """The slowest stage, or "consumer" if the data was hardly waited for."""
        if self.waited <= _NOTICEABLE_WAIT * self.seconds or not self.stages:
            return "consumer"
        return max(self.stages, key=lambda stage: stage[1])[0]

    def __repr__(self) -> str:
        share = self.waited / self.seconds if self.seconds else 0.0
        return "\n".join(
            [
                f"{self.rows:,} rows in {self.seconds:.3f} s: {self.rows_per_second:,.0f} rows/s",
                f"the consumer waited {self.waited:.3f} s ({share:.0%})",
                *(f"{seconds:10.3f} s  {name}" for name, seconds in self.stages),
                f"bottleneck: {self.bottleneck}",
            ]
        )


class Meter:
    """Counts what one consumer has received, and how long it waited."""

    def __init__(self) -> None:
        self.clock = Clock()
        self._started: float | None = None
        self._stopped: float | None = None
        self._waited, self._rows, self._elements = 0.0, 0, 0
        self._sizes: list[int] = []

    def wait_for(self, work: Callable[[], R]) -> R:
        start, self._stopped = perf_counter(), None
        self._started = self._started or start
        self.clock.set_running(True)
        try:
            return work()
        finally:
            self.clock.set_running(False)
            self._waited += perf_counter() - start

    def receive(self, sizes: list[int]) -> None:
        """Count the next elements, of which `sizes` has the rows."""
        self._rows += sum(sizes)
        self._elements += len(sizes)
        self._sizes = sizes

    def stop(self, unused: int) -> None:
        """End the pass, whose last `unused` elements will not be handed out."""
        self._rows, self._elements = self._counts(unused)
        self._sizes, self._stopped = [], self._stopped or perf_counter()

    def _counts(self, unused: int) -> tuple[int, int]:
        return self._rows - sum(self._sizes[len(self._sizes) - unused :]), self._elements - unused

    def stats(self, unused: int) -> Stats:
        seconds = (self._stopped or perf_counter()) - self._started if self._started else 0.0
        return Stats(*self._counts(unused), seconds, self._waited, self.clock.stages())
