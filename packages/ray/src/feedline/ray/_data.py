"""Rows as Arrow tables in Ray's object store, and back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

import ray
from feedline.arrow import schema_of, to_arrow, to_block
from feedline.core import Dataset, Stream, from_source
from feedline.ray.executor import require_cluster
from feedline.schema import Block, DataError
from feedline.schema.columns import as_column

_BLOCK_BYTES = 8 << 20


def to_ray(dataset: Dataset) -> Any:
    """Return a `ray.data.Dataset` of all rows, in the order of epoch 0.

    Args:
        dataset: It is read once, in this process, into Ray's object store.

    Raises:
        PipelineError: `ray.init` has not been called, or the dataset is sharded or endless.
    """
    require_cluster("to_ray")
    schema, size = dataset.schema, 0
    stored: list[Any] = []
    waiting: list[Any] = []
    for block in dataset.blocks():
        waiting.append(_with_ray_tensors(to_arrow(block, schema), block))
        if (size := size + waiting[-1].nbytes) >= _BLOCK_BYTES:
            stored.append(ray.put(pa.concat_tables(waiting).combine_chunks()))
            waiting, size = [], 0
    if waiting or not stored:
        rest = pa.concat_tables(waiting or [to_arrow(schema.collate([]), schema)])
        stored.append(ray.put(rest.combine_chunks()))
    return ray.data.from_arrow_refs(stored)


def _with_ray_tensors(table: Any, block: Block) -> Any:
    """Ray gives matrices back as matrices only if they are marked as tensors."""
    from ray.data.extensions import ArrowTensorArray

    for place, field in enumerate(table.schema):
        column = block[field.name]
        is_matrix = pa.types.is_fixed_size_list(field.type)
        if is_matrix and isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            table = table.set_column(place, field.name, ArrowTensorArray.from_numpy(column))
    return table


def from_ray(rows: Any) -> Dataset:
    """Return a table of the rows of a Ray dataset, which is cached here on first use.

    Args:
        rows: A `ray.data.Dataset`. It is run once, with its order preserved.

    Raises:
        DataError: It has no rows and names no columns.
    """
    if not isinstance(rows, ray.data.Dataset):
        raise TypeError(f"from_ray takes a ray.data.Dataset, not {type(rows).__name__}")
    options = rows.context.execution_options
    before, options.preserve_order = options.preserve_order, True
    try:
        blocks = rows.materialize().to_arrow_refs()
    finally:
        options.preserve_order = before
    return from_source(_StoredBlocks(blocks)).cache()


class _StoredBlocks(Stream):
    """Fetches one block at a time. Any of them may hold the gap that makes integers floats."""

    def __init__(self, blocks: list[Any]):
        self._blocks = blocks
        self.schema = schema_of(self._tables())
        if not self.schema:
            raise DataError("the Ray dataset has no rows and names no columns")

    def _tables(self) -> Iterator[Any]:
        for block in self._blocks:
            table = ray.get(block)
            if table.num_columns:
                yield _without_ray_types(table)

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        for table in self._tables():
            yield to_block(table, {name: self.schema[name] for name in columns})

    def identity(self) -> object:
        return [block.hex() for block in self._blocks]

    def __repr__(self) -> str:
        return f"from_ray({len(self._blocks):,} blocks)"


def _without_ray_types(table: Any) -> Any:
    for place, field in enumerate(table.schema):
        if getattr(field.type, "extension_name", "").startswith("ray.") and table.num_rows:
            arrays = [part.to_numpy(zero_copy_only=False) for part in table.column(place).chunks]
            dense = len(arrays) == 1 and arrays[0].dtype.kind != "O"
            column = as_column(arrays[0] if dense else [row for part in arrays for row in part])
            plain = to_arrow({field.name: column})
            table = table.set_column(place, plain.field(0), plain.column(0))
    return table
