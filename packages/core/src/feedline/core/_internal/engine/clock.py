"""Which stage the consumer waits for. The clock wraps each reader, so no stage knows of it."""

from collections.abc import Callable
from typing import TypeVar

from feedline.core._internal.engine._stopwatch import Stopwatch
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader
from feedline.core._internal.plan.task import Future, Task
from feedline.schema.columns import Indices

P = TypeVar("P")
R = TypeVar("R")


class Clock(Stopwatch):
    """Charges each moment of waiting to the earliest stage that any thread is in.

    Stages are numbered as they are opened, which is from the last back to the source.
    """

    def __init__(self) -> None:
        super().__init__()
        self._numbers: dict[Node, int] = {}

    def open(self, node: Node, open_reader: Callable[[], Reader]) -> Reader:
        if node not in self._numbers:
            self._numbers.setdefault(node, self.add_stage())  # Two threads may open it at once.
        number = self._numbers[node]
        before = self.enter(number)
        try:
            return _TimedReader(open_reader(), self, number, node)
        finally:
            self.enter(before)

    def stages(self) -> list[tuple[str, float]]:
        stages, unnamed = [], 0.0
        for node, number in self._numbers.copy().items():
            # A step without a name of its own is part of the stage next to it.
            unnamed += self.seconds[number]
            if name := (node.name + "()" if len(node.parents) > 1 else repr(node)):
                stages.append((name, unnamed))
                unnamed = 0.0
        return stages[::-1]


class _TimedReader(Reader):
    """Its calls nest as deep as the pipeline is long, so none may go through C, as a `partial` or
    `*arguments` would. Python 3.12 allows only a few hundred such frames."""

    def __init__(self, parent: Reader, clock: Clock, number: int, node: Node):
        self._parent, self._enter, self._number = parent, clock.enter, number
        # What is only arithmetic is not worth timing, and goes straight to the parent.
        untimed = vars(self)
        untimed["chunk_size"], untimed["tasks_ahead"] = parent.chunk_size, parent.tasks_ahead
        untimed["resume_points"] = parent.resume_points
        if node.traits.is_concurrent and node.parents:
            untimed["available"] = parent.available

    def available(self, start: int, stop: int) -> int:
        before = self._enter(self._number)
        try:
            return self._parent.available(start, stop)
        finally:
            self._enter(before)

    def plan(self, positions: Indices) -> Task:
        return self._planned(self._parent.plan, positions)

    def plan_range(self, positions: range) -> Task:
        return self._planned(self._parent.plan_range, positions)

    def _planned(self, plan: Callable[[P], Task], positions: P) -> Task:
        before = self._enter(self._number)
        try:
            task = plan(positions)
        finally:
            self._enter(before)
        user_work = (Future(self._timed(task.run_user_work)),) if task.user_work else ()
        return Task(self._timed(task.result), user_work, task.is_heavy)

    def _timed(self, work: Callable[[], R]) -> Callable[[], R]:
        enter, number = self._enter, self._number

        def timed() -> R:
            before = enter(number)
            try:
                return work()
            finally:
                enter(before)

        return timed
