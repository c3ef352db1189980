"""What trainers hold: a dataset with an epoch and a state of its own."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from copy import copy
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

from feedline.core.engine.frameworks import lightning_is_loaded
from feedline.core.engine.iterator import Cursor, DatasetIterator
from feedline.core.engine.node import ENDLESS, Node
from feedline.core.engine.state import Place, fingerprint, load_place, save_place
from feedline.core.engine.stats import Stats
from feedline.core.errors import StateError

if TYPE_CHECKING:
    from feedline.core._dataset import Dataset

Deliveries = Iterator[tuple[Any, Cursor]]
"""Elements, each with a cursor that stands just after it."""


class Loader:
    """Iterable again and again, one epoch each time. It leaves the dataset's own epoch alone."""

    batch_sampler = None
    """Lightning reads it of anything that has a `sampler`."""

    def __init__(self, dataset: "Dataset"):
        self._dataset = dataset
        self._next = Place(0)
        self._run: _Run | None = None
        self._latest: _Run | None = None
        self._epoch_is_set = self._consumer_reads_ahead = False
        self._fingerprints: dict[Node, str] = {}

    @property
    def dataset(self) -> "Dataset":
        return self._dataset

    def _deliver(self, iterator: DatasetIterator) -> Deliveries:
        return zip(iterator, repeat(iterator.cursor))

    def __len__(self) -> int:
        return len(self.dataset)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        # A generator, so that the epoch is bound at the first `next` and not at `iter`.
        place = Place(self._next.epoch + 1) if self._has_run() else self._next
        epoch_is_set, self._epoch_is_set = self._epoch_is_set, False
        with closing(_Run(self.dataset._node, place, self._deliver)) as run:
            self._next, self._run, self._latest = place, run, run
            yield from run
        if place.received and not run.count and not epoch_is_set:
            yield from self  # The state had nothing left of its epoch.

    def _has_run(self) -> bool:
        """Whether the last pass was more than a peek."""
        run = self._run
        return run is not None and (run.count > 1 or run.cursor.place(with_marks=False).finished)

    def _place(self) -> Place:
        if self._run is None:
            place = self._next
        elif self._consumer_reads_ahead and self._run.before_latest:
            place = self._run.before_latest.place()
        else:
            place = self._run.cursor.place()
        return Place(place.epoch + 1) if place.finished else place

    @property
    def epoch(self) -> int:
        """The epoch under way, or else the one that comes next."""
        return self._place().epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. A loaded state of that same epoch still resumes."""
        if (epoch := operator.index(epoch)) < 0:
            raise ValueError(f"epoch must not be negative, got {epoch}")
        if self._has_run() or epoch != self._next.epoch:
            self._next = Place(epoch)
        self._run, self._epoch_is_set = None, True

    @property
    def sampler(self) -> "_Sampler":
        """For trainers that call `loader.sampler.set_epoch`."""
        return _Sampler(self)

    def _announce_epoch(self, epoch: int) -> None:
        # Of a loader without a length, Lightning always holds one batch that it has not trained
        # on yet. It takes the very first one before it says which epoch this is.
        run = self._run
        if not (run and run.is_open and run.first is not None):
            self.set_epoch(epoch)
            return
        self._consumer_reads_ahead = True
        if epoch != self._next.epoch:
            self._next = Place(epoch)
            run.switch_to(self._next)

    def stats(self) -> Stats:
        """Of the latest pass: rows per second, how long the consumer waited, and for what."""
        return self._latest.stats() if self._latest else Stats(0, 0, 0.0, 0.0, [])

    def _fingerprint(self) -> str:
        node = self.dataset._node
        if node not in self._fingerprints:
            self._fingerprints[node] = fingerprint(node)
        return self._fingerprints[node]

    def state_dict(self) -> dict[str, Any]:
        """Small JSON that says what has been received. After an epoch's last batch it names the
        start of the next."""
        return save_place(self._place(), self._fingerprint())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue from `state`."""
        self._next, self._run = load_place(state, self._fingerprint()), None
        self._next = self._place()


class _Sampler:
    def __init__(self, loader: Loader):
        self.set_epoch = loader._announce_epoch


class _Run:
    """One pass of a loader. Its cursor outlives it."""

    def __init__(self, node: Node, place: Place, deliver: Callable[[DatasetIterator], Deliveries]):
        self._node, self._deliver = node, deliver
        self._may_be_read_ahead = lightning_is_loaded() and node.length() in (None, ENDLESS)
        self._open(place)

    def _open(self, place: Place) -> None:
        self._iterator = DatasetIterator(self._node, place, advances=False)
        self._deliveries = self._deliver(self._iterator)
        self.cursor, self.count, self.is_open = copy(self._iterator.cursor), 0, True
        self.before_latest: Cursor | None = None
        self.first: Any = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        before = copy(self.cursor) if self._may_be_read_ahead else None
        self.first = None
        try:
            element, self.cursor = next(self._deliveries)
        except StopIteration:
            self.cursor, self.before_latest = self._iterator.cursor, None
            raise
        self.count += 1
        if before:
            self.before_latest, self.first = before, element if self.count == 1 else None
        return element

    def stats(self) -> Stats:
        return self._iterator.stats()

    def switch_to(self, place: Place) -> None:
        """Become the pass from `place`, including the one element that has been handed out."""
        held = self.first
        self.close()
        self._open(place)
        if not _overwrite(held, next(self, None)):
            raise StateError(
                f"the trainer took a batch before it chose epoch {place.epoch}; call "
                f"loader.set_epoch({place.epoch}) before it starts"
            )

    def close(self) -> None:
        self._iterator.close()
        self._deliveries, self.first, self.is_open = iter(()), None, False


def _overwrite(held: Any, fresh: Any) -> bool:
    if isinstance(held, dict) and isinstance(fresh, dict):
        held.update(fresh)
    elif isinstance(held, tuple) and isinstance(fresh, tuple):
        return all(map(_overwrite, held, fresh))
    elif hasattr(held, "ndim") and held.ndim and held.shape == getattr(fresh, "shape", None):
        held[...] = fresh
    else:
        return False
    return True
