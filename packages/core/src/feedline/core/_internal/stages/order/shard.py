"""Each rank's share of the rows."""

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.copies import changed
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.traits import WHOLE, Fact, Traits
from feedline.core.errors import PipelineError
from feedline.samplers import Share


class Shard(Stage):
    """Later stages go on counting all ranks' rows. `batch` or the driver picks this rank's."""

    def __init__(self, parent: Node, share: Share, is_even: bool):
        self._share, self._is_even = share, is_even
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        outer, inner = self.parent.traits.share, self._share
        both = Share(
            outer.num_shards * inner.num_shards, outer.shard_id + outer.num_shards * inner.shard_id
        )
        facts = Fact.NONE if both == WHOLE else Fact.SEVERAL_RANKS
        return self.parent.traits.after(
            facts, share=both, shard=both, rank=both.shard_id, is_even=self._is_even
        )

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        ranks = self.traits.share.num_shards
        reader = changed(context, ranks=max(context.ranks, ranks)).open(
            self.parent, columns, resume
        )
        if not (self.traits.batch_levels and self._is_even):
            return reader
        checked = _WholeRounds(reader, ranks)
        if isinstance(length := self.parent.length(), int):
            checked.check(length)
        return checked

    def __repr__(self) -> str:
        return f"shard({self._share.num_shards}, {self._share.shard_id})"


class _WholeRounds(ForwardingReader):
    """Refuses a number of batches that the ranks cannot share equally."""

    def __init__(self, parent: Reader, ranks: int):
        super().__init__(parent)
        self._ranks = ranks

    def available(self, start: int, stop: int) -> int:
        end = self.parent.available(start, stop + self._ranks)
        if end < stop + self._ranks:
            self.check(end)
        return min(end, stop)

    def check(self, batches: int) -> None:
        if batches % self._ranks:
            raise PipelineError(
                f"{batches} batches cannot give {self._ranks} ranks equally many steps. "
                "Put shard before batch, or pass even=False."
            )
