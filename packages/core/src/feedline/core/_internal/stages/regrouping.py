"""The base of the stages that give another number of elements than they get."""

from functools import partial
from typing import Any

from feedline.core._internal.engine.regroup import Regrouper, RegroupReader
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Stage
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.traits import Traits


class RegroupingStage(Stage):
    """A stream that resumes from its parent's position. A subclass gives `regrouper`.

    Its parent must give one rank's elements alone, as `own_rows` makes sure.
    """

    pins_batches = True
    passes_rows_on = False

    def regrouper(self, context: Pass) -> Regrouper[Any]:
        raise NotImplementedError

    def derive_traits(self) -> Traits:
        return self.parent.traits.streamed()

    def open_parent(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return context.open(self.parent, self.needs(columns), resume)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        open_parent = partial(self.open_parent, context, columns)
        return RegroupReader(context, self.parent, open_parent, resume, self.regrouper(context))

    def length(self) -> None:
        return None
