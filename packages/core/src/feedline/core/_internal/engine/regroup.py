"""Reading and resuming the stages that give another number of elements than they get.

Such a stage resumes from its parent's position. Its resume point is a list of

    first      its own position at which it starts again
    position   the parent's position from which it reads on
    waiting    the earlier positions of rows that it had read, but not yet given
    offset     only if it is not 0: how much of the row at `position` it has given
    parent     the parent's resume point at the earliest of these
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from feedline.core._internal.engine.driver import Driver, Span
from feedline.core._internal.engine.window import Pulled, Window
from feedline.core._internal.plan.chunk import Chunk, distinct, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoint, ResumePoints
from feedline.core._internal.plan.traits import Fact
from feedline.core.errors import StateError
from feedline.schema.columns import Indices

P = TypeVar("P")

_AT_THE_START: ResumePoint = 0, 0, (), None


def resume_point_of_parent(resume: ResumePoint) -> ResumePoint:
    return (resume or _AT_THE_START)[-1]


class Restart(NamedTuple):
    """How a stage goes on after one of its elements."""

    repeated: int
    """How many of the elements so far it makes again."""
    position: int
    waiting: Sequence[int] = ()
    offset: int = 0


class Made(NamedTuple):
    """Some new elements, with the restart after each."""

    chunk: Chunk
    restart_after: Callable[[int], Restart]


class Regrouper(Generic[P]):
    """What such a stage does in one pass."""

    def start_within(self, offset: int) -> None:
        """Leave out this much of the first element. Only a stage that cuts rows is asked to."""
        raise NotImplementedError

    def prepare(self, chunk: Chunk) -> P:
        """Do the part of the work that keeps no state. It may run on the pool."""
        raise NotImplementedError

    def add(self, prepared: P, positions: Indices) -> Made | None:
        """Take the parent's next elements, and return those that they complete."""
        raise NotImplementedError

    def flush(self, end: int) -> Made | None:
        """Return what is still held when the parent has ended, at position `end`."""
        return None

    def waiting(self) -> Indices:
        """Return the positions of the parent's elements that it holds."""
        return np.empty(0, np.int64)


class Expander(Regrouper[tuple[Chunk, Indices]]):
    """Makes any number of elements of each one, and holds nothing back.

    `expand` returns the new elements, and for each the place in the chunk that it came from.
    """

    def __init__(self, expand: Callable[[Chunk], tuple[Chunk, Indices]]):
        self._expand = expand

    def prepare(self, chunk: Chunk) -> tuple[Chunk, Indices]:
        return self._expand(chunk)

    def add(self, prepared: tuple[Chunk, Indices], positions: Indices) -> Made:
        chunk, origins = prepared
        start = int(positions[0])

        def restart_after(index: int) -> Restart:
            origin = int(origins[index])
            first, stop = np.searchsorted(origins, (origin, origin + 1)).tolist()
            if index + 1 == stop:
                return Restart(0, start + origin + 1)
            return Restart(index + 1 - first, start + origin)

        return Made(chunk, restart_after)


def _prepared(regrouper: Regrouper[P], chunk: Chunk) -> tuple[int, P] | None:
    """As a method of the reader, this would make a cycle that keeps the source's rows alive."""
    return (len(chunk), regrouper.prepare(chunk.with_error(None))) if len(chunk) else None


class RegroupReader(Window, Generic[P]):
    def __init__(
        self,
        context: Pass,
        parent: Node,
        parent_reader: Reader,
        resume: ResumePoint,
        regrouper: Regrouper[P],
    ):
        first, position, waiting, *offset, _ = resume or _AT_THE_START
        if offset:
            regrouper.start_within(*offset)
        self._parent = parent_reader
        ahead = self._parent.tasks_ahead() if parent.traits.is_concurrent else 0
        super().__init__(context, first, resume, ahead)
        self._regrouper, self._waiting = regrouper, list(waiting)
        self._driver = Driver(context, self._parent, partial(_prepared, regrouper), start=position)
        self._position, self._is_flushed = position, False
        self._spans: list[Span] = []
        """Those of the parent's spans that a restart may lie in."""
        # One state serves all ranks, so where positions differ by rank, each replays its own.
        self._replays = Fact.OWN_POSITIONS in parent.traits.history

    def pull(self) -> Pulled | None:
        if self._waiting:
            self._read_waiting()
        made = None
        while made is None and not self._is_flushed:
            made = self._advance()
        if made is None:
            return None
        if self._replays:
            return Pulled(made.chunk)
        return Pulled(made.chunk, _resume_points(made.restart_after, self.end, self._spans))

    def _advance(self) -> Made | None:
        if self._spans:
            needed = np.append(self._regrouper.waiting(), self._position - 1)
            used = np.searchsorted([span.start for span in self._spans], needed, "right") - 1
            self._spans = [self._spans[number] for number in distinct(used).tolist()]
        if (piece := self._driver.next()) is None:
            self._is_flushed = True
            return self._regrouper.flush(self._position)
        span, prepared = piece
        if span.stop < span.start:
            raise StateError(f"the state is at row {span.start}, but this data ends at {span.stop}")
        self._spans.append(span)
        if prepared is None:
            return None
        self._position = span.start + prepared[0]
        return self._regrouper.add(prepared[1], np.arange(span.start, self._position))

    def _read_waiting(self) -> None:
        """One at a time, so that a stream need not hold all that lies between them."""
        positions, self._waiting, chunks = np.array(self._waiting), [], []
        for index, position in enumerate(positions.tolist()):
            if self._parent.available(position, position + 1) <= position:
                raise StateError(f"the state needs row {position}, which this data does not have")
            chunks.append(self._parent.plan(positions[index : index + 1]).result().whole())
            self._spans.append(Span(position, position + 1, False, self._parent.resume_points()))
        if self._regrouper.add(self._regrouper.prepare(join(chunks)), positions):
            raise StateError("the rows that the state names are not those that it was saved with")


def _resume_points(
    restart_after: Callable[[int], Restart], first: int, spans: list[Span]
) -> ResumePoints:
    latest_first = spans[::-1]

    def resume_point(own_position: int) -> ResumePoint:
        repeated, position, waiting, offset = restart_after(own_position - first - 1)
        earliest = min(waiting, default=position)
        span = next(span for span in latest_first if span.start <= earliest)
        own = [own_position - repeated, position, list(waiting), *([offset] if offset else [])]
        return [*own, span.resume_points(earliest)]

    return resume_point
