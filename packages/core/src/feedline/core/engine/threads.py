"""A small thread pool. Unlike the standard one, it never holds up the interpreter's exit."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from feedline.core._recycling import recycling

T = TypeVar("T")
R = TypeVar("R")

_JOIN_SECONDS = 1.0


def default_threads() -> int:
    """One thread per usable core, up to the eight that a single consumer can keep busy."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)


class Future(Generic[R]):
    def __init__(self, work: Callable[[], R]):
        self._work: Callable[[], R] | None = work
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    @property
    def done(self) -> bool:
        return not self._pending.locked()

    def run(self, cancelled: bool) -> BaseException | None:
        work, self._work = self._work, None
        try:
            if cancelled or work is None:
                raise RuntimeError("the iterator was closed")
            self._value = recycling(work)
        except BaseException as error:
            self._error = error
        self._pending.release()
        return self._error

    def result(self) -> R:
        with self._pending:
            if self._error:
                raise self._error
            return self._value


class Once(Generic[R]):
    """Work that is done by the first thread to ask for its result."""

    def __init__(self, work: Callable[[], R]):
        self._future, self._unclaimed = Future(work), threading.Lock()

    def __call__(self) -> R:
        if self._unclaimed.acquire(blocking=False):
            self._future.run(cancelled=False)
        return self._future.result()


class Threads:
    """Up to `count` daemon threads, started as work arrives. Work begins in the order given."""

    def __init__(self, count: int):
        self._count, self._closed = count, False
        self._queue: SimpleQueue[Future[Any] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, work: Callable[[], R]) -> Callable[[], R]:
        """Returns the function that waits for the result."""
        future = Future(work)
        if self._closed:
            future.run(cancelled=True)
            return future.result
        self._queue.put(future)
        if len(self._threads) < self._count:
            thread = threading.Thread(target=self._serve, name="feedline", daemon=True)
            thread.start()
            self._threads.append(thread)
        return self._waiter(future)

    def _waiter(self, future: Future[R]) -> Callable[[], R]:
        return future.result

    def _serve(self) -> None:
        while future := self._queue.get():
            future.run(self._closed)
            del future
        self._queue.put(None)

    def close(self) -> None:
        """Drop the work that has not begun, and wait briefly for the rest."""
        self._closed = True
        self._queue.put(None)
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


class Team(Threads):
    """`count` threads, of which the one that waits for a result is one.

    For short work that releases the GIL: a waiter that went to sleep would cost two switches.
    """

    def __init__(self, count: int):
        super().__init__(count - 1)

    def _waiter(self, future: Future[R]) -> Callable[[], R]:
        def result() -> R:
            with suppress(Empty):
                while not future.done and not self._closed:
                    if (other := self._queue.get_nowait()) is None:
                        self._queue.put(None)
                    elif not isinstance(other.run(cancelled=False), Exception | None):
                        other.result()  # Ctrl-C does not wait its turn.
            return future.result()

        return result


def map_in_order(
    work: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """`map`, a few items ahead on `threads` threads. Errors surface in the items' order."""
    if threads <= 1:
        yield from map(work, items)
        return
    pending: deque[Callable[[], R]] = deque()
    source = iter(items)
    with closing(Team(threads)) as pool:
        while True:
            try:
                item = next(source)
            except Exception as error:
                while pending:
                    yield pending.popleft()()
                if isinstance(error, StopIteration):
                    return
                raise
            pending.append(pool.submit(lambda item=item: work(item)))  # type: ignore[misc]
            if len(pending) > 2 * threads:
                yield pending.popleft()()


def read_ahead(items: Generator[T, None, None], count: int) -> Generator[T, None, None]:
    """The same items, made up to `count` ahead on a thread of their own."""
    end: Any = object()
    with closing(Threads(1)) as pool:
        try:
            pending = deque(pool.submit(lambda: next(items, end)) for _ in range(count))
            while (item := pending.popleft()()) is not end:
                pending.append(pool.submit(lambda: next(items, end)))
                yield item
        finally:
            pool.close()
            if not items.gi_running:  # type: ignore[attr-defined]
                items.close()
