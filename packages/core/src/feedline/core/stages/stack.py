"""Several columns as one matrix."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.core.engine.chunk import Chunk, Form, collated, pick
from feedline.core.engine.node import Columns, Mark, Node, Reader, Traits, Transform
from feedline.core.engine.run import Pass
from feedline.core.errors import PipelineError
from feedline.core.sources.protocols import Stacking
from feedline.core.stages.columns import keep_labels
from feedline.schema import Block, DataError, Feature, Schema, Tensor
from feedline.schema.casting import cast, common_dtype
from feedline.schema.gaps import GapRule


class Stack(Transform):
    name = "stack"

    def __init__(
        self,
        parent: Node,
        name: str,
        columns: tuple[str, ...],
        dtype: DTypeLike | None,
        shape: Sequence[int] | None,
    ):
        if not columns:
            raise PipelineError("stack needs at least one column")
        self._dtype = None if dtype is None else Tensor((), dtype).dtype
        self._shape = None if shape is None else tuple(np.atleast_1d(shape).tolist())
        self._stacking = Stacking(name, columns, np.dtype(dtype), rounding=dtype is not None)
        super().__init__(parent)
        if self.traits.typed:
            self._stacking = self._stacking._replace(dtype=self._feature().dtype)

    def traits_after(self, traits: Traits) -> Traits:
        if traits.names is None:
            return traits
        names = self._placed(dict.fromkeys(traits.names), traits.form or Form(), None)
        return traits.after(names=tuple(names))

    def _placed(self, columns: dict[str, Any], form: Form, matrix: Any) -> dict[str, Any]:
        name, taken = self._stacking.name, pick(columns, self._stacking.columns, self.name)
        keep_labels(form, taken.keys() - {name}, self.name)
        if name in columns and name not in taken:
            raise PipelineError(f"stack: there is a column {name!r} already; choose another name")
        return self._stacking.placed(columns, matrix)

    def _feature(self) -> Tensor:
        schema = self.parent.schema()
        features = {name: schema[name] for name in self._stacking.columns}
        dtype = self._promoted({name: feature.dtype for name, feature in features.items()})
        skipped, width = self.traits.batch_dimensions_in_schema, 0
        for name, feature in features.items():
            if None in feature.shape[skipped:]:
                raise DataError(f"stack: the rows of {name!r} differ in shape; use padded_batch")
            width += math.prod(size or 0 for size in feature.shape[skipped:])
        try:
            shape = np.empty(width, bool).reshape(self._shape or width).shape
        except ValueError:
            raise DataError(f"stack: {width} values do not fill the shape {self._shape}") from None
        return Tensor((*next(iter(features.values())).shape[:skipped], *shape), dtype)

    def _promoted(self, dtypes: dict[str, np.dtype[Any]]) -> np.dtype[Any]:
        model = next(iter(dtypes.values())) if self._dtype is None else self._dtype
        for name, dtype in dtypes.items():
            try:
                common_dtype([model, dtype])
            except DataError as error:
                raise DataError(
                    f"stack: column {name!r} does not fit: {error}. Leave it out, or give it a "
                    "numeric type such as Hashed or ClassLabel."
                ) from None
        return common_dtype(dtypes.values()) if self._dtype is None else self._dtype

    def schema(self) -> Schema:
        return Schema(self._stacking.placed(self.parent.schema(), self._feature()))

    def features_as_read(self) -> dict[str, Feature]:
        if not (read := self.parent.features_as_read()):
            return {}
        parts, skipped = self.parent.schema(), self.traits.batch_dimensions_in_schema
        rules: list[GapRule] = []
        for name in self._stacking.columns:
            rules += _rules_in_row(read.pop(name, Tensor(parts[name].shape[skipped:])))
        matrix = self._feature()
        row = Tensor(matrix.shape[skipped:], matrix.dtype).with_gaps(rules)
        return read | {self._stacking.name: row}

    def needs(self, columns: Columns) -> Columns:
        return (
            None
            if columns is None
            else columns - {self._stacking.name} | set(self._stacking.columns)
        )

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        fused = self._fused
        return context.open(fused, columns, mark) if fused else super().open(context, columns, mark)

    @cached_property
    def _fused(self) -> Node | None:
        """The same output from a source that writes the matrix itself."""
        fused = self.parent.stacked(self._stacking) if self.traits.typed else None
        if fused and self._shape:
            return _Reshape(fused, self._stacking.name, self._feature().shape)
        return fused

    def stacked(self, stacking: Stacking) -> Node | None:
        return self._fused and self._fused.stacked(stacking)

    def apply(self, chunk: Chunk) -> Chunk:
        parts = pick(chunk.block, self._stacking.columns, self.name)
        if self.traits.batch_levels:
            batches = zip(*parts.values(), strict=True)
            matrix: Any = [self._matrix(dict(zip(parts, batch, strict=True))) for batch in batches]
        else:
            matrix = self._matrix(collated(parts))
        return chunk.with_block(self._placed(chunk.block, chunk.form, matrix))

    def _matrix(self, parts: Block) -> NDArray[Any]:
        for name, part in parts.items():
            if not isinstance(part, np.ndarray):
                raise DataError(f"stack: the rows of {name!r} differ in shape; use padded_batch")
        dtype = self._promoted({name: part.dtype for name, part in parts.items()})
        flat = []
        for name in self._stacking.columns:
            leading = parts[name].shape[: max(self.traits.batch_levels, 1)]
            try:
                flat.append(
                    cast(parts[name], dtype, rounding=self._stacking.rounding).reshape(*leading, -1)
                )
            except DataError as error:
                raise DataError(
                    f"stack: column {name!r}: {error}. Pass a dtype that holds it."
                ) from None
        matrix: NDArray[Any] = np.concatenate(flat, axis=-1)
        return matrix.reshape(*leading, *self._shape) if self._shape else matrix

    def settings(self) -> list[Any]:
        name, columns, *_ = self._stacking
        return [name, columns, None if self._dtype is None else self._dtype.name, self._shape]


def _rules_in_row(feature: Feature) -> tuple[GapRule, ...]:
    """In a matrix, labels and hashes are ids, to which the rules for their text do not apply."""
    rules = (isinstance(feature, Tensor) and feature.gaps) or (GapRule(),)
    return rules if len(rules) > 1 else rules * math.prod(size or 0 for size in feature.shape)


class _Reshape(Transform):
    def __init__(self, parent: Node, column: str, shape: tuple[int | None, ...]):
        super().__init__(parent)
        self._column, self._shape = column, shape

    def apply(self, chunk: Chunk) -> Chunk:
        if self._column not in chunk.block:
            return chunk
        matrix = chunk.block[self._column]
        if self.traits.batch_levels:
            shaped: Any = [batch.reshape(*batch.shape[:-1], *self._shape) for batch in matrix]
        else:
            shaped = matrix.reshape(len(matrix), *self._shape)
        return chunk.with_block(chunk.block | {self._column: shaped})

    def stacked(self, stacking: Stacking) -> Node | None:
        parent = None if self._column in stacking.columns else self.parent.stacked(stacking)
        return parent and self.moved_onto(parent)

    def __repr__(self) -> str:
        return ""
