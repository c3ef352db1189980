"""The two halves of every stage: the `Node` that describes it, and the `Reader` of one pass."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from feedline.core.engine.chunk import Chunk, Form, Task
from feedline.samplers import Share
from feedline.schema import Feature, Schema
from feedline.schema.columns import Indices
from feedline.schema.errors import unknown_column

if TYPE_CHECKING:
    from feedline.core.engine.run import Pass
    from feedline.core.sources.protocols import Stacking

Columns: TypeAlias = frozenset[str] | None
"""The columns that later stages need; `None` for all. A reader may give more."""
Mark: TypeAlias = Any
"""JSON that lets a reader start in the middle of a pass; `None` where the position is enough."""
Marker: TypeAlias = Callable[[int], Mark]

ENDLESS = math.inf
WHOLE = Share(1, 0)


class EpochCounter:
    """The epoch of the next pass. Datasets derived from a random stage share its counter."""

    def __init__(self) -> None:
        self.epoch = 0


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """What is known about a node's output without reading data."""

    is_table: bool = True
    """Whether elements can be read in any order."""
    names: tuple[str, ...] | None = None
    form: Form | None = Form()
    typed: bool = True
    """Whether the schema is known without running user code."""
    counters: tuple[EpochCounter, ...] = ()
    history: frozenset[str] = frozenset()
    """Earlier events that later stages have rules about, such as "shuffle"."""
    endless: bool = False
    share: Share = WHOLE
    """Positions count the rows of all ranks. This says which of them are this rank's."""
    even: bool = True
    uneven_after: str | None = None
    """The stage that left the ranks of an even `shard` with unknown numbers of rows."""
    rank: int = 0
    batch_levels: int = 0
    leading: tuple[int | None, ...] = ()
    """The dimensions that elements have in front of those in the schema."""
    prefetch: int = 0
    mask: str | None = None
    """The column that tells real rows from those that fill up a batch."""

    @property
    def batch_dimensions_in_schema(self) -> int:
        """After user code on batches, the schema describes whole batches."""
        return self.batch_levels - len(self.leading)

    @property
    def epoch(self) -> int:
        """The epoch of the next pass."""
        return max((counter.epoch for counter in self.counters), default=0)

    def begin_after(self, epoch: int) -> None:
        for counter in self.counters:
            counter.epoch = max(counter.epoch, epoch + 1)

    def after(self, *events: str, **changes: Any) -> "Traits":
        return replace(self, history=self.history | set(events), **changes)

    def randomised(self, *events: str, **changes: Any) -> "Traits":
        return self.after(*events, counters=(*self.counters, EpochCounter()), **changes)

    def streamed(self, stage: str, **changes: Any) -> "Traits":
        """For a stage that reads this rank's rows in turn and gives some other number of them."""
        uneven = stage if self.share != WHOLE and self.even else self.uneven_after
        return self.after(is_table=False, share=WHOLE, uneven_after=uneven, **changes)

    def require(self, names: Sequence[str], stage: str) -> None:
        if self.names is not None:
            known = set(self.names)
            for name in names:
                if name not in known:
                    raise unknown_column(name, self.names, stage)


class Reader:
    """One pass over a node. All calls come from one thread.

    A stream is asked for rising positions only; a table for any from the last `start` on.
    """

    def reach(self, start: int, stop: int) -> int:
        """`stop`, or the length if that is less. Nothing before `start` will be asked for."""
        raise NotImplementedError

    def plan(self, positions: Indices) -> Task:
        """Begin making the elements at `positions`, which have been reached."""
        raise NotImplementedError

    def grain(self) -> int:
        """How many elements to ask for next. No result depends on it."""
        raise NotImplementedError

    def ahead(self) -> int:
        """How many tasks to plan beyond the one that is being waited for."""
        return 0

    def marker(self) -> Marker:
        """Gives the marks of the positions last reached, and stays valid as the reader goes on."""
        return lambda _: None


class Relay(Reader):
    """A reader that passes everything on to another, until a method says otherwise."""

    def __init__(self, parent: Reader):
        self.parent = parent

    def reach(self, start: int, stop: int) -> int:
        return self.parent.reach(start, stop)

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions)

    def grain(self) -> int:
        return self.parent.grain()

    def ahead(self) -> int:
        return self.parent.ahead()

    def marker(self) -> Marker:
        return self.parent.marker()


class Node:
    """A source or a stage. It never changes, and holds no cursor."""

    name = ""
    """Part of the fingerprint of saved states, as are `settings`. Neither may change."""
    traits: Traits
    parents: tuple["Node", ...] = ()
    pins_batches = False
    """Whether resuming goes by the parents' element numbers, which depend on batch sizes."""
    is_mocked = False
    """Whether a dataset was made of it under a mock, so that its rows may be fake."""

    def open(self, context: "Pass", columns: Columns, mark: Mark) -> Reader:
        raise NotImplementedError

    def schema(self) -> Schema:
        raise NotImplementedError

    def features_as_read(self) -> dict[str, Feature]:
        """How the sources read the columns that still hold their values, where arrays do not
        show it. A server needs this to read a request as a row was read in training."""
        return {n: f for p in reversed(self.parents) for n, f in p.features_as_read().items()}

    def length(self) -> int | float | None:
        """The number of elements on all ranks together: a count, `ENDLESS`, or `None`."""
        raise NotImplementedError

    def settings(self) -> list[Any]:
        """JSON values that decide this node's output, beside those of its parents."""
        return []

    def contents(self) -> object:
        """The user code or data that a cache of this node goes stale with."""
        return None

    def bytes_on_disk(self) -> int:
        """The size of the files that reading in any order goes to."""
        return sum(parent.bytes_on_disk() for parent in self.parents)

    def describe(self, pinned: bool = False) -> list[Any]:
        below = [parent.describe(pinned or self.pins_batches) for parent in self.parents]
        return [self.name, self.settings(), *below]

    def stacked(self, stacking: "Stacking") -> "Node | None":
        """An equal node whose source writes the matrix itself, if there is one."""
        return None

    def walk(self) -> Iterator["Node"]:
        for parent in self.parents:
            yield from parent.walk()
        yield self

    def __repr__(self) -> str:
        from feedline.schema.errors import excerpt

        return f"{self.name}({', '.join(excerpt(value, 40) for value in self.settings())})"


class Stage(Node):
    """A node with one parent, whose columns and number of elements it keeps by default."""

    def __init__(self, parent: Node):
        self.parents, self.traits = (parent,), parent.traits

    @property
    def parent(self) -> Node:
        return self.parents[0]

    def open(self, context: "Pass", columns: Columns, mark: Mark) -> Reader:
        return context.open(self.parent, columns, mark)

    def schema(self) -> Schema:
        return self.parent.schema()

    def length(self) -> int | float | None:
        return self.parent.length()

    def moved_onto(self, parent: Node) -> Self:
        stage = copy.copy(self)
        stage.parents = (parent,)
        return stage


class OrderStage(Stage):
    """A stage that chooses and arranges elements without looking at their columns."""

    def stacked(self, stacking: "Stacking") -> Node | None:
        parent = self.parent.stacked(stacking)
        return parent and self.moved_onto(parent)


class Transform(Stage):
    """A stage that changes each element in its place, so it is the same on tables and streams."""

    runs_user_code = False

    def __init__(self, parent: Node):
        super().__init__(parent)
        self.traits = self.traits_after(parent.traits)

    def traits_after(self, traits: Traits) -> Traits:
        return traits

    def needs(self, columns: Columns) -> Columns:
        """The parent's columns that it takes to make `columns`."""
        return columns

    def apply(self, chunk: Chunk) -> Chunk:
        raise NotImplementedError

    def open(self, context: "Pass", columns: Columns, mark: Mark) -> Reader:
        return Transformed(context.open(self.parent, self.needs(columns), mark), self.apply)


class Transformed(Relay):
    """Applies a function to each chunk of another reader."""

    def __init__(self, parent: Reader, apply: Callable[[Chunk], Chunk]):
        super().__init__(parent)
        self._apply = apply

    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions).then(self._apply)


def ahead_of_user_code(node: Node, add_stage: Callable[[Node], Node]) -> Node:
    """Add a stage that reorders rows, below the transforms that run user code.

    Those then see rows in their final order, and no cache on the way freezes their results.
    """
    below: Node = node
    while isinstance(below, Transform) and not below.runs_user_code:
        below = below.parent
    if not (isinstance(node, Transform) and isinstance(below, Transform)):
        return add_stage(node)
    moved = node.moved_onto(ahead_of_user_code(node.parent, add_stage))
    moved.traits = moved.traits_after(moved.parent.traits)
    return moved
