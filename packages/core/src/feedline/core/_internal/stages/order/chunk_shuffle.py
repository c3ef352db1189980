"""A shuffle that reads a few chunks at a time, and of which each rank reads only its share."""

from dataclasses import replace
from typing import Any

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.order.lane_reader import LaneReader
from feedline.core._internal.stages.order.lanes import Lanes, checksum_of, equal_chunks
from feedline.core._internal.stages.order.late_decoding import LateDecoding
from feedline.core._internal.stages.order.reorder import Reorder, count_of
from feedline.core.errors import PipelineError
from feedline.samplers import Order
from feedline.samplers.keys import checked_seed
from feedline.schema.columns import Indices


class ChunkShuffle(Reorder):
    name = "chunk_shuffle"
    is_scattered, shortens_settings = False, True

    def __init__(self, parent: Node, seed: int, lanes: int):
        check_rules("shuffle(chunks=)", parent.traits)
        self._seed, self.lanes, self._counter = checked_seed(seed), lanes, EpochCounter()
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits.randomised(self._counter, Fact.SHUFFLED)
        # Which chunks to keep is decided as positions are planned, so that has to go in order.
        return traits.after(is_concurrent=False) if traits.is_chunked else traits

    def _bounds(self) -> Indices:
        bounds = self.parent.chunk_bounds()
        if bounds is None and self.parent.traits.is_chunked:
            raise PipelineError(
                "shuffle(chunks=) needs the rows in the order of their files, which an earlier "
                "stage has changed. Put it before batch, zip, repeat and other shuffles, and hold "
                "rows out with split(key=); or use shuffle() or cache()."
            )
        return equal_chunks(count_of(self.parent)) if bounds is None else bounds

    def _lanes(self, context: Pass) -> Lanes:
        # A look at the first rows of all lanes would make each rank read a chunk of every other.
        count = 1 if context.is_peek and self.parent.traits.is_chunked else self.lanes
        return Lanes(self._bounds(), count, context.key("chunks", self._seed))

    def order(self, context: Pass) -> Order:
        return self._lanes(context).rows

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        is_in_order = not (context.is_scattered or context.is_lookup or context.is_peek)
        if not (self.parent.traits.is_chunked and is_in_order):
            return super().open(context, columns, resume)
        lanes, late = self._lanes(context), LateDecoding(self.parent, columns, context)
        within = replace(context, lanes=self.lanes, left_stored=late.left_stored)
        parent = within.open(self.parent, columns)
        parent.available(0, count_of(self.parent))
        return late.decoded(LaneReader(context, parent, lanes))

    def settings(self) -> list[Any]:
        return [self._seed, self.lanes, checksum_of(self._bounds())]

    def __repr__(self) -> str:
        return f"shuffle(seed={self._seed}, chunks={self.lanes})"
