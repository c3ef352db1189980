"""What trainers hold: a dataset with an epoch and a state of its own."""

import operator
import threading
from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, Self, TypeVar

from feedline.core._internal.engine.cursor import Cursor
from feedline.core._internal.engine.driver import own_pass
from feedline.core._internal.engine.iterator import DatasetIterator
from feedline.core._internal.engine.state import IteratorState, StateFormat
from feedline.core._internal.engine.stats import Stats
from feedline.core._internal.plan.node import Node


class _Pipeline(Protocol):
    _node: Node

    def __len__(self) -> int: ...
    def _iterator_at(self, state: IteratorState, advances: bool) -> DatasetIterator: ...


D = TypeVar("D", bound=_Pipeline)


class LoaderPass:
    """One pass of a loader. An adapter subclasses it to change the elements, or to read ahead.

    Args:
        iterator: Where the elements come from.
    """

    def __init__(self, iterator: DatasetIterator):
        self.iterator = iterator
        self.count = 0
        """How many elements the consumer has received."""

    @property
    def cursor(self) -> Cursor:
        """A cursor that stands just after the last element that the consumer has used."""
        return self.iterator.cursor

    def next_element(self) -> Any:
        """Return the next element, or raise `StopIteration`."""
        return next(self.iterator)

    def close(self) -> None:
        self.iterator.close()


class Loader(Generic[D]):
    """Iterable again and again, one epoch each time. It leaves the dataset's own epoch alone.

    Args:
        dataset: The dataset. `ds.loader()` is the usual way to make one.
    """

    def __init__(self, dataset: D):
        self._dataset = dataset
        self._start = IteratorState(0)
        """Where the current pass started, or else where the next one will."""
        self._current: LoaderPass | None = None
        self._latest: LoaderPass | None = None
        self._epoch_is_set = False
        self._format: StateFormat | None = None

    @property
    def dataset(self) -> D:
        """The dataset that it reads."""
        return self._dataset

    @property
    def gives_batches(self) -> bool:
        """Whether its elements are batches, and not single rows."""
        return self._dataset._node.traits.batch_levels > 0

    @property
    def is_sharded_here(self) -> bool:
        """Whether it gives one rank's share of a dataset that had no `shard` of its own."""
        return self.dataset._node is not self._dataset._node

    def new_pass(self, iterator: DatasetIterator) -> LoaderPass:
        """Return the pass that hands out the iterator's elements. Adapters override this.

        Args:
            iterator: A pass over the dataset, which has not begun.
        """
        return LoaderPass(iterator)

    def __len__(self) -> int:
        return len(self.dataset)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> "_LoaderIterator":
        return _LoaderIterator(self._begin_pass)

    def _begin_pass(self) -> tuple[LoaderPass, bool]:
        """Return the next pass, and whether another is to follow it if it turns out empty."""
        self._start = self._next_start()
        # A loaded state may have nothing left of its epoch.
        may_go_on = self._start.received > 0 and not self._epoch_is_set
        self._epoch_is_set = False
        iterator = self.dataset._iterator_at(self._start, advances=False)
        self._current = self._latest = self.new_pass(iterator)
        return self._current, may_go_on

    def _next_start(self) -> IteratorState:
        """A last pass that was no more than a peek is begun again."""
        if self._current is None:
            return self._start
        progress = self._current.cursor.progress()
        has_run = self._current.count > 1 or progress.finished
        return IteratorState(progress.epoch + 1) if has_run else self._start

    def _state(self) -> IteratorState:
        state = self._start if self._current is None else self._current.cursor.state()
        return IteratorState(state.epoch + 1) if state.finished else state

    @property
    def epoch(self) -> int:
        """The epoch under way, or else the one that comes next."""
        return self._state().epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. A loaded state of that same epoch still resumes.

        Args:
            epoch: A number from 0.
        """
        if (epoch := operator.index(epoch)) < 0:
            raise ValueError(f"epoch must not be negative, got {epoch}")
        start = self._next_start()
        self._start = start if start.epoch == epoch else IteratorState(epoch)
        self._current, self._epoch_is_set = None, True

    def seek(self, element: int) -> None:
        """Make the next pass begin at this element of its epoch. A table reads none before it.

        Args:
            element: A number from 0, among this rank's elements.
        """
        if (element := operator.index(element)) < 0:
            raise ValueError(f"element must not be negative, got {element}")
        start = self._next_start()
        if element < start.received:
            start = IteratorState(start.epoch)
        ranks = self.dataset._node.traits.share.num_shards
        position = start.position + (element - start.received) * ranks
        self._start = start._replace(position=position, received=element)
        self._current, self._epoch_is_set = None, True

    def remaining(self) -> int:
        """Return how many elements the next pass has, which after a loaded state is not `len`.

        Raises:
            TypeError: The dataset has no length.
        """
        length, start, node = len(self), self._next_start(), self.dataset._node
        if not start.position:
            return length
        share = node.traits.share
        beyond = start.position + (length + 1) * share.num_shards
        with own_pass(epoch=start.epoch, is_peek=True) as context:
            end = context.open(node, None, start.marks).available(beyond, beyond + 1)
        return max(share.count(end) - share.count(start.position), 0)

    def stats(self) -> Stats:
        """Return the latest pass's rows per second, how long the consumer waited, and for what."""
        return self._latest.iterator.stats() if self._latest else Stats(0, 0, 0.0, 0.0, [])

    def _state_format(self) -> StateFormat:
        if self._format is None or self._format.node is not self.dataset._node:
            self._format = StateFormat(self.dataset._node)
        return self._format

    def state_dict(self) -> dict[str, Any]:
        """Return small JSON that says what has been received.

        After an epoch's last batch, it names the start of the next.
        """
        return self._state_format().save(self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue from a saved state.

        Args:
            state: What `state_dict` returned, for the same pipeline and data.

        Raises:
            StateError: The state is damaged, or belongs to another pipeline or other data.
        """
        self._start, self._current = self._state_format().load(state), None
        self._start = self._state()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no pass under way, and begins where this loader's next pass would."""
        left_behind = dict.fromkeys(("_current", "_latest", "_format"))
        return vars(self) | left_behind | {"_start": self._next_start()}


class _LoaderIterator:
    """Its epoch is bound at the first `next`, since trainers call `set_epoch` after `iter`."""

    def __init__(self, begin_pass: Callable[[], tuple[LoaderPass, bool]]):
        self._begin_pass = begin_pass
        self._pass: LoaderPass | None = None
        self._may_go_on = False
        self._lock = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            while True:
                if self._pass is None:
                    self._pass, self._may_go_on = self._begin_pass()
                try:
                    element = self._pass.next_element()
                except StopIteration:
                    if self._pass.count or not self._may_go_on:
                        raise
                    self._pass = None
                else:
                    self._pass.count += 1
                    return element

    def close(self) -> None:
        self._may_go_on = False
        if self._pass is not None:
            self._pass.close()

    def __del__(self) -> None:
        self.close()
