"""What is known about a node's output without reading data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

from feedline.core._internal.plan.copies import changed
from feedline.core._internal.plan.epochs import MOST_ELEMENTS_OF_A_LOOK, EpochCounter, Epochs, Track
from feedline.core._internal.plan.form import DICT, Form
from feedline.samplers import Share
from feedline.schema.errors import unknown_column

ENDLESS = math.inf
WHOLE = Share(1, 0)


class Fact(Flag):
    """Something about the stages so far that later stages depend on."""

    NONE = 0
    SHUFFLED = auto()
    MIXED = auto()
    REPEATED = auto()
    ENDLESS = auto()
    RANDOM = auto()
    """The rows or their order change with the epoch."""
    GENERATED = auto()
    """The rows come from a generator, and have not been cached since."""
    USER_RESULTS = auto()
    """User code has made values, and they have not been cached since."""
    COLLATED = auto()
    """The elements are whatever a `collate_fn` has made, and not columns."""
    SUBSTITUTED = auto()
    """The rows stand in for real ones, during a test."""
    SHARDED = auto()
    SEVERAL_RANKS = auto()
    OWN_POSITIONS = auto()
    """Positions count one rank's elements, and so mean other rows on each rank."""
    BATCHED = auto()
    STREAM = auto()
    EVEN = auto()
    """The ranks have to take equally many steps."""
    UNEVEN = auto()
    """They have to, but a stage has left them with unknown numbers of rows."""


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    is_table: bool = True
    """Whether elements can be read in any order."""
    is_indexable: bool = True
    """Whether it is a table, or becomes one without a copy of its rows: its filters can list the
    rows that they keep, and its chunks can be counted."""
    is_concurrent: bool = False
    """Whether it is a table without user code, which several threads may read at once."""

    is_chunked: bool = False
    """Whether its rows come from a source that can only read whole chunks."""

    names: tuple[str, ...] | None = None
    form: Form | None = DICT
    is_typed: bool = True
    """Whether the schema is known without running user code."""
    has_loose_rows: bool = False
    """Whether user code has made rows one by one, which have not been put into arrays since."""
    batch_levels: int = 0
    leading: tuple[int | None, ...] = ()
    """The dimensions that elements have in front of those in the schema."""
    mask: str | None = None
    """The column that tells real rows from those that fill up a batch."""

    share: Share = WHOLE
    """Positions count the rows of all ranks. This says which of them are this rank's."""
    shard: Share | None = None
    """The latest `shard`, also after `batch` has picked this rank's rows."""
    rank: int = 0
    """The rank that enters the keys of random maps. Of several inputs, it is the first's."""
    is_even: bool = True
    uneven_after: str | None = None
    """The stage that left the ranks of an even `shard` with unknown numbers of rows."""

    history: Fact = Fact.NONE
    counters: tuple[EpochCounter, ...] = ()
    generator_counters: tuple[EpochCounter, ...] = ()
    """They count the epochs of sharded generators, where no random stage does."""
    takes: tuple[int, ...] = ()
    seeded_maps: int = 0
    prefetch: int = 0

    @property
    def facts(self) -> Fact:
        facts = self.history
        for fact, holds in (
            (Fact.RANDOM, self.counters),
            (Fact.SHARDED, self.shard),
            (Fact.BATCHED, self.batch_levels),
            (Fact.STREAM, not self.is_table),
            (Fact.EVEN, self.is_even),
            (Fact.UNEVEN, self.uneven_after),
        ):
            if holds:
                facts |= fact
        return facts

    @property
    def is_endless(self) -> bool:
        return Fact.ENDLESS in self.history

    @property
    def batch_dimensions_in_schema(self) -> int:
        """After user code on batches, the schema describes whole batches."""
        return self.batch_levels - len(self.leading)

    def epochs(self, is_look: bool = False) -> Epochs:
        if self.shard is None:
            return Epochs(self.counters, Track())
        elements = min(self.takes, default=0) // self.share.num_shards
        is_long_take = not is_look and elements > MOST_ELEMENTS_OF_A_LOOK
        track = Track(self.shard, self.takes, is_look, is_long_take)
        return Epochs(self.counters or self.generator_counters, track)

    def after(self, facts: Fact = Fact.NONE, **changes: Any) -> "Traits":
        history = self.history if facts is Fact.NONE else self.history | facts
        return changed(self, history=history, **changes)

    def without(self, facts: Fact, **changes: Any) -> "Traits":
        return changed(self, history=self.history & ~facts, **changes)

    def randomised(self, counter: EpochCounter, facts: Fact = Fact.NONE) -> "Traits":
        return self.after(facts, counters=(*self.counters, counter))

    def streamed(self) -> "Traits":
        return self.after(is_table=False, is_indexable=False, is_concurrent=False)

    def of_own_rows(self) -> "Traits":
        """For a stage that takes this rank's elements, and leaves the others behind."""
        return self if self.share == WHOLE else self.after(Fact.OWN_POSITIONS, share=WHOLE)

    def require(self, names: Iterable[str], stage: str) -> None:
        if self.names is not None:
            known = set(self.names)
            for name in names:
                if name not in known:
                    raise unknown_column(name, self.names, stage)
