"""Running a pipeline on one range of its input at a time.

The base of a pipeline is the node from which on each stage works on one element at a time, as
`map`, `filter` and `flat_map` do. A section is all that a range of the base's positions gives.
"""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from feedline.core._internal.engine.driver import Driver, as_it_is
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.stages.caching.tally import Tally
from feedline.core._internal.stages.prefetch import Prefetch
from feedline.schema import Block

_EXPANDERS = ("keep", "flatten")
"""The names of the stages that make any number of elements of each one."""


class Sections:
    """The sections of a pipeline. They share one pass, so workers start once."""

    def __init__(self, root: Node, context: Pass):
        self.root, self.base = root, root
        self._expanders: list[Node] = []
        while not self.base.traits.is_table:
            if self.base.name in _EXPANDERS:
                self._expanders.append(self.base)
            elif not isinstance(self.base, RowStage | Prefetch):
                break
            self.base = self.base.parents[0]
        self._context = replace(context, observer=weakref.proxy(self))
        self._readers: dict[Node, Any] = {}
        self._range = _Range(Reader(), 0, None)
        self._stream: Reader | None = None

    @property
    def stop(self) -> int:
        """The position in the base up to which the latest section has read."""
        return self._range.furthest

    @property
    def end(self) -> int | None:
        """The length of the base, if the latest section has reached it."""
        return self._range.end

    def cut(self) -> None:
        """End the section that is being read with the elements that are under way."""
        self._range.stop = self._range.furthest

    def read(
        self, tally: Tally, start: int = 0, stop: int | None = None, resume: ResumePoint = None
    ) -> Iterator[Block]:
        """Yield a section's blocks. `resume` is a resume point of the base at or before `start`."""
        if self.base.traits.is_table or start < self.stop:
            self._stream = None
        self._range = _Range(Reader(), start, stop)
        point = self.resume_point(0, start, resume) if start else None
        reader = self._context.open(self.root, None, point)
        # Later sections add to the counts of skipped rows, as later repetitions do.
        self._context = replace(self._context, repetitions=(1,))
        first, span = 0 if self._expanders else start, None
        for span, chunk in Driver(self._context, reader, as_it_is, start=first):
            if len(chunk):
                tally.add(chunk, span)
                yield chunk.block
        tally.last_resume_point = span and span.resume_points(span.stop)
        tally.counts = [self._readers[node].end for node in self._expanders]

    def base_resume_point(self) -> ResumePoint:
        """Return the base's resume point at the end of the latest section."""
        return self._stream.resume_points()(self.stop) if self._stream else None

    def resume_point(self, first: int, start: int, resume: ResumePoint) -> ResumePoint:
        """Return one at which the root goes on from the base's `start`, and counts from `first`."""
        for node in reversed(self._expanders):
            own = first if node is self._expanders[0] else 0
            resume, start = [own, start, [], resume], own
        return resume

    def open(self, node: Node, open_reader: Callable[[], Reader]) -> Reader:
        """As the pass's observer, it holds the base to the section's range."""
        if node is not self.base:
            self._readers[node] = open_reader()
            reader: Reader = self._readers[node]
            return reader
        # A stream stays open, since opening it again could mean reading it from its start.
        self._range.parent = self._stream or open_reader()
        self._stream = None if node.traits.is_table else self._range.parent
        return self._range


class _Range(ForwardingReader):
    """A reader that seems to end at `stop`."""

    def __init__(self, parent: Reader, start: int, stop: int | None):
        super().__init__(parent)
        self.stop, self.furthest = stop, start
        self.end: int | None = None

    def available(self, start: int, stop: int) -> int:
        wanted = stop if self.stop is None else min(stop, self.stop)
        found = self.parent.available(start, wanted)
        if found < wanted:
            self.end = found
        self.furthest = max(self.furthest, found)
        return max(found, start)
