"""The cursor that users hold."""

import os
import threading
import weakref
from collections.abc import Generator, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any, Self

from feedline.core._collate import elements
from feedline.core._recycling import recycling
from feedline.core.engine.chunk import Chunk, Form
from feedline.core.engine.frameworks import refuse_dataloader_worker
from feedline.core.engine.node import Node
from feedline.core.engine.run import Pass, Piece, drive
from feedline.core.engine.state import Place, fingerprint, load_place, save_place
from feedline.core.engine.stats import Meter, Stats
from feedline.core.engine.threads import read_ahead
from feedline.core.errors import StateError

Delivery = tuple[Piece, list[Any]]


class Cursor:
    """Counts what the consumer has received. It holds no threads, so it can outlive its pass."""

    def __init__(self, place: Place, ranks: int):
        self._base, self._ranks = place, ranks
        self._span: tuple[int, int, bool, Any] | None = None
        self.taken = 0

    def enter(self, piece: Piece) -> None:
        self._base, self.taken = self.place(with_marks=False), 0
        self._span = piece.start, piece.stop, piece.is_last, piece.marker

    def finish(self) -> None:
        place = self.place()
        self._base = Place(place.epoch, place.position, place.received, True, place.marks)
        self._span, self.taken = None, 0

    def place(self, with_marks: bool = True) -> Place:
        if self._span is None:
            return self._base
        start, stop, is_last, marker = self._span
        position = min(start + self.taken * self._ranks, stop)
        received = self._base.received + self.taken
        marks = marker(position) if with_marks else None
        return Place(self._base.epoch, position, received, is_last and position == stop, marks)


class DatasetIterator:
    """One pass over a dataset. `close()`, a `with` block or dropping it stops its work."""

    def __init__(self, node: Node, place: Place, advances: bool, form: Form | None = None):
        self._node, self._form = node, form
        self._lock = threading.RLock()
        self._deliveries: Generator[Delivery, None, None] | None = None
        self._stop: weakref.finalize[Any, Any] | None = None
        self._elements: list[Any] = []
        self._meter = Meter()
        self._move_to(place, advances)

    def _move_to(self, place: Place, advances: bool) -> None:
        self._halt()
        self.cursor = Cursor(place, self._node.traits.share.num_shards)
        self._closed = place.finished
        self._advanced = not advances

    @property
    def epoch(self) -> int:
        return self.cursor.place(with_marks=False).epoch

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            while not self._elements:
                self._refill()
            self.cursor.taken += 1
            if not self._advanced:
                self._advance_epoch()
            return self._elements.pop()

    def _refill(self) -> None:
        if self._closed:
            raise StopIteration
        try:
            if self._deliveries is None or self._pid != os.getpid():
                self._start()
            assert self._deliveries is not None
            delivery = self._meter.wait_for(
                partial(recycling, partial(next, self._deliveries, None))
            )
        except BaseException:
            # Asking again starts over from this place, so an error never looks like the end.
            self._halt()
            raise
        if delivery is None:
            self.cursor.finish()
            self._advance_epoch()
            self.close()
        else:
            self.cursor.enter(delivery[0])
            self._elements = delivery[1]
            self._meter.receive(_sizes(delivery[0].chunk, self._node))

    def _start(self) -> None:
        refuse_dataloader_worker()
        place = self.cursor.place()
        self._meter.clock.forget_threads()
        context, self._pid = Pass(place.epoch, clock=self._meter.clock), os.getpid()
        self._deliveries = _deliver(self._node, context, place, self._form)
        if self._node.traits.prefetch:
            self._deliveries = read_ahead(self._deliveries, self._node.traits.prefetch)
        self._stop = weakref.finalize(self, _shut_down, self._deliveries, context)

    def _advance_epoch(self) -> None:
        if not self._advanced and (place := self.cursor.place(with_marks=False)).counts_as_a_pass:
            self._advanced = True
            self._node.traits.begin_after(place.epoch)

    def _halt(self) -> None:
        self._meter.stop(unused=len(self._elements))
        self._elements, self._deliveries = [], None
        if self._stop:
            self._stop()

    def close(self) -> None:
        """Stop the work and free what it holds. `state_dict` still answers afterwards."""
        self._closed = True
        self._halt()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stats(self) -> Stats:
        """Rows per second so far, how long the consumer waited, and for which stage."""
        return self._meter.stats(unused=len(self._elements))

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._node)

    def state_dict(self) -> dict[str, Any]:
        """Small JSON that says what has been received. It is the same on every rank."""
        with self._lock:
            return save_place(self.cursor.place(), self._fingerprint)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from `state`. The dataset's later passes continue with the later epochs."""
        with self._lock:
            place = load_place(state, self._fingerprint)
            self._move_to(place, advances=True)
            for counter in self._node.traits.counters:
                counter.epoch = place.epoch + place.counts_as_a_pass


def _deliver(
    node: Node, context: Pass, place: Place, form: Form | None
) -> Generator[Delivery, None, None]:
    """Each piece with its elements, last first so that they can be popped."""
    reader = context.open(node, None, place.marks)
    for piece in drive(reader, node.traits.share, place.position):
        chunk = piece.chunk
        if piece.stop < place.position:
            raise StateError(
                f"the state is at element {place.position}, but this data ends at {piece.stop}"
            )
        if len(chunk):
            yield piece, elements((form or chunk.form).arrange(chunk.block), len(chunk))[::-1]


def _sizes(chunk: Chunk, node: Node) -> list[int]:
    """The rows in each element."""
    column: Any = chunk.block
    while isinstance(column, dict):
        column = next(iter(column.values()), ())
    with suppress(TypeError):  # User code may have made a single value of each batch.
        if node.traits.batch_levels and len(column):
            return list(map(len, column))
    return [1] * len(chunk)


def _shut_down(deliveries: Generator[Delivery, None, None], context: Pass) -> None:
    if context.resources.inherited:
        _INHERITED.append(deliveries)  # Closing it would touch the parent's files and workers.
        return
    with ExitStack() as steps:
        # A thread that reads ahead may have opened more while it was being stopped.
        steps.callback(context.resources.close)
        if not deliveries.gi_running:  # type: ignore[attr-defined]
            steps.callback(deliveries.close)
        context.resources.stop_workers()


_INHERITED: list[object] = []
