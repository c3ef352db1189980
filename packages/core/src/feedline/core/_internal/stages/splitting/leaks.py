"""Refusing to split a dataset that has some row twice, since that could land in two parts."""

import json
from collections.abc import Hashable

import numpy as np

from feedline.core._internal.engine.driver import read_all
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, RowStage, Stage, walk
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.rewrites import rebuilt
from feedline.core._internal.plan.task import Task
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.sources.python import PythonSource
from feedline.core._internal.stages.batching.batch import Batch
from feedline.core._internal.stages.batching.unbatch import Unbatch
from feedline.core._internal.stages.cache import Cache
from feedline.core._internal.stages.combine.concat import Concat
from feedline.core._internal.stages.order.sample import Sample
from feedline.core.errors import PipelineError
from feedline.core.files._local import files_in
from feedline.schema.columns import Indices

_ROW_BITS = 44
_SCATTER = 0x2545F4914F6CDD1D
"""Its multiples, as they wrap around, lie far from the number of any row."""


def require_no_oversampling(node: Node) -> None:
    if any(isinstance(stage, Sample) and stage.repeats_rows() for stage in walk(node)):
        raise PipelineError(
            "split after a sampler that repeats rows would put the same rows in several parts. "
            "Split first, then sample each part."
        )


def require_distinct_rows(node: Node) -> None:
    """Raise if two inputs of a `concat` have a row in common."""
    sources = _Sources()
    for concat in walk(node, lambda each: isinstance(each, Concat)):
        if not isinstance(concat, Concat):
            continue
        inputs = concat.inputs()
        own_sources = [sources.numbers_under(each) for each in inputs]
        if sum(map(len, own_sources)) > len(set().union(*own_sources)):
            rows = np.concatenate([np.unique(sources.origins(each)) for each in inputs])
            if shared := len(rows) - len(np.unique(rows)):
                raise PipelineError(
                    f"the datasets of concat have {shared:,} rows in common, which split would put "
                    "in several parts. Split first, then concat within each part."
                )
        for each in inputs:
            require_distinct_rows(each)


class _Sources:
    """Numbers the sources, with one number for those that have the same rows."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def _number_of(self, node: Node) -> int:
        assert isinstance(node, SourceNode | PythonSource)
        key: Hashable = id(node.source)
        if isinstance(node, SourceNode) and (files := files_in(node.cache_inputs())):
            key = repr(files), json.dumps(node.settings())
        return self._numbers.setdefault(key, len(self._numbers))

    def numbers_under(self, root: Node) -> set[int]:
        return {self._number_of(node) for node in walk(root) if not node.parents}

    def origins(self, node: Node) -> Indices:
        """Return for each element a number that stands for its source and its row there."""
        stages: list[Stage] = []
        while isinstance(node, Stage) and not isinstance(node, Cache | Unbatch):
            if stages or not isinstance(node, RowStage):
                stages.append(node)
            node = node.parent
        places = _places(stages, node)
        if not node.parents:
            return self._number_of(node) << _ROW_BITS | places
        if isinstance(node, Unbatch):
            return self._of_unbatched(node)[places]
        inputs = node.inputs() if isinstance(node, Concat) else node.parents[:1]
        origins: Indices = np.concatenate([self.origins(each) for each in inputs])[places]
        return origins

    def _of_unbatched(self, unbatch: Unbatch) -> Indices:
        """A batch has the origin of its first row alone, so the others have to be told apart."""
        if isinstance(unbatch.parent, Batch):
            return self.origins(unbatch.parent.parent)
        batches = _places([unbatch], unbatch.parent)
        within = np.arange(len(batches)) - np.searchsorted(batches, batches)
        origins: Indices = self.origins(unbatch.parent)[batches] + within * _SCATTER
        return origins


def _places(stages: list[Stage], base: Node) -> Indices:
    """Return the position in `base` of each element that the stages after it give."""
    numbered = rebuilt(stages, _Numbered(base))
    parts = read_all(numbered, frozenset(), lambda chunk: chunk.rows, skips_unused=True)
    return np.concatenate([np.empty(0, np.int64), *parts])


class _Numbered(Stage):
    """Gives each element its position as its row number."""

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return _Numbering(super().open(context, columns, resume))


class _Numbering(ForwardingReader):
    def plan(self, positions: Indices) -> Task:
        return self.parent.plan(positions).then(
            lambda chunk: Chunk(chunk.block, positions[: len(chunk)], chunk.form, chunk.error)
        )
