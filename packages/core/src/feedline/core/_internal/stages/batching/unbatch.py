"""Each element taken apart along its first dimension."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.core._internal.engine.learning import features_in, first_elements
from feedline.core._internal.engine.regroup import Expander
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.regrouping import RegroupingStage
from feedline.schema import DataError, Ragged, Schema
from feedline.schema.columns import Indices, concatenate, row_count


class Unbatch(RegroupingStage):
    name = "unbatch"

    def __init__(self, parent: Node):
        check_rules(self.name, parent.traits)
        super().__init__(own_rows(parent, self.name))

    def derive_traits(self) -> Traits:
        before = self.parent.traits
        traits = (
            super()
            .derive_traits()
            .after(
                batch_levels=max(before.batch_levels - 1, 0),
                leading=before.leading[1:],
                is_typed=before.is_typed and bool(before.leading),
            )
        )
        # Ranks have equally many batches, but not equally many rows in them.
        if Fact.SHARDED | Fact.EVEN in before.facts and not any(before.leading[:1]):
            return traits.after(uneven_after=self.name)
        return traits

    def needs(self, columns: Columns) -> Columns:
        # Without batches before it, nothing else makes sure of a column to count the rows by.
        return columns if self.parent.traits.batch_levels else None

    def regrouper(self, context: Pass) -> Expander:
        return Expander(_taken_apart)

    def derive_schema(self) -> Schema:
        if self.parent.traits.leading:
            return self.parent.schema()
        return Schema(features_in(first_elements(self)))


def unbatched(chunk: Chunk) -> Chunk:
    return _taken_apart(chunk)[0]


def _taken_apart(chunk: Chunk) -> tuple[Chunk, Indices]:
    sizes: dict[str, Indices] = {}
    block = _flatten(chunk.block, sizes)
    (first_name, first), *others = sizes.items()
    for name, counts in others:
        if not np.array_equal(counts, first):
            raise DataError(f"unbatch: {first_name!r} and {name!r} differ in their first dimension")
    origins = np.repeat(np.arange(len(chunk)), first)
    return Chunk(block, chunk.rows.take(origins), chunk.form), origins


def _flatten(column: Any, sizes: dict[str, Indices], name: str = "") -> Any:
    """Return the rows within the column's elements, and note how many each element has."""
    if isinstance(column, Mapping):
        return {
            key: _flatten(part, sizes, f"{name}/{key}".lstrip("/")) for key, part in column.items()
        }
    if isinstance(column, np.ndarray) and column.ndim > 1:
        count, size, *rest = column.shape
        sizes[name] = np.full(count, size)
        return column.reshape(count * size, *rest)
    if isinstance(column, Ragged) and column.shapes is None:
        sizes[name] = column.lengths
        return column.values
    batches = list(column)
    if not all(isinstance(batch, dict) or getattr(batch, "shape", ()) for batch in batches):
        raise DataError(f"unbatch: column {name!r} has no first dimension to take apart")
    sizes[name] = np.array([row_count(batch) for batch in batches], np.int64)
    return concatenate(batches)
