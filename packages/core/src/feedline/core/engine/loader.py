"""What trainers hold: a dataset with an epoch and a state of its own."""

import operator
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from feedline.core.engine.iterator import Cursor, DatasetIterator
from feedline.core.engine.node import Node
from feedline.core.engine.state import Place, fingerprint, load_place, save_place

if TYPE_CHECKING:
    from feedline.core._dataset import Dataset


class Loader:
    """Iterable again and again, one epoch each time. It leaves the dataset's own epoch alone."""

    def __init__(self, dataset: "Dataset", node: Node):
        self.dataset, self._node = dataset, node
        self._next = Place(0)
        self._cursor: Cursor | None = None

    def __len__(self) -> int:
        return len(self.dataset)

    def __iter__(self) -> Iterator[Any]:
        # A generator, so that the epoch is bound at the first `next` and not at `iter`.
        place = Place(self._next.epoch + 1) if self._has_run() else self._next
        with DatasetIterator(self._node, place, advances=False) as iterator:
            self._next, self._cursor = place, iterator.cursor
            yield from iterator
            nothing_was_left = (
                0 < place.received == iterator.cursor.place(with_marks=False).received
            )
        if nothing_was_left:
            yield from self

    def _has_run(self) -> bool:
        """Whether the last pass was more than a peek."""
        last = self._cursor.place(with_marks=False) if self._cursor else self._next
        return last.finished or last.received > self._next.received + 1

    def _place(self) -> Place:
        place = self._cursor.place() if self._cursor else self._next
        return Place(place.epoch + 1) if place.finished else place

    @property
    def epoch(self) -> int:
        """The epoch under way, or else the one that comes next."""
        return self._place().epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. A loaded state of that same epoch still resumes."""
        if operator.index(epoch) < 0:
            raise ValueError(f"epoch must not be negative, got {epoch}")
        if self._has_run() or epoch != self._next.epoch:
            self._next = Place(operator.index(epoch))
        self._cursor = None

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._node)

    def state_dict(self) -> dict[str, Any]:
        """Small JSON that says what has been received. After an epoch's last batch it names the
        start of the next."""
        return save_place(self._place(), self._fingerprint)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue from `state`."""
        self._next, self._cursor = load_place(state, self._fingerprint), None
        self._next = self._place()
