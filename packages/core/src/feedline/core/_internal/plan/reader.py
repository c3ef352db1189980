"""The cursor of one pass over one node."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.task import Task
from feedline.schema.columns import Indices

ResumePoint: TypeAlias = Any
"""JSON that lets a reader start in the middle of a pass, or `None` if the position is enough."""
ResumePoints: TypeAlias = Callable[[int], ResumePoint]
"""The resume point of each position."""


def no_resume_points(position: int) -> None:
    return None


class Reader:
    """One pass over a node. A position is the number of an element in the pass.

    A stream is asked for rising positions only, and a table for any from the last `start` on. All
    calls come from one thread, except for `plan` of a node whose traits say `is_concurrent`.
    """

    def available(self, start: int, stop: int) -> int:
        """Return `stop`, or the length if that is less. Nothing before `start` will be read."""
        raise NotImplementedError

    def plan(self, positions: Indices) -> Task:
        """Return the task that makes the elements at `positions`, which are available."""
        raise NotImplementedError

    def plan_range(self, positions: range) -> Task:
        """As `plan`, for evenly spaced positions."""
        return self.plan(np.arange(positions.start, positions.stop, positions.step))

    def chunk_size(self) -> int:
        """Return how many elements to ask for next. No result depends on it."""
        raise NotImplementedError

    def tasks_ahead(self) -> int:
        """Return how many tasks to plan beyond the one that is being waited for."""
        return 0

    def resume_points(self) -> ResumePoints:
        """Return the resume points of the positions that were last made available.

        They stay valid as the reader goes on, and do not depend on where chunks were cut.
        """
        return no_resume_points


class ForwardingReader(Reader):
    """A reader that passes every call on to another, until a method says otherwise."""

    def __init__(self, parent: Reader):
        self.parent = parent

    def available(self, start: int, stop: int) -> int:
        return self.parent.available(start, stop)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions)

    def chunk_size(self) -> int:
        return self.parent.chunk_size()

    def tasks_ahead(self) -> int:
        return self.parent.tasks_ahead()

    def resume_points(self) -> ResumePoints:
        return self.parent.resume_points()


class ApplyingReader(ForwardingReader):
    """Applies a function to each chunk of another reader."""

    def __init__(self, parent: Reader, apply: Callable[[Chunk], Chunk]):
        super().__init__(parent)
        self._apply = apply

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions).then(self._apply)

    def plan_range(self, positions: range) -> Task:
        return self.parent.plan_range(positions).then(self._apply)


class DeferringReader(ForwardingReader):
    """Leaves even the planning to the task, so that the order's arithmetic runs on the pool too."""

    def __init__(self, parent: Reader):
        super().__init__(parent)
        self._chunk_size: int | None = None

    def chunk_size(self) -> int:
        self._chunk_size = self.parent.chunk_size()
        return self._chunk_size

    def plan(self, positions: Indices) -> Task:
        return self._deferred(self.parent.plan, positions)

    def plan_range(self, positions: range) -> Task:
        # Even `arange` gives up the GIL, and the consumer would have to queue for it again.
        return self._deferred(self.parent.plan_range, positions)

    def _deferred(self, plan: Callable[[Any], Task], positions: Indices | range) -> Task:
        is_heavy = len(positions) > (self._chunk_size or self.chunk_size()) // 16
        return Task(lambda: plan(positions).result(), (), is_heavy)
