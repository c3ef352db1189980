"""One part of a table, and the base of the layouts that find the members of all parts."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from feedline.core._internal.plan.chunk import distinct
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.order.reorder import Reorder
from feedline.core._internal.stages.splitting.division import Division, Piece
from feedline.core._internal.stages.splitting.row_set import RowSet
from feedline.core._transient import HasTransients
from feedline.core.errors import PipelineError
from feedline.samplers import Order
from feedline.schema.columns import Indices


class Members(Protocol):
    """The rows of a part, by their positions in it."""

    def __len__(self) -> int: ...
    def __getitem__(self, positions: Indices, /) -> Indices: ...


class Layout(HasTransients):
    """The members of the parts of one table, which are found together on first use."""

    _transients = ("_lock", "_members", "_row_sets")

    def __init__(self, table: Node, division: Division, pieces: Sequence[Piece]):
        self.table, self.division, self.pieces = table, division, list(pieces)
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._members: dict[Piece, Members] = {}
        self._row_sets: dict[Piece, RowSet] = {}

    def find_members(self, pieces: Sequence[Piece]) -> Sequence[Members]:
        raise NotImplementedError

    def part(self, table: Node, piece: Piece) -> "SplitPart":
        """Return the stage that gives a piece of `table`, whose rows are those of this layout."""
        raise NotImplementedError

    def why_empty(self) -> str:
        """Return the likely cause of a part without rows, and its fix."""
        raise NotImplementedError

    def members(self, piece: Piece) -> Members:
        with self._lock:
            if not self._members:
                histories = [self.division.with_past(own) for own in self.pieces]
                wanted = list(dict.fromkeys(self.pieces + histories))
                found = dict(zip(wanted, self.find_members(wanted), strict=True))
                self._require_rows([len(found[own]) for own in self.pieces])
                self._members = found
            return self._members[piece]

    def _require_rows(self, sizes: list[int]) -> None:
        for piece, size in zip(self.pieces, sizes, strict=True):
            if not size and not self.division.may_be_empty(piece):
                raise PipelineError(
                    f"{self.division} would leave a part empty, with {sizes} rows: "
                    f"{self.why_empty()}"
                )

    def row_set(self, piece: Piece) -> RowSet:
        """Return the members of a part in the order of the table."""
        members = self.members(piece)
        if isinstance(members, RowSet):
            return members
        with self._lock:
            if piece not in self._row_sets:
                self._row_sets[piece] = RowSet.of(members[np.arange(len(members))])
            return self._row_sets[piece]


class Divided:
    """A stage that keeps one part of each of its `divisions`."""

    divisions: Sequence[Division]


class SplitPart(Reorder, Divided):
    """A part whose rows come in the order that its layout has put them in."""

    name = "split"

    def __init__(self, parent: Node, layout: Layout, piece: Piece):
        self.layout, self.division, self.piece = layout, layout.division, piece
        self.divisions = [layout.division]
        super().__init__(parent)

    def length(self) -> int:
        return len(self.layout.members(self.piece))

    def order(self, context: Pass) -> Order:
        self.warn_if_it_would_crawl("Split with key=, or with by= and at=, to keep file order.")
        return self.layout.members(self.piece).__getitem__

    def settings(self) -> list[Any]:
        return self.division.settings(self.piece)

    def __repr__(self) -> str:
        return self.division.label(self.piece)


class FileOrderPart(SplitPart):
    """A part that keeps the order of the table, and so its chunks."""

    is_scattered = False

    def order(self, context: Pass) -> Order:
        return self.layout.row_set(self.piece).__getitem__

    def chunk_bounds(self) -> Indices | None:
        if (bounds := self.parent.chunk_bounds()) is None:
            return None
        return distinct(self.layout.row_set(self.piece).count_before(bounds))

    def settings(self) -> list[Any]:
        return [*super().settings(), "in file order"]
