"""One dataset after another."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import (
    Reader,
    ResumePoint,
    ResumePoints,
    no_resume_points,
)
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.sources.arrays import ArrayTable, JoinedArrays
from feedline.core._internal.sources.nodes import SourceNode, TableReader
from feedline.core._internal.stages.combine.multi_input import SameColumns
from feedline.core._internal.stages.order.lanes import equal_chunks
from feedline.core._internal.stages.order.reorder import count_of
from feedline.core._internal.stages.parts import Chain
from feedline.core.errors import PipelineError
from feedline.schema.columns import Indices

# A shuffled chunk has rows of nearly every input, each of which has a fixed cost.
_ROWS_PER_INPUT, _MOST_GROWTH = 512, 8


class Concat(SameColumns):
    """Calls of `concat` in a loop stay nested, as saved states have them, but are read as one."""

    name = "concat"
    _transients = (*SameColumns._transients, "_joined_arrays")

    def __init__(self, parents: Sequence[Node]):
        if any(parent.traits.is_endless for parent in parents[:-1]):
            raise PipelineError("concat after an endless repeat would never reach the next dataset")
        super().__init__(parents)

    def derive_traits(self) -> Traits:
        traits = super().derive_traits()
        return traits.after(is_concurrent=False) if traits.batch_levels else traits

    def inputs(self) -> list[Node]:
        """Return the parents, with each that is a `Concat` replaced by its own inputs."""
        inputs: list[Node] = []
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            if isinstance(node, Concat):
                pending += reversed(node.parents)
            else:
                inputs.append(node)
        return inputs

    def chunk_bounds(self) -> Indices | None:
        joined = [np.zeros(1, np.int64)]
        for node in self.inputs():
            bounds = node.chunk_bounds()
            if bounds is None:
                if node.traits.is_chunked:
                    return None
                bounds = equal_chunks(count_of(node))
            joined.append(bounds + joined[-1][-1])
        return np.concatenate(joined)

    @cached_property
    def _joined_arrays(self) -> JoinedArrays | None:
        tables = []
        for node in self.inputs():
            if not (isinstance(node, SourceNode) and isinstance(node.source, ArrayTable)):
                return None
            tables.append(node.source)
        return JoinedArrays(tables)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        if self._joined_arrays is not None:
            return TableReader(context, self._joined_arrays, columns)
        self.learn_order_of_columns()
        inputs = self.inputs()

        def open_part(number: int, start: int, own_resume: ResumePoint) -> Reader:
            within = context.of_input(number, start)
            return self.open_input(within, inputs[number], columns, own_resume)

        if self.traits.is_table and not self.traits.batch_levels:
            return _Tables(open_part, len(inputs), None)
        return _Inputs(open_part, len(inputs), self._of_chain(resume))

    def _of_chain(self, resume: ResumePoint) -> ResumePoint:
        """Version 1 of states has a list for each nested concat, and later ones have one dict."""
        if resume is None or isinstance(resume, dict):
            return resume and resume["inputs"]
        node: Node = self
        inputs_before = position = 0
        while isinstance(node, Concat):
            number, start, resume = resume or (0, 0, None)
            for earlier in node.parents[:number]:
                inputs_before += len(earlier.inputs()) if isinstance(earlier, Concat) else 1
            node, position = node.parents[number], position + start
        return [inputs_before, position, resume]


class _Inputs(Chain):
    def chunk_size(self) -> int:
        size = super().chunk_size()
        return min(max(size, _ROWS_PER_INPUT * len(self.parts)), _MOST_GROWTH * size)

    def resume_points(self) -> ResumePoints:
        of_chain = super().resume_points()
        return lambda position: {"inputs": of_chain(position)}


class _Tables(_Inputs):
    """It keeps all its inputs open, since tasks on other threads may still have to plan."""

    def release(self, start: int) -> None:
        pass

    def resume_points(self) -> ResumePoints:
        return no_resume_points
