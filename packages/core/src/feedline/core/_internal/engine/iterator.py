"""The pass that users hold."""

import os
import sys
import threading
import weakref
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from feedline.core._internal.engine._recycling import recycling
from feedline.core._internal.engine._rows import elements
from feedline.core._internal.engine.cursor import Cursor
from feedline.core._internal.engine.driver import Driver, Span
from feedline.core._internal.engine.state import IteratorState, StateFormat
from feedline.core._internal.engine.stats import Meter, Stats
from feedline.core._internal.engine.threads import close_unless_running, read_ahead
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.node import Node, remembers_rows
from feedline.core.errors import StateError

# A row takes far more memory as Python objects, which would not stay in the cache.
_MOST_SINGLE_ROWS = 4096


class _Delivery(NamedTuple):
    elements: list[Any]
    """Last first, so that they can be popped."""
    sizes: list[int]
    """The rows in each, first first."""


class DatasetIterator:
    """One pass over a dataset, from `iter(ds)` or `ds.iterator()`.

    `close()`, a `with` block or dropping it stops its work. After an error, asking again tries
    again from the same place, so an error never looks like the end.
    """

    def __init__(self, node: Node, state: IteratorState, advances: bool, form: Form | None = None):
        self._node, self._form, self._format = node, form, StateFormat(node)
        self._lock = threading.RLock()
        self._deliveries: Generator[tuple[Span, _Delivery], None, None] | None = None
        self._stop: weakref.finalize[Any, Any] | None = None
        self._elements: list[Any] = []
        self._meter = Meter()
        self._move_to(state, advances)

    def _move_to(self, state: IteratorState, advances: bool) -> None:
        self.cursor = Cursor(state, self._node.traits.share.num_shards)
        self._is_closed = state.finished
        self._will_advance = advances
        self._failure: BaseException | None = None

    @property
    def epoch(self) -> int:
        """The epoch of this pass."""
        return self.cursor.progress().epoch

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            while not self._elements:
                self._refill()
            self.cursor.taken += 1
            if self._will_advance:
                self._advance_epoch()
            return self._elements.pop()

    def _refill(self) -> None:
        if self._is_closed:
            raise StopIteration
        if self._failure is not None:
            raise self._failure
        try:
            if self._deliveries is None or self._pid != os.getpid():
                self._start()
            assert self._deliveries is not None
            piece = self._meter.wait_for(partial(recycling, partial(next, self._deliveries, None)))
        except BaseException as error:
            self._halt()
            if self._is_closed and isinstance(error, Exception):  # Another thread has closed it.
                raise StopIteration from None
            if remembers_rows(self._node):
                self._failure = error
            raise
        if piece is None:
            self.cursor.finish()
            self._advance_epoch()
            self._is_closed = True
            self._halt()
        else:
            span, delivery = piece
            self.cursor.enter(span)
            self._elements = delivery.elements
            self._meter.receive(delivery.sizes)

    def _start(self) -> None:
        state, prefetch = self.cursor.state(), self._node.traits.prefetch
        self._meter.clock.forget_threads()
        context = Pass(state.epoch, observer=self._meter.clock, is_prefetched=prefetch > 0)
        self._pid = os.getpid()
        self._deliveries = _deliver(self._node, context, state, self._form)
        if prefetch:
            self._deliveries = read_ahead(self._deliveries, prefetch)
        self._stop = weakref.finalize(self, _shut_down, self._deliveries, context)

    def _advance_epoch(self) -> None:
        if self._will_advance and (state := self.cursor.progress()).counts_as_a_pass:
            self._will_advance = False
            self._node.traits.epochs().begin_after(state.epoch)

    def _halt(self) -> None:
        self._meter.stop(unused=len(self._elements))
        self._elements, self._deliveries = [], None
        if self._stop:
            self._stop()

    def close(self) -> None:
        """Stop the work and free what it holds. `state_dict` still answers afterwards."""
        self._is_closed = True
        self._halt()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stats(self) -> Stats:
        """Return the rows per second so far, how long the consumer waited, and for which stage."""
        return self._meter.stats(unused=len(self._elements))

    def state_dict(self) -> dict[str, Any]:
        """Return small JSON that says what has been received. It is the same on every rank."""
        with self._lock:
            return self._format.save(self.cursor.state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a saved state. The dataset's later passes go on with the later epochs.

        Args:
            state: What `state_dict` returned, for the same pipeline and data.

        Raises:
            StateError: The state is damaged, or belongs to another pipeline or other data.
        """
        with self._lock:
            loaded = self._format.load(state)
            self._halt()
            self._move_to(loaded, advances=True)
            self._node.traits.epochs().set(loaded.epoch + loaded.counts_as_a_pass)


def _deliver(
    node: Node, context: Pass, state: IteratorState, form: Form | None
) -> Generator[tuple[Span, _Delivery], None, None]:
    def finish(chunk: Chunk) -> _Delivery:
        if not len(chunk):
            return _Delivery([], [])
        sizes = _batch_sizes(chunk) if node.traits.batch_levels else [1] * len(chunk)
        return _Delivery(elements_of(chunk, form)[::-1], sizes)

    traits = node.traits
    driver = Driver(
        context,
        context.open(node, None, state.marks),
        finish,
        traits.share,
        state.position,
        most=sys.maxsize if traits.batch_levels else _MOST_SINGLE_ROWS,
        starts_small=traits.is_concurrent and not traits.is_chunked,
    )
    for span, delivery in driver:
        if span.stop < state.position:
            raise StateError(
                f"the state is at element {state.position}, but this data ends at {span.stop}"
            )
        if delivery.elements:
            yield span, delivery


def elements_of(chunk: Chunk, form: Form | None = None) -> list[Any]:
    """Return the elements as users get them."""
    return elements((form or chunk.form).arrange(chunk.block), len(chunk))


def _batch_sizes(chunk: Chunk) -> list[int]:
    column: Any = chunk.block
    while isinstance(column, dict):
        column = next(iter(column.values()), ())
    with suppress(TypeError):  # User code may have made a single value of each batch.
        if len(column):
            return [len(b if type(b) is np.ndarray else _first_column(b)) for b in column]
    return [1] * len(chunk)


def _first_column(batch: Any) -> Any:
    while hasattr(batch, "keys") or isinstance(batch, tuple):
        batch = next(iter(batch if isinstance(batch, tuple) else batch.values()), None)
    return batch


def _shut_down(deliveries: Generator[Any, None, None], context: Pass) -> None:
    if context.resources.is_inherited:
        _INHERITED.append(deliveries)  # Closing it would touch the parent's files and workers.
        return
    try:
        context.resources.stop_workers()
    finally:
        # A thread that reads ahead may have opened more while it was being stopped.
        with closing(context.resources):
            close_unless_running(deliveries)


_INHERITED: list[object] = []
