"""All columns but some."""

from typing import Any

from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.lineage import Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.columns.rearranging import RearrangingStage, keep_labels
from feedline.core.errors import PipelineError


class Drop(RearrangingStage):
    name = "drop"

    def __init__(self, parent: Node, names: tuple[str, ...]):
        self.named, self.lineage = names, Lineage()
        self._dropped = frozenset(names)
        super().__init__(parent)

    def check(self, columns: dict[str, Any], form: Form) -> None:
        super().check(columns, form)
        keep_labels(form, self.named, self.name)
        if self._dropped.issuperset(columns):
            raise PipelineError("drop would leave no column")

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        return {name: column for name, column in columns.items() if name not in self._dropped}, form

    def settings(self) -> list[Any]:
        return list(self.named)
