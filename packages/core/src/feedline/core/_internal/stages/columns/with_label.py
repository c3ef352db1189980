"""Elements as features with a label."""

from typing import Any

from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.lineage import Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.columns.rearranging import RearrangingStage
from feedline.core.errors import PipelineError


class WithLabel(RearrangingStage):
    name = "with_label"
    lineage = Lineage()  # Where names are unknown, it needs all columns to look for its label.

    def __init__(self, parent: Node, label: str | tuple[str, ...]):
        self._form = Form("labelled", label)
        self.named = self._form.labels
        if not self.named:
            raise PipelineError("with_label needs at least one column")
        super().__init__(parent)

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        return columns, self._form

    def derive_traits(self) -> Traits:
        return super().derive_traits().after(form=self._form)

    def settings(self) -> list[Any]:
        return [self._form.label]
