"""The base of the stages that give another number of elements than they get."""

from typing import Any

from feedline.core._internal.engine.regroup import Regrouper, RegroupReader, resume_point_of_parent
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Stage, has_stateful_code
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.repeatable import require_repeatable


class RegroupingStage(Stage):
    """A stream that resumes from its parent's position. A subclass gives `regrouper`.

    It reads all of its parent's positions. `own_rows` makes those one rank's alone.
    """

    pins_batches = True
    passes_rows_on = False
    _is_tried = False

    def regrouper(self, context: Pass) -> Regrouper[Any]:
        raise NotImplementedError

    def require_same_choices(self, ranks: int) -> None:
        """Raise if chance decides which elements it gives."""
        require_repeatable(self, frozenset(), lambda chunk: chunk.rows, ranks)

    def derive_traits(self) -> Traits:
        return self.parent.traits.streamed()

    def open_parent(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return context.open(self.parent, self.needs(columns), resume)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        if (context.ranks > 1 or context.is_frozen) and not self._is_tried:
            self._is_tried = True  # Now, since the trial opens this stage too.
            try:
                self.require_same_choices(context.ranks)
            except BaseException:
                self._is_tried = False
                raise
        if resume is not None and has_stateful_code(self.parent):
            resume = None  # Only reading from the start gives that code its state back.
        parent = self.open_parent(context, columns, resume_point_of_parent(resume))
        return RegroupReader(context, self.parent, parent, resume, self.regrouper(context))

    def length(self) -> None:
        return None
