"""Which stage the consumer waits for. The clock wraps each reader, so no stage knows of it."""

import threading
from collections.abc import Callable
from time import perf_counter

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import ForwardingReader, Reader
from feedline.core._internal.plan.task import Future, Task
from feedline.schema.columns import Indices

_IN_NO_STAGE = -1


class Clock:
    """Charges each moment of waiting to the earliest stage that any thread is in.

    Stages are numbered as they are opened, which is from the last back to the source.
    """

    def __init__(self) -> None:
        self._numbers: dict[Node, int] = {}
        self._seconds: list[float] = []
        self._is_running, self._since = False, 0.0
        self.forget_threads()

    def forget_threads(self) -> None:
        """Start anew, since after a fork the threads that were in a stage never leave it."""
        self._stage_of_thread: dict[int, int] = {}
        self._lock = threading.RLock()

    def open(self, node: Node, open_reader: Callable[[], Reader]) -> Reader:
        with self._lock:
            if node not in self._numbers:
                self._numbers[node] = len(self._seconds)
                self._seconds.append(0.0)
        before = self.enter(self._numbers[node])
        try:
            return _TimedReader(open_reader(), self, self._numbers[node], node)
        finally:
            self.enter(before)

    def set_running(self, is_running: bool) -> None:
        with self._lock:
            self._charge()
            self._is_running = is_running

    def enter(self, number: int) -> int:
        """Note that this thread is now in stage `number`, and return the one that it was in."""
        thread = threading.get_ident()
        with self._lock:
            self._charge()
            before = self._stage_of_thread.get(thread, _IN_NO_STAGE)
            self._stage_of_thread[thread] = number
        return before

    def _charge(self) -> None:
        now = perf_counter()
        earliest = max(self._stage_of_thread.values(), default=_IN_NO_STAGE)
        if self._is_running and earliest != _IN_NO_STAGE:
            self._seconds[earliest] += now - self._since
        self._since = now

    def stages(self) -> list[tuple[str, float]]:
        stages, unnamed = [], 0.0
        with self._lock:
            for node, number in self._numbers.items():
                # A step without a name of its own is part of the stage next to it.
                unnamed += self._seconds[number]
                if name := (node.name + "()" if len(node.parents) > 1 else repr(node)):
                    stages.append((name, unnamed))
                    unnamed = 0.0
        return stages[::-1]


class _TimedReader(ForwardingReader):
    def __init__(self, parent: Reader, clock: Clock, number: int, node: Node):
        super().__init__(parent)
        self._enter, self._number = clock.enter, number
        # Between a concurrent source and the driver, `available` is arithmetic not worth timing.
        if node.traits.is_concurrent and node.parents:
            self.available = parent.available  # type: ignore[method-assign]

    def available(self, start: int, stop: int) -> int:
        before = self._enter(self._number)
        try:
            return self.parent.available(start, stop)
        finally:
            self._enter(before)

    def plan(self, positions: Indices) -> Task:
        enter, number = self._enter, self._number
        before = enter(number)
        try:
            task = self.parent.plan(positions)
        finally:
            enter(before)

        def result() -> Chunk:
            before = enter(number)
            try:
                return task.result()
            finally:
                enter(before)

        def user_work() -> None:
            before = enter(number)
            try:
                task.run_user_work()
            finally:
                enter(before)

        return Task(result, (Future(user_work),) if task.user_work else (), task.is_heavy)
