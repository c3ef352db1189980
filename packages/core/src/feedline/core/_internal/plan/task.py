"""Work that has been planned, and which thread may do it."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from feedline.core._internal.plan.chunk import Chunk

R = TypeVar("R")


class Future(Generic[R]):
    """Work that is done once, by the first thread that calls `run`."""

    def __init__(self, work: Callable[[], R]):
        self._work = [work]
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    @property
    def is_done(self) -> bool:
        return not self._pending.locked()

    def run(self) -> None:
        """Do the work, unless another thread has begun it. Its error waits for `result`."""
        try:
            work = self._work.pop()
        except IndexError:
            return
        try:
            self._value = work()
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception):
                raise  # Ctrl-C does not wait its turn.
        finally:
            self._pending.release()

    def cancel(self) -> None:
        try:
            self._work.pop()
        except IndexError:
            return
        self._error = RuntimeError("the iterator was closed")
        self._pending.release()

    def wait(self) -> R:
        """Return the result once another thread has made it."""
        with self._pending:
            if self._error:
                raise self._error
            return self._value

    def take(self) -> R:
        """As `wait`, for the last time. A pool's queue may hold this future for a while yet."""
        value = self.wait()
        del self._value
        return value

    def result(self) -> R:
        """Return the result, which this thread makes if no other has begun to."""
        self.run()
        return self.wait()


class Task(NamedTuple):
    """A chunk that has been asked for."""

    result: Callable[[], Chunk]
    """Does the work that is left, and returns the chunk. It is called once."""
    user_work: tuple[Future[Any], ...] = ()
    """The part that runs or waits for user code, which expects the consumer's thread and the rows
    in order. Once that has run, any thread may call `result`."""
    is_heavy: bool = False
    """Whether the rest is enough work to be worth handing to the pool."""

    @classmethod
    def done(cls, chunk: Chunk) -> "Task":
        return cls(lambda: chunk)

    @classmethod
    def of_user_code(cls, work: Callable[[], Chunk]) -> "Task":
        future = Future(work)
        return cls(future.result, (future,))

    @classmethod
    def combine(cls, tasks: Sequence["Task"], merge: Callable[[list[Chunk]], Chunk]) -> "Task":
        return cls(
            lambda: merge([task.result() for task in tasks]),
            tuple(future for task in tasks for future in task.user_work),
            any(task.is_heavy for task in tasks),
        )

    def then(self, step: Callable[[Chunk], Chunk], is_heavy: bool = False) -> "Task":
        """Add a step, which is left out if the chunk turns out to be empty."""
        before = self.result

        def result() -> Chunk:
            chunk = before()
            return step(chunk) if len(chunk.rows) else chunk

        return Task(result, self.user_work, self.is_heavy or is_heavy)

    def run_user_work(self) -> None:
        for future in self.user_work:
            future.run()
