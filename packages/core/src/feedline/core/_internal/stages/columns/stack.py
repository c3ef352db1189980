"""Several columns as one matrix."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import DICT, Form, pick
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.reader import ApplyingReader, Reader, ResumePoint
from feedline.core._internal.plan.rewrites import stacked_at_source
from feedline.core._internal.plan.source import Stacking
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.columns.rearranging import keep_labels
from feedline.core.errors import PipelineError
from feedline.schema import DataError, Schema, Tensor
from feedline.schema.casting import cast, common_dtype
from feedline.schema.stacking import DTYPES, stack_columns

_MANY_ROWS = 1024


class Stack(RowStage):
    name = "stack"
    _transients = (*RowStage._transients, "_stacking_source")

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
        self.stacking = Stacking(name, columns, np.dtype(dtype), rounding=dtype is not None)
        self.lineage = Lineage(columns, [name])
        super().__init__(parent)
        if self.traits.is_typed:
            self.stacking = self.stacking._replace(dtype=self.schema()[name].dtype)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        if traits.names is None:
            return traits
        columns = dict.fromkeys(traits.names)
        self._check(columns, traits.form or DICT)
        return traits.after(names=tuple(self.stacking.placed(columns, None)))

    def _check(self, columns: dict[str, Any], form: Form) -> None:
        name, stacked = self.stacking.name, pick(columns, self.stacking.columns, self.name)
        keep_labels(form, stacked.keys() - {name}, self.name)
        if name in columns and name not in stacked:
            raise PipelineError(f"stack: there is a column {name!r} already; choose another name")

    def derive_schema(self) -> Schema:
        schema = self.parent.schema()
        features = {name: schema[name] for name in self.stacking.columns}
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
        matrix = Tensor((*next(iter(features.values())).shape[:skipped], *shape), dtype)
        return Schema(self.stacking.placed(schema, matrix))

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

    @cached_property
    def _stacking_source(self) -> tuple[Node, str] | None:
        """The parent with a source that writes the matrix, and the column that then holds it."""
        if not self.traits.is_typed:
            return None
        stacked = set(self.stacking.columns)
        holder = next(name for name in self.parent.traits.names or () if name in stacked)
        parent = stacked_at_source(self.parent, self.stacking._replace(name=holder))
        return None if parent is None else (parent, holder)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        needed = self.needs(columns)
        if self._stacking_source is None or needed is None:
            parent = open_typed(context, self.parent, needed, resume, any_lengths=True)
            return ApplyingReader(parent, self.apply)
        node, holder = self._stacking_source
        parent = context.open(node, needed.difference(self.stacking.columns) | {holder}, resume)
        return ApplyingReader(parent, lambda chunk: self._with_matrix(chunk, chunk.block[holder]))

    def apply(self, chunk: Chunk) -> Chunk:
        if self.parent.traits.names is None:
            self._check(chunk.block, chunk.form)
        parts: dict[str, Any] = pick(chunk.block, self.stacking.columns, self.name)
        if not self.traits.batch_levels:
            return self._with_matrix(chunk, self._matrix(collated(parts)))
        batches = (dict(zip(parts, own, strict=True)) for own in zip(*parts.values(), strict=True))
        return self._with_matrix(chunk, list(map(self._matrix, batches)))

    def _with_matrix(self, chunk: Chunk, matrix: Any) -> Chunk:
        if self._shape and self.traits.batch_levels:
            matrix = [batch.reshape(*batch.shape[:-1], *self._shape) for batch in matrix]
        elif self._shape:
            matrix = matrix.reshape(len(matrix), *self._shape)
        return chunk.with_block(self.stacking.placed(chunk.block, matrix))

    def _matrix(self, parts: dict[str, Any]) -> NDArray[Any]:
        for name, part in parts.items():
            if not isinstance(part, np.ndarray):
                raise DataError(f"stack: the rows of {name!r} differ in shape; use padded_batch")
        dtype = self._promoted({name: part.dtype for name, part in parts.items()})
        flat = []
        for name in self.stacking.columns:
            leading = parts[name].shape[: max(self.traits.batch_levels, 1)]
            try:
                values = cast(parts[name], dtype, rounding=self.stacking.rounding)
            except DataError as error:
                raise DataError(
                    f"stack: column {name!r}: {error}. Pass a dtype that holds it."
                ) from None
            flat.append(values.reshape(*leading, -1))
        is_long = len(flat[0]) >= _MANY_ROWS  # The kernel takes longer to start than NumPy.
        if is_long and dtype in DTYPES and all(values.shape[1:] == (1,) for values in flat):
            return stack_columns([(values[:, 0], None, 0, None, None) for values in flat], dtype)
        matrix: NDArray[Any] = np.concatenate(flat, axis=-1)
        return matrix

    def settings(self) -> list[Any]:
        dtype = None if self._dtype is None else self._dtype.name
        return [self.stacking.name, self.stacking.columns, dtype, self._shape]
