"""Columns under new names."""

from collections.abc import Iterable, Mapping
from typing import Any

from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.lineage import Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.columns.rearranging import RearrangingStage, column_names
from feedline.core.errors import PipelineError
from feedline.schema.errors import NameFinder


class Rename(RearrangingStage):
    name = "rename"

    def __init__(self, parent: Node, new_names: Mapping[str, str]):
        column_names(new_names.values())
        self._new_names = dict(new_names)
        self.named, self.lineage = list(new_names), Lineage(renames=new_names)
        super().__init__(parent)

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        renamed: dict[str, Any] = {}
        for name, column in columns.items():
            if (new := self.lineage.new_name(name)) in renamed:
                raise PipelineError(f"rename would give two columns the name {new!r}")
            renamed[new] = column
        labels = tuple(map(self.lineage.new_name, form.labels))
        return renamed, Form(form.kind, labels[0] if isinstance(form.label, str) else labels)

    def settings(self) -> list[Any]:
        return [sorted(self._new_names.items())]


def spelled_as(node: Node, names: Iterable[str]) -> Node:
    """Return `node`, with any column that `names` has in another letter case renamed to match."""
    finder, given = NameFinder(node.traits.names or ()), [name for name in names if name]
    exact = set(given)
    renamed = {own: name for name in given if (own := finder.find(name)) and own not in exact}
    return Rename(node, renamed) if renamed else node
