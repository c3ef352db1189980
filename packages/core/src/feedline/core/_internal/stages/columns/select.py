"""Some of the columns, in the order given."""

from typing import Any

from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.lineage import Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.columns.rearranging import RearrangingStage
from feedline.core.errors import PipelineError
from feedline.schema.errors import listing


class Select(RearrangingStage):
    name = "select"

    def __init__(self, parent: Node, names: tuple[str, ...]):
        if not names or len(set(names)) < len(names):
            raise PipelineError(f"select needs one or more different names, got {listing(names)}")
        self.named, self.lineage = names, Lineage()
        super().__init__(parent)

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        return {
            name: columns[name] for name in (*self.named, *form.labels) if name in columns
        }, form

    def settings(self) -> list[Any]:
        return list(self.named)
