"""Filling short batches up, so that shapes never change."""

from collections.abc import Container
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.lineage import Lineage
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.traits import Traits
from feedline.core.errors import PipelineError
from feedline.schema import Ragged, Schema, SparseRows
from feedline.schema.columns import row_count


class PadRemainder(RowStage):
    """Follows `batch`: rows of zeros fill each batch up to `size`, and a mask tells them apart."""

    name = "pad_remainder"

    def __init__(self, parent: Node, size: int, mask: bool | str):
        self._size, self.mask = size, mask if isinstance(mask, str) else "mask"
        self.lineage = Lineage(writes=[self.mask])
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        self._require_free_name(traits.names or ())
        names = None if traits.names is None else (*traits.names, self.mask)
        return traits.after(names=names, leading=(self._size, *traits.leading[1:]), mask=self.mask)

    def _require_free_name(self, names: Container[str]) -> None:
        if self.mask in names:
            raise PipelineError(
                f"there is a column {self.mask!r} already; name the mask, as in "
                "pad_remainder='is_real'"
            )

    def apply(self, chunk: Chunk) -> Chunk:
        self._require_free_name(chunk.block)
        counts = _batch_sizes(chunk.block)
        masks = list(np.arange(self._size) < np.array(counts)[:, None])
        block = chunk.block if min(counts) == self._size else _filled(chunk.block, self._size)
        return chunk.with_block(block | {self.mask: masks})

    def derive_schema(self) -> Schema:
        return Schema({**self.parent.schema(), self.mask: np.bool_})

    def settings(self) -> list[Any]:
        return [self.mask]


def _batch_sizes(batches: Any) -> list[int]:
    if isinstance(batches, dict):
        return _batch_sizes(next(iter(batches.values())))
    return [row_count(batch) for batch in batches]


def _filled(batches: Any, size: int) -> Any:
    if isinstance(batches, dict):
        return {name: _filled(part, size) for name, part in batches.items()}
    return [_with_empty_rows(batch, size - row_count(batch)) for batch in batches]


def _with_empty_rows(column: Any, count: int) -> Any:
    if not count:
        return column
    if isinstance(column, dict):
        return {name: _with_empty_rows(part, count) for name, part in column.items()}
    if isinstance(column, SparseRows):
        data, indices = (_with_empty_rows(part, count) for part in column.to_ragged())
        return SparseRows.from_ragged(data, indices, column.size)
    if isinstance(column, Ragged):
        shapes = None if column.shapes is None else _with_empty_rows(column.shapes, count)
        return Ragged(column.values, np.pad(column.offsets, (0, count), "edge"), shapes)
    empty = np.zeros((count, *column.shape[1:]), column.dtype)
    if column.dtype.kind == "O":
        empty[...] = b""
    return np.concatenate([column, empty])
