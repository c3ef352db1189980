"""Holding the batches that user code makes to the kind and dtype of its first one."""

from functools import partial
from typing import Any

import numpy as np

from feedline.core._internal.engine.layout import fitted_batch
from feedline.core._internal.engine.learning import (
    can_look_ahead,
    first_elements,
    learn,
    skips_first_elements,
)
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.task import Task
from feedline.schema import Column, DataError, Feature, Ragged, feature_of
from feedline.schema.columns import Indices, rows_of


def learn_first_batch(node: Node, context: Pass, resume: ResumePoint) -> None:
    """Look at it now, before the pass opens its sources, if that is to begin elsewhere."""
    is_later = not context.is_peek and skips_first_elements(node, context, resume)
    if node.first_batch is None and is_later:
        learn(node, partial(first_elements, node))


class LikeFirstBatch(ForwardingReader):
    """Sizes may still differ from batch to batch, as they do after padding."""

    def __init__(self, parent: Reader, node: Node):
        super().__init__(parent)
        self._node = node

    def plan(self, positions: Indices) -> Task:
        node = self._node
        if node.first_batch is None and positions[0] and can_look_ahead(node):
            learn(node, partial(first_elements, node))
        if node.first_batch is not None:
            return self.parent.plan(positions).then(self._fitted)
        first = self.parent.plan(positions[:1]).result()
        if len(first):
            node.first_batch = _features_of(first)
        if first.error or len(positions) == 1:
            return Task.done(first)
        return Task.combine([Task.done(first), self.plan(positions[1:])], join)

    def _fitted(self, chunk: Chunk) -> Chunk:
        for name, feature in (self._node.first_batch or {}).items():
            if name not in chunk.block or not len(chunk) or _all_fit(chunk.block[name], feature):
                continue
            batches = []
            try:
                for batch in rows_of(chunk.block[name]):
                    batches.append(fitted_batch(batch, feature))
            except DataError as error:
                failure = DataError(
                    f"the batch from row {chunk.rows[len(batches)]}, column {name!r}: {error}. The "
                    f"first batch of {self._node!r} showed its rows to be {feature!r}. Declare a "
                    "type that fits all rows with output_types=, as in Tensor((None,), np.int64) "
                    "for any length."
                )
                chunk = chunk.slice(0, len(batches)).with_error(failure)
            chunk = chunk.with_block(chunk.block | {name: batches})
        return chunk


def _all_fit(batches: Column, feature: Feature) -> bool:
    """Whether the batches were so alike as to make one array, whose kind and dtype are right."""
    if not isinstance(batches, np.ndarray) or batches.ndim < 2:
        return False
    return None not in feature.shape and batches.dtype == feature.dtype


def _features_of(chunk: Chunk) -> dict[str, Feature]:
    batches: dict[str, Any] = {name: rows_of(column)[0] for name, column in chunk.block.items()}
    return {name: feature_of(batch) for name, batch in batches.items() if _shows_its_type(batch)}


def _shows_its_type(batch: Any) -> bool:
    """An empty list does not, since NumPy takes it for floats."""
    if not (isinstance(batch, np.ndarray | Ragged) and batch.shape):
        return False
    return batch.dtype.kind not in "OV" and bool(len(batch))
