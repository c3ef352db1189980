"""Where a pass spends its time. The driver measures it; no stage knows."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar

from feedline.core.engine.chunk import Task
from feedline.core.engine.node import Node, Reader, Relay
from feedline.schema.columns import Indices

R = TypeVar("R")

# A consumer that waits less than this share of its time is itself the slowest part.
_NOTICEABLE_WAIT = 0.1


@dataclass(frozen=True)
class Stats:
    """What `stats()` of an iterator returns. Printing it gives a table."""

    rows: int
    elements: int
    """Batches after `batch`, else rows."""
    seconds: float
    """From the first `next` until now, or until the pass ended."""
    waited: float
    """The part of `seconds` that the consumer spent waiting for data."""
    stages: list[tuple[str, float]]
    """Each stage, source first, with the seconds spent in it or waiting for its workers."""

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


class Clock:
    """Charges each moment to the earliest stage that any thread is in, since later ones wait."""

    def __init__(self) -> None:
        self._numbers: dict[Node, int] = {}
        self._seconds: list[float] = []
        self._since = 0.0
        self.forget_threads()

    def forget_threads(self) -> None:
        """For a new start: after a fork, the threads that were in a stage never leave it."""
        self._active: list[int] = []
        self._lock = threading.RLock()

    def open(self, node: Node, open_reader: Callable[[], Reader]) -> Reader:
        # Stages are numbered as they are opened, which is from the last back to the source.
        with self._lock:
            number = self._numbers.setdefault(node, len(self._numbers))
            self._seconds += [0.0] * (number == len(self._seconds))
        return _Timed(self.charge(number, open_reader), self, number)

    def charge(self, number: int, work: Callable[..., R], *arguments: Any) -> R:
        active = self._active
        self._switch(active.append, number)
        try:
            return work(*arguments)
        finally:
            self._switch(active.remove, number)

    def _switch(self, change: Callable[[int], None], number: int) -> None:
        with self._lock:
            now = perf_counter()
            if self._active:
                self._seconds[max(self._active)] += now - self._since
            self._since = now
            change(number)

    def stages(self) -> list[tuple[str, float]]:
        stages, unnamed = [], 0.0
        with self._lock:
            for node, seconds in zip(list(self._numbers), self._seconds, strict=True):
                # A step without a name of its own is part of the stage next to it.
                if name := (node.name + "()" if len(node.parents) > 1 else repr(node)):
                    stages.append((name, seconds + unnamed))
                unnamed = 0.0 if name else unnamed + seconds
        return stages[::-1]


class _Timed(Relay):
    def __init__(self, parent: Reader, clock: Clock, number: int):
        super().__init__(parent)
        self._charge, self._number = clock.charge, number

    def reach(self, start: int, stop: int) -> int:
        return self._charge(self._number, self.parent.reach, start, stop)

    def plan(self, positions: Indices) -> Task:
        charge, number = self._charge, self._number
        task = charge(number, self.parent.plan, positions)
        return Task(lambda: charge(number, task.result), task.detached)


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
        try:
            return work()
        finally:
            self._waited += perf_counter() - start

    def receive(self, sizes: list[int]) -> None:
        """`sizes` are the rows in each of the next elements."""
        self._rows += sum(sizes)
        self._elements += len(sizes)
        self._sizes = sizes

    def stop(self, unused: int) -> None:
        """The last `unused` elements will not be handed out."""
        self._rows, self._elements = self._counts(unused)
        self._sizes, self._stopped = [], self._stopped or perf_counter()

    def _counts(self, unused: int) -> tuple[int, int]:
        return self._rows - sum(self._sizes[len(self._sizes) - unused :]), self._elements - unused

    def stats(self, unused: int) -> Stats:
        seconds = (self._stopped or perf_counter()) - self._started if self._started else 0.0
        return Stats(*self._counts(unused), seconds, self._waited, self.clock.stages())
