"""Padding the rows of each batch to one shape."""

from collections.abc import Mapping
from typing import Any

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.batching.padding_masks import Masks
from feedline.schema import Block, DataError, Feature, Ragged, Schema, Sparse, Tensor
from feedline.schema.columns import rows_of
from feedline.schema.padding import RIGHT, Sides, pad_batches

# Padded batches are larger than their rows, and a chunk of them should still fit in the cache.
_USUAL_GROWTH = 2


class Pad(RowStage):
    """Follows a stage that makes batches.

    `shapes` and `values` are dicts by column. `values` may also be one value for all columns.
    """

    name = "pad"

    def __init__(
        self,
        parent: Node,
        shapes: Mapping[str, Any] | None,
        values: Any,
        sides: Sides,
        masks: Masks,
    ):
        if not isinstance(shapes, Mapping | None):
            raise TypeError("padded_shapes is a dict from column names to shapes")
        if sides.truncation and not shapes:
            raise ValueError("truncate cuts rows to padded_shapes; give those, as in {'ids': 512}")
        self._shapes, self._values, self._sides, self._masks = shapes or {}, values, sides, masks
        self._named = [*self._shapes, *(values if isinstance(values, Mapping) else ())]
        self._named += filter(None, masks.columns.values())
        parent.traits.require(self._named, "padded_batch")
        reads = None if masks.columns else self._named
        self.lineage = Lineage(reads, [*self._shapes, *masks.columns])
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        if traits.names is None:
            return traits
        self._masks.require_free_names(traits.names)
        return traits.after(names=(*traits.names, *self._masks.columns))

    def apply(self, chunk: Chunk) -> Chunk:
        pick(chunk.block, self._named, "padded_batch")
        padded = _padded(chunk.block, self._shapes, self._values, self._sides, "")
        if self._masks.columns:
            self._masks.require_free_names(padded)
            padded |= self._masks_of(chunk.block, padded)
        return chunk.with_block(padded)

    def _masks_of(self, batches: Block, padded: Block) -> dict[str, Any]:
        masks = self._masks.of_batches(batches, padded, self._shapes, self._sides.padding == "left")
        if self.traits.mask is not None and self.traits.mask in batches:
            for own in masks.values():
                for mask, is_real in zip(own, rows_of(batches[self.traits.mask]), strict=True):
                    mask &= is_real[:, None]
        return masks

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        return _InSmallerChunks(super().open(context, columns, resume))

    def derive_schema(self) -> Schema:
        rows = self.parent.schema()
        padded = _padded_feature(rows, self._shapes)
        assert isinstance(padded, Schema)
        return Schema({**padded, **self._masks.features(rows, padded, self._shapes)})

    def cache_inputs(self) -> object:
        if self._sides == RIGHT and not self._masks.columns:
            return self._shapes, self._values  # The key that stored caches have.
        return self._shapes, self._values, tuple(self._sides), self._masks.columns, self._masks.axis


class _InSmallerChunks(ForwardingReader):
    _limit = 1

    def chunk_size(self) -> int:
        # A stream offers what is left of its chunk, which must not be halved again and again.
        offered = self.parent.chunk_size()
        self._limit = max(self._limit, -(-offered // _USUAL_GROWTH))
        return min(offered, self._limit)


def _part(setting: Any, name: str) -> Any:
    return setting.get(name) if isinstance(setting, Mapping) else setting


def _as_shape(shape: Any) -> Any:
    return [shape] if isinstance(shape, int) else shape


def _padded(
    column: Any, shape: Any, value: Any, sides: Sides, name: str, is_shared: bool = True
) -> Any:
    """A `value` that `is_shared` by all columns applies only to those of its kind."""
    if isinstance(column, dict):
        is_shared = is_shared and not isinstance(value, Mapping)
        return {
            key: _padded(part, _part(shape, key), _part(value, key), sides, key, is_shared)
            for key, part in column.items()
        }
    if not isinstance(column, list):
        return _padded([column], shape, value, sides, name, is_shared)[0]
    if any(isinstance(batch, dict) for batch in column):
        return [_padded(batch, shape, value, sides, name, is_shared) for batch in column]
    if shape is None and not any(isinstance(batch, Ragged) for batch in column):
        return column
    if is_shared and isinstance(value, str | bytes) != (column[0].dtype.kind in "TO"):
        value = None
    try:
        return pad_batches(column, value, _as_shape(shape), sides)
    except DataError as error:
        raise DataError(f"padded_batch: column {name!r}: {error}") from None


def _padded_feature(feature: Feature, shape: Any) -> Feature:
    if isinstance(feature, Schema):
        return Schema({k: _padded_feature(f, _part(shape, k)) for k, f in feature.items()})
    if shape is None or isinstance(shape, Mapping) or isinstance(feature, Sparse):
        return feature
    sizes = zip(_as_shape(shape), feature.shape, strict=False)
    return Tensor([own if size in (None, -1) else size for size, own in sizes], feature.dtype)
