"""The elements, or the rows, for which a user's predicate is true."""

from inspect import signature
from typing import Any

import numpy as np

from feedline.core._internal.engine.learning import first_elements
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.user.user_stage import Call, UserStage
from feedline.core._internal.stages.verdicts import VERDICT, Filter
from feedline.core._internal.workers.calls import Outcome
from feedline.core._internal.workers.reachable import may_draw_at_random
from feedline.core.errors import PipelineError

_TRIALS = 4


def filter_by(parent: Node, call: Call) -> Node:
    name = "filter_batches" if call.on_blocks else "filter"
    return Filter(_Predicate(own_rows(parent, name), name, call), within_batches=call.on_blocks)


class _Predicate(UserStage):
    def __init__(self, parent: Node, name: str, call: Call):
        self.name, self.lineage = name, Lineage(call.inputs, [VERDICT])
        self._is_known_to_repeat = False
        super().__init__(parent, call)

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        """Of a tuple, a predicate gets all columns, or the first if it takes only one."""
        arguments = super().arguments(chunk)
        if self.inputs is None and chunk.form.kind == "tuple":
            try:
                signature(self.functions[0]).bind(*arguments)
            except (TypeError, ValueError):
                return arguments[:1]
        return arguments

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        return chunk.with_block(chunk.block | {VERDICT: outcome.columns})

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        must_repeat = context.ranks > 1 or context.is_frozen
        if must_repeat and not self._is_known_to_repeat:
            self._require_repeatable()
        return super().open(context, columns, resume)

    def _require_repeatable(self) -> None:
        """A random choice of rows would differ by rank, or be frozen for all epochs."""
        if may_draw_at_random(self.user_code()) and len(rows := first_elements(self.parent)):
            verdicts = set()
            for _ in range(_TRIALS):
                work = self.work(rows.gather(np.arange(len(rows))), None, rows.rows)
                outcome = self.workers.calls.run(work, np.zeros(1, np.int64))
                verdicts.add(digest_of_rows(outcome.columns))
            if len(verdicts) > 1:
                raise PipelineError(
                    f"{self!r} keeps other rows each time, so ranks would disagree, and shuffle or "
                    "split would freeze one choice. Draw a column with random_map after those, and "
                    "filter by it; or use sample."
                )
        self._is_known_to_repeat = True

    def settings(self) -> list[Any]:
        return [self.inputs]
