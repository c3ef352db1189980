"""One pass over a pipeline: its keys, its resources, and the driver."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from feedline.core.engine.chunk import Chunk, Task
from feedline.core.engine.node import Columns, Mark, Marker, Node, Reader
from feedline.core.engine.stats import Clock
from feedline.samplers import Share
from feedline.samplers.keys import derive_key


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Resources:
    """The threads, workers and open streams of one iterator."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._shared: dict[object, Any] = {}
        self._streams: weakref.WeakSet[Closable] = weakref.WeakSet()

    @property
    def inherited(self) -> bool:
        """Whether they belong to the process that this one was forked from."""
        return os.getpid() != self._pid

    def shared(self, owner: object, make: Callable[[], C]) -> C:
        """What `make` returned for `owner`, once for all repetitions."""
        if owner not in self._shared:
            self._shared[owner] = make()
        resource: C = self._shared[owner]
        return resource

    def watch(self, stream: Closable) -> None:
        """Close `stream` with the rest, unless it has been dropped by then."""
        self._streams.add(stream)

    def stop_workers(self) -> None:
        while self._shared and not self.inherited:
            self._shared.popitem()[1].close()

    def close(self) -> None:
        self.stop_workers()
        while self._streams and not self.inherited:
            self._streams.pop().close()


@dataclass(frozen=True, eq=False, repr=False)
class Pass:
    """Where in the whole run a reader stands."""

    epoch: int
    resources: Resources = field(default_factory=Resources)
    repetitions: tuple[int, ...] = ()
    shift: int = 0
    """What later stages add to this reader's positions before ranks take their shares."""
    clock: Clock | None = None
    is_peek: bool = False
    """Whether it reads only to learn a schema, so that the user sees none of its rows."""

    def open(self, node: Node, columns: Columns, mark: Mark = None) -> Reader:
        if self.clock is None:
            return node.open(self, columns, mark)
        return self.clock.open(node, lambda: node.open(self, columns, mark))

    def key(self, purpose: str, seed: int) -> int:
        # The first repetition has the order that the pass would have without `repeat`.
        return derive_key(purpose, seed, self.epoch, *self.repetitions * any(self.repetitions))


class Piece(NamedTuple):
    """This rank's elements of the positions from `start` to `stop`."""

    chunk: Chunk
    start: int
    stop: int
    is_last: bool
    marker: Marker


def drive(reader: Reader, share: Share, start: int = 0) -> Generator[Piece, None, None]:
    """The pass from `start` on, in order, with as many tasks under way as the reader can use."""
    tasks = _plan(reader, share, start)
    pending: deque[tuple[Task, tuple[int, int, bool, Marker]]] = deque()
    failure = None
    while True:
        try:
            while len(pending) <= reader.ahead() and (planned := next(tasks, None)):
                pending.append(planned)
        except Exception as error:  # It waits its turn behind the elements before it.
            failure = error
        if not pending:
            break
        task, (first, stop, is_last, marker) = pending.popleft()
        chunk = task.result()
        del task
        yield Piece(chunk, first, stop, is_last and not chunk.error, marker)
        chunk.whole()
    if failure:
        raise failure


def _plan(
    reader: Reader, share: Share, start: int
) -> Iterator[tuple[Task, tuple[int, int, bool, Marker]]]:
    ranks, rank = share
    is_last = False
    while not is_last:
        wanted = start + reader.grain() * ranks
        end = reader.reach(start, wanted + 1)
        is_last, stop = end <= wanted, min(end, wanted)
        positions = np.arange(start + (rank - start) % ranks, stop, ranks)
        task = reader.plan(positions) if len(positions) else Task.done(Chunk({}, positions))
        yield task, (start, stop, is_last, reader.marker())
        start = stop


def chunks(reader: Reader, share: Share) -> Generator[Chunk, None, None]:
    """The whole pass of one rank, in chunks that are not empty."""
    for chunk, *_ in drive(reader, share):
        if len(chunk):
            yield Chunk(chunk.block, chunk.rows, chunk.form)


@contextmanager
def opened(
    node: Node, columns: Columns = None, epoch: int = 0, is_peek: bool = False
) -> Iterator[Reader]:
    """A reader for a pass of its own, whose resources are freed afterwards."""
    context = Pass(epoch, is_peek=is_peek)
    with closing(context.resources):
        yield context.open(node, columns)


def first_elements(node: Node, count: int) -> Chunk:
    """Up to `count` elements of epoch 0, to learn what user code returns."""
    ranks, rank = node.traits.share
    with opened(node, is_peek=True) as reader:
        positions = np.arange(rank, reader.reach(0, count * ranks), ranks)
        chunk = reader.plan(positions).result() if len(positions) else Chunk({}, positions)
        return chunk if len(chunk) else chunk.whole()
