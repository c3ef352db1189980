"""The description of a source or a stage. Opening it for a pass gives a `Reader`."""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import UNTOUCHED, VERDICT, Columns, Lineage
from feedline.core._internal.plan.reader import ApplyingReader, Reader, ResumePoint
from feedline.core._internal.plan.source import Stacking
from feedline.core._internal.plan.traits import Traits
from feedline.core._transient import HasTransients
from feedline.core.errors import PipelineError
from feedline.schema import Feature, Schema
from feedline.schema.columns import Indices
from feedline.schema.errors import excerpt

MOST_STAGES = 5000
_FRAMES_PER_STAGE, _SPARE_FRAMES = 16, 800

Length = int | float | None
"""A number of elements, `ENDLESS`, or `None` where only a pass can tell."""


class Node(HasTransients):
    """A source or a stage. It never changes, and holds no cursor."""

    name = ""
    """With `settings`, it is part of saved states, so neither may change. A stage without a name
    leaves the order of all ranks together as it is, and is no part of them."""
    pins_batches = False
    """Whether resuming goes by the parents' element numbers, which depend on batch sizes."""
    has_free_settings = False
    """Whether a state may be resumed with other settings, unless a later stage pins them."""
    shortens_settings = False
    """Whether sources before it give a fingerprint that spares a rank a read of each file."""
    lineage: Lineage = UNTOUCHED

    _transients: tuple[str, ...] = ("_schema", "observed", "first_batch")

    def __init__(self, *parents: "Node"):
        self._begin()
        self._attach(parents)

    def _begin(self) -> None:
        self._schema: Schema | None = None
        self.observed: dict[str, Feature] = {}
        """What the first rows have shown of the columns that user code makes."""
        self.first_batch: dict[str, Feature] | None = None
        """The same for user code on batches: the features of the rows within its first batch."""

    def _attach(self, parents: Sequence["Node"]) -> None:
        self.parents = tuple(parents)
        self.depth: int = max((parent.depth for parent in parents), default=0) + 1
        self.traits = self.derive_traits()

    def with_parents(self, *parents: "Node") -> Self:
        """Return the same stage after other nodes."""
        node = copy.copy(self)
        node._attach(parents)
        return node

    def derive_traits(self) -> Traits:
        raise NotImplementedError

    def derive_schema(self) -> Schema:
        raise NotImplementedError

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        raise NotImplementedError

    def length(self) -> Length:
        """Return the number of elements on all ranks together."""
        raise NotImplementedError

    def chunk_bounds(self) -> Indices | None:
        """Of a table, return where each chunk of its source begins, and then its length.

        Positions within a chunk are cheap to read together. It is `None` if the source has no
        chunks, or the order of its rows has been changed.
        """
        return None

    def settings(self) -> list[Any]:
        """Return the JSON values that decide this node's output, beside those of its parents."""
        return []

    def short_settings(self) -> list[Any]:
        """Return what stands for `settings` before a stage that `shortens_settings`."""
        return self.settings()

    def cache_inputs(self) -> object:
        """Return the data that also decides its output. A cache is rebuilt when that changes."""
        return None

    @property
    def keeps_state(self) -> bool:
        """Whether its output may depend on which elements it has been given before."""
        return False

    @property
    def has_steady_results(self) -> bool:
        """Whether its user code is known to give the same kinds and dtypes in every block."""
        return False

    @property
    def declared_types(self) -> Mapping[str, Feature] | None:
        """The types that the user has given for a source's columns, if all have one."""
        return None

    @property
    def may_draw(self) -> bool:
        """Whether it runs user code that seems to use a random generator."""
        return False

    def user_code(self) -> object:
        """Return the user's function or object that it runs, if any."""
        return None

    def evidence(self) -> Any:
        """Return JSON that tells the rows which it has remembered from others, if it does so."""
        return None

    def stacked(self, stacking: Stacking) -> "Node | None":
        """Of a source, return one that writes the matrix itself, if it can."""
        return None

    @property
    def has_schema(self) -> bool:
        return self._schema is not None

    def schema(self) -> Schema:
        if self._schema is None:
            features = dict(self.derive_schema())
            for name, seen in self.observed.items():
                if name not in features or features[name].spec() != seen.spec():
                    features[name] = seen
            self._schema = Schema(features)
        return self._schema

    def __repr__(self) -> str:
        if not self.name:
            return ""
        return f"{self.name}({', '.join(excerpt(value, 40) for value in self.settings())})"


class Stage(Node):
    """A node with one parent, whose columns and number of elements it keeps by default."""

    passes_rows_on = True
    """Whether every row that it reads goes on to the next stage, and none is stored."""

    def __init__(self, parent: Node):
        super().__init__(parent)

    @property
    def parent(self) -> Node:
        return self.parents[0]

    def with_same_output(self, parent: Node) -> Self:
        """Return this stage after a node that gives what its parent gives, in another way."""
        stage = copy.copy(self)
        stage.parents, stage._schema = (parent,), self.schema()
        return stage

    def derive_traits(self) -> Traits:
        return self.parent.traits

    def derive_schema(self) -> Schema:
        return self.parent.schema()

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return context.open(self.parent, self.needs(columns), resume)

    def needs(self, columns: Columns) -> Columns:
        """Return the parent's columns that it takes to give `columns`."""
        if self.lineage is UNTOUCHED:
            return columns
        if self.parent.traits.names is None:
            return None  # Names can then be checked only against all columns, as they arrive.
        if columns is None and self.traits.names is not None:
            columns = frozenset(self.traits.names)
        return self.lineage.needs(columns)

    def length(self) -> Length:
        return self.parent.length()


class RowStage(Stage):
    """A stage that changes each element in its place, so it is the same on tables and streams."""

    def apply(self, chunk: Chunk) -> Chunk:
        raise NotImplementedError

    def chunk_bounds(self) -> Indices | None:
        return self.parent.chunk_bounds()

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return ApplyingReader(super().open(context, columns, resume), self.apply)


def walk(root: Node, stops_at: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Yield each node once, after its parents. Those of a node that it `stops_at` are left out."""
    seen: set[Node] = set()
    pending = [(root, False)]
    while pending:
        node, has_parents_done = pending.pop()
        if has_parents_done:
            yield node
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if stops_at is None or not stops_at(node):
                pending += ((parent, False) for parent in reversed(node.parents))


def has_stateful_code(root: Node) -> bool:
    """Whether it or a node before it keeps state, so that another look at a row could differ."""
    return any(node.keeps_state for node in walk(root))


def remembers_rows(root: Node) -> bool:
    """Whether a predicate in it would leave out a row for having been given it before."""
    return any(VERDICT in (node.lineage.writes or ()) and node.keeps_state for node in walk(root))


def make_room_for(node: Node) -> None:
    """Each reader calls the one before it, so a long pipeline needs a deeper stack than usual."""
    if node.depth > MOST_STAGES:
        raise PipelineError(
            f"a pipeline can be at most {MOST_STAGES:,} stages long. Give concat all its datasets "
            "in one list, and map all its functions."
        )
    sys.setrecursionlimit(
        max(sys.getrecursionlimit(), _SPARE_FRAMES + _FRAMES_PER_STAGE * node.depth)
    )
