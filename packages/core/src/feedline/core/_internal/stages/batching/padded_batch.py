"""Padding the rows of each batch to one shape."""

from collections.abc import Mapping
from typing import Any

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.schema import DataError, Feature, Ragged, Schema, Sparse, Tensor
from feedline.schema.padding import pad_batches

# Padded batches are larger than their rows, and a chunk of them should still fit in the cache.
_USUAL_GROWTH = 2


class Pad(RowStage):
    """Follows a stage that makes batches.

    `shapes` and `values` are dicts by column. `values` may also be one value for all columns.
    """

    name = "pad"

    def __init__(self, parent: Node, shapes: Mapping[str, Any] | None, values: Any):
        if not isinstance(shapes, Mapping | None):
            raise TypeError("padded_shapes is a dict from column names to shapes")
        self._shapes, self._values = shapes or {}, values
        self._named = [*self._shapes, *(values if isinstance(values, Mapping) else ())]
        parent.traits.require(self._named, "padded_batch")
        self.lineage = Lineage(self._named, self._shapes)
        super().__init__(parent)

    def apply(self, chunk: Chunk) -> Chunk:
        pick(chunk.block, self._named, "padded_batch")
        return chunk.with_block(_padded(chunk.block, self._shapes, self._values, ""))

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return _InSmallerChunks(super().open(context, columns, resume))

    def derive_schema(self) -> Schema:
        schema = _padded_feature(self.parent.schema(), self._shapes)
        assert isinstance(schema, Schema)
        return schema

    def cache_inputs(self) -> object:
        return self._shapes, self._values


class _InSmallerChunks(ForwardingReader):
    def chunk_size(self) -> int:
        return max(self.parent.chunk_size() // _USUAL_GROWTH, 1)


def _part(setting: Any, name: str) -> Any:
    return setting.get(name) if isinstance(setting, Mapping) else setting


def _as_shape(shape: Any) -> Any:
    return [shape] if isinstance(shape, int) else shape


def _padded(column: Any, shape: Any, value: Any, name: str, is_shared: bool = True) -> Any:
    """A `value` that `is_shared` by all columns applies only to those of its kind."""
    if isinstance(column, dict):
        is_shared = is_shared and not isinstance(value, Mapping)
        return {
            key: _padded(part, _part(shape, key), _part(value, key), key, is_shared)
            for key, part in column.items()
        }
    if not isinstance(column, list):
        return _padded([column], shape, value, name, is_shared)[0]
    if any(isinstance(batch, dict) for batch in column):
        return [_padded(batch, shape, value, name, is_shared) for batch in column]
    if shape is None and not any(isinstance(batch, Ragged) for batch in column):
        return column
    if is_shared and isinstance(value, str | bytes) != (column[0].dtype.kind in "TO"):
        value = None
    try:
        return pad_batches(column, value, _as_shape(shape))
    except DataError as error:
        raise DataError(f"padded_batch: column {name!r}: {error}") from None


def _padded_feature(feature: Feature, shape: Any) -> Feature:
    if isinstance(feature, Schema):
        return Schema({k: _padded_feature(f, _part(shape, k)) for k, f in feature.items()})
    if shape is None or isinstance(shape, Mapping) or isinstance(feature, Sparse):
        return feature
    sizes = zip(_as_shape(shape), feature.shape, strict=False)
    return Tensor([own if size in (None, -1) else size for size, own in sizes], feature.dtype)
