"""A filter over a table, as the list of the rows that it keeps."""

import threading
import zlib
from typing import Any

import numpy as np

from feedline.core._internal.engine.driver import Driver, own_pass
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import VERDICT, Columns
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.reader import ApplyingReader, Reader, ResumePoint
from feedline.core._internal.plan.traits import Fact
from feedline.core._internal.stages.order.reorder import Reorder
from feedline.core._internal.stages.verdicts import require_same_verdicts, take_verdicts
from feedline.core._transient import HasTransients
from feedline.core.errors import PipelineError
from feedline.samplers import Order
from feedline.schema.columns import Indices


class KeptRows(Reorder):
    """It stands for a `Filter`, also in saved states. `judge` is a table with verdicts."""

    name = "keep"
    is_scattered = False

    def __init__(self, judge: Stage):
        self._list = _List(judge)
        self._judges_again = _reads_user_results(judge) and not judge.keeps_state
        super().__init__(judge if self._judges_again else _Judged(judge))

    def length(self) -> int:
        return len(self._list.rows())

    def order(self, context: Pass) -> Order:
        return self._list.rows().__getitem__

    def chunk_bounds(self) -> Indices | None:
        bounds = self.parent.chunk_bounds()
        return None if bounds is None else np.searchsorted(self._list.rows(), bounds)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        reader = super().open(context, columns, resume)
        return ApplyingReader(reader, self._still_kept) if self._judges_again else reader

    def _still_kept(self, chunk: Chunk) -> Chunk:
        """User code runs anew in each epoch, and may not give what it gave for the list."""
        verdicts = take_verdicts(chunk, self.parent)
        if verdicts.all():
            return chunk
        place = int(verdicts.argmin())
        error = PipelineError(
            f"{self.parent!r} kept row {chunk.rows[place]} when the rows were listed, and now "
            "drops it, so it depends on something that is random or keeps state. Put shuffle and "
            "split before the filter, or cache() after it."
        )
        return chunk.slice(0, place).with_error(error)

    def evidence(self) -> Any:
        if Fact.OWN_POSITIONS in self.traits.history:
            return []  # It differs by rank, and one state serves them all.
        rows = self._list.rows()
        return [len(rows), zlib.crc32(rows.data)]

    def __repr__(self) -> str:
        return ""


class _List(HasTransients):
    """Found on first use, from the columns that the judge reads. Copies of the stage share it."""

    _transients = ("_lock", "_rows")

    def __init__(self, judge: Stage):
        self._judge = judge
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._rows: Indices | None = None

    def rows(self) -> Indices:
        with self._lock:
            if self._rows is None:
                require_same_verdicts(self._judge)
                with own_pass(is_frozen=True, skips_unused=True) as context:
                    reader = context.open(self._judge, frozenset([VERDICT]))
                    driver = Driver(context, reader, self._kept)
                    self._rows = np.concatenate([span.start + kept for span, kept in driver])
            return self._rows

    def _kept(self, chunk: Chunk) -> Indices:
        return np.flatnonzero(take_verdicts(chunk, self._judge) if len(chunk) else ())


class _Judged(Stage):
    """A judge whose verdicts are known, and which therefore only passes its rows on."""

    def __init__(self, judge: Stage):
        self.name, self._judge = judge.name, judge
        super().__init__(judge.parent)

    def chunk_bounds(self) -> Indices | None:
        return self.parent.chunk_bounds()

    def settings(self) -> list[Any]:
        return self._judge.settings()

    def user_code(self) -> object:
        return self._judge.user_code()

    def __repr__(self) -> str:
        return repr(self._judge)


def _reads_user_results(judge: Stage) -> bool:
    node: Node = judge.parent
    names = judge.lineage.reads
    while Fact.USER_RESULTS in node.traits.history:
        if names is None or not isinstance(node, Stage):
            return True
        if node.user_code() is not None and any(map(node.lineage.may_write, names)):
            return True
        node, names = node.parent, node.lineage.needs(names)
    return False
