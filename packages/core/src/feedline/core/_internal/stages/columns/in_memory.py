"""Pipelines that only choose and name arrays in memory, which can be read without a pass."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.node import Node
from feedline.core._internal.sources.arrays import ArrayTable
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.columns.rearranging import RearrangingStage
from feedline.schema import Block
from feedline.schema.columns import slice_rows


class InMemory(NamedTuple):
    columns: dict[str, Any]
    """The user's own arrays, by the names that the pipeline gives them."""
    form: Form
    table: ArrayTable

    def views(self, columns: Block, scale: int) -> Iterator[Block]:
        """Yield some columns without a copy, in blocks `scale` times the size of a usual one."""
        count, size = len(self.table), scale * self.table.rows_that_fit(columns)
        locked = {name: _locked(column) for name, column in columns.items()}
        for start in range(0, count, size):
            yield slice_rows(locked, start, min(start + size, count))


def in_memory(node: Node) -> InMemory | None:
    stages = []
    while isinstance(node, RearrangingStage):
        stages.append(node)
        node = node.parent
    if not (isinstance(node, SourceNode) and isinstance(node.source, ArrayTable)):
        return None
    columns, form = node.source.columns, node.source.form
    for stage in reversed(stages):
        columns, form = stage.rearrange(columns, form)
    return InMemory(columns, form, node.source)


def _locked(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        column = column.view()
        column.flags.writeable = False
    return column
