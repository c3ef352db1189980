"""Which stage the consumer waits for. The clock wraps each reader, so no stage knows of it."""

from collections.abc import Callable
from typing import TypeVar

from feedline.core._internal.engine._stopwatch import Stopwatch
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import ForwardingReader, Reader
from feedline.core._internal.plan.task import Future, Task
from feedline.schema.columns import Indices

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
        return _TimedReader(self.call(number, open_reader), self, number, node)

    def call(self, number: int, function: Callable[[], R]) -> R:
        """Return `function()`, during which this thread is in stage `number`.

        These calls nest as deep as the pipeline is long, so none may go through C, as a `partial`
        or `*arguments` would. Python 3.12 allows only a few hundred such frames.
        """
        before = self.enter(number)
        try:
            return function()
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


class _TimedReader(ForwardingReader):
    def __init__(self, parent: Reader, clock: Clock, number: int, node: Node):
        super().__init__(parent)
        self._call, self._number = clock.call, number
        # Between a concurrent source and the driver, `available` is arithmetic not worth timing.
        if node.traits.is_concurrent and node.parents:
            self.available = parent.available  # type: ignore[method-assign]

    def available(self, start: int, stop: int) -> int:
        return self._call(self._number, lambda: self.parent.available(start, stop))

    def plan(self, positions: Indices) -> Task:
        call, number = self._call, self._number
        task = call(number, lambda: self.parent.plan(positions))
        user_work = (Future(lambda: call(number, task.run_user_work)),) if task.user_work else ()
        return Task(lambda: call(number, task.result), user_work, task.is_heavy)
