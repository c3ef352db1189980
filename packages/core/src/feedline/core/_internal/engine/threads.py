"""A small thread pool. Unlike the standard one, it never holds up the interpreter's exit."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

from feedline.core._internal.engine._recycling import recycling
from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.task import Future, Task

T = TypeVar("T")
R = TypeVar("R")

_JOIN_SECONDS = 1.0


class ThreadPool:
    """Up to `size` daemon threads, started as work arrives. Work begins in the order given."""

    def __init__(self, size: int):
        self.size, self.is_closed = size, False
        self._queue: SimpleQueue[Future[Any] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, work: Callable[[], R]) -> Future[R]:
        return self.start(Future(work))

    def start(self, future: Future[R]) -> Future[R]:
        if self.is_closed:
            future.cancel()
            return future
        self._queue.put(future)
        if len(self._threads) < self.size:
            thread = threading.Thread(
                target=recycling, args=[self._serve], name="feedline", daemon=True
            )
            thread.start()
            self._threads.append(thread)
        return future

    def _serve(self) -> None:
        while future := self._queue.get():
            if self.is_closed:
                future.cancel()
            with suppress(BaseException):  # The future has it too, for whoever waits.
                future.run()
            del future
        self._queue.put(None)

    def close(self) -> None:
        """Drop the work that has not begun, and wait briefly for the rest."""
        self.is_closed = True
        self._queue.put(None)
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


CURRENT_POOL: ContextVar[ThreadPool | None] = ContextVar("pool", default=None)
"""The pool of the pass that is asking a stream for its next block."""


@contextmanager
def running_on(pool: ThreadPool) -> Iterator[None]:
    """Let the source that is asked for a block within it use this pool."""
    token = CURRENT_POOL.set(pool)
    try:
        yield
    finally:
        CURRENT_POOL.reset(token)


def pool_of(context: Pass) -> ThreadPool:
    """Return the one pool on which a pass runs its sources and built-in stages."""
    return context.resources.shared(ThreadPool, lambda: ThreadPool(available_cpus()))


def started(task: Task, pool: ThreadPool) -> Task:
    """Return the task, under way on the pool if it can run there and is worth it."""
    if task.user_work or not task.is_heavy:
        return task
    return Task(pool.submit(task.result).wait)


def map_in_order(
    work: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """Yield `work(item)` for each item, made a few items ahead. Errors surface in order too.

    Args:
        work: A function that releases the GIL for most of its time.
        items: They are taken in the caller's thread.
        threads: How many calls may run at once. Within a stream's `blocks`, they run on the pool
            of the pass, if that has as many.
    """
    if threads <= 1:
        yield from map(work, items)
        return
    futures = _futures(work, items)
    first_two = list(itertools.islice(futures, 2))
    if len(first_two) < 2:  # A lone item is not worth starting a thread.
        yield from (future.result() for future in first_two)
        return
    pending: deque[Future[R]] = deque()
    with ExitStack() as cleanup:
        pool = CURRENT_POOL.get()
        if pool is None or pool.size != threads:
            pool = cleanup.enter_context(closing(ThreadPool(threads - 1)))
        for future in itertools.chain(first_two, futures):
            pending.append(pool.start(future))
            if len(pending) > 2 * threads:
                yield _first_result(pending, helps=pool.size < threads)
        while pending:
            yield _first_result(pending, helps=pool.size < threads)


def _futures(work: Callable[[T], R], items: Iterable[T]) -> Iterator[Future[R]]:
    """If the items end in an error, the last future has it, so that it waits its turn."""
    try:
        for item in items:
            yield Future(partial(work, item))
    except Exception as error:
        yield Future(partial(_raise, error))


def _raise(error: Exception) -> NoReturn:
    raise error


def _first_result(pending: deque[Future[R]], helps: bool) -> R:
    """A caller that `helps` works while it waits, since going to sleep costs two switches."""
    for future in pending if helps else ():
        if pending[0].is_done:
            break
        future.run()
    return pending.popleft().take()


def read_ahead(items: Generator[T, None, None], count: int) -> Generator[T, None, None]:
    """Yield the same items, made on a thread of their own.

    Args:
        items: A generator, which is closed at the end.
        count: How many items to make ahead.
    """
    end: Any = object()
    with closing(ThreadPool(1)) as pool:
        try:
            pending = deque(pool.submit(lambda: next(items, end)) for _ in range(count))
            while (item := pending.popleft().wait()) is not end:
                pending.append(pool.submit(lambda: next(items, end)))
                yield item
        finally:
            pool.close()
            close_unless_running(items)


def close_unless_running(generator: Generator[Any, None, None]) -> None:
    """A generator that another thread is still in cannot be closed, and is left to finish."""
    if not getattr(generator, "gi_running", False):
        generator.close()
