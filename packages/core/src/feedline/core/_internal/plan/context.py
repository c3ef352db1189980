"""One pass over a pipeline: its epoch, its keys and its resources."""

import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from feedline.core._internal.plan.copies import changed
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.reader import DeferringReader, Reader, ResumePoint
from feedline.core._internal.plan.traits import Traits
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
        self._lock = threading.RLock()

    @property
    def is_inherited(self) -> bool:
        """Whether they belong to the process that this one was forked from."""
        return os.getpid() != self._pid

    def shared(self, owner: object, make: Callable[[], C]) -> C:
        """Return what `make` returned for `owner`. It is called once for all repetitions."""
        with self._lock:
            if owner not in self._shared:
                self._shared[owner] = make()
            resource: C = self._shared[owner]
        return resource

    def watch(self, stream: Closable) -> None:
        """Close `stream` with the rest, unless it has been dropped by then."""
        self._streams.add(stream)

    def stop_workers(self) -> None:
        while self._shared and not self.is_inherited:
            self._shared.popitem()[1].close()

    def close(self) -> None:
        self.stop_workers()
        while self._streams and not self.is_inherited:
            streams = list(self._streams)
            self._streams.clear()
            for stream in streams:
                stream.close()


class Openable(Protocol):
    traits: Traits

    def open(self, context: "Pass", columns: Columns, resume: ResumePoint) -> Reader: ...


class Observer(Protocol):
    """Sees each reader of a pass being opened, and may wrap it."""

    def open(self, node: Any, open_reader: Callable[[], Reader]) -> Reader: ...


@dataclass(frozen=True, eq=False, repr=False)
class Pass:
    """Where in the whole run a reader stands."""

    epoch: int = 0
    resources: Resources = field(default_factory=Resources)
    observer: Observer | None = None

    repetitions: tuple[int, ...] = ()
    """Which repetition this is, for each `repeat` that follows."""
    branch: tuple[int, ...] = ()
    """Which input this is, for each later stage that has several."""
    shift: int = 0
    """What later stages add to this reader's positions before the ranks take their shares."""

    is_peek: bool = False
    """Whether it reads only to learn something, so that the user sees none of its rows."""
    ranks: int = 0
    """Among how many ranks a later `shard` divides the rows, which all have to get alike."""
    is_remembered: bool = False
    """Whether its rows are kept for later passes."""
    is_frozen: bool = False
    """Whether they are kept although the user has not asked for that."""
    is_prefetched: bool = False
    """Whether it runs on a thread of its own, beside the consumer."""
    is_in_task: bool = False
    """Whether `plan` is called within a task, and so has been deferred already."""
    is_scattered: bool = False
    """Whether a later stage asks for positions from all over, and not for a run of neighbours."""
    lanes: int = 0
    """The N of a later `shuffle(chunks=N)`, which asks for whole chunks and keeps them itself."""
    is_lookup: bool = False
    """Whether it reads one element, and further such passes are likely to follow."""
    skips_unused: bool = False
    """Whether user code is left out where no later stage needs its results."""
    left_encoded: frozenset[tuple[int, str]] = frozenset()
    """The columns that a later stage decodes or borrows, each as its source's `id` and name."""
    left_stored: frozenset[tuple[int, str]] = frozenset()
    """The same for those that a later `shuffle(chunks=)` holds as they are stored."""

    def open(self, node: Openable, columns: Columns, resume: ResumePoint = None) -> Reader:
        """Return a reader of `node` that gives at least `columns`."""
        traits = node.traits
        if traits.is_concurrent and not self.is_in_task:
            return DeferringReader(changed(self, is_in_task=True).open(node, columns, resume))
        if traits.batch_levels and traits.names and columns is not None:
            # The rows of a batch are counted by one of its columns.
            columns = columns | {traits.names[0]} if columns.isdisjoint(traits.names) else columns
        if self.observer is None:
            return node.open(self, columns, resume)
        return self.observer.open(node, lambda: node.open(self, columns, resume))

    def key(self, purpose: str, seed: int) -> int:
        # The first repetition has the order that the pass would have without `repeat`.
        repetitions = self.repetitions if any(self.repetitions) else ()
        return derive_key(purpose, seed, self.epoch, *repetitions)

    def of_input(self, number: int, shift: int = 0) -> "Pass":
        return changed(self, branch=(*self.branch, number), shift=self.shift + shift)
