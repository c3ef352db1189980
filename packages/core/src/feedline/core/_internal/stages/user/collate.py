"""A batch as whatever a user's function makes of the list of its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from feedline.core._internal.engine._rows import elements
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.lineage import OPAQUE
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.user.results import learnt_schema
from feedline.core._internal.stages.user.user_stage import Call, UserStage
from feedline.core._internal.workers.calls import Calls, Outcome, RowCalls
from feedline.schema import Schema
from feedline.schema.columns import row_count


class _Box:
    """Keeps a result from being taken apart or converted."""

    def __init__(self, value: Any):
        self.value = value


@dataclass(frozen=True)
class _OnRows:
    function: Callable[[list[Any]], Any]

    def __call__(self, batch: dict[str, Any], form: _Box) -> _Box:
        return _Box(self.function(elements(form.value.arrange(batch), row_count(batch))))


class Collate(UserStage):
    """Follows a `Batch` that keeps its rows. Its elements are the results as they are."""

    name = "collate"
    lineage = OPAQUE

    def __init__(self, parent: Node, function: Callable[[list[Any]], Any]):
        super().__init__(parent, Call(function))

    def calls_of(self, function: Callable[..., Any]) -> Calls:
        return RowCalls(_OnRows(function), repr(self))

    def derive_traits(self) -> Traits:
        traits, facts = super().derive_traits(), Fact.USER_RESULTS | Fact.COLLATED
        return traits.after(facts, names=None, form=Form("value"), is_typed=False, leading=())

    def derive_schema(self) -> Schema:
        return learnt_schema(self)

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        return chunk.block, [_Box(chunk.form)] * len(chunk)

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        return Chunk({"value": [box.value for box in outcome.columns]}, chunk.rows, Form("value"))
