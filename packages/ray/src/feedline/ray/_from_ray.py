"""The blocks of a Ray dataset as a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import ray
from feedline.arrow import schema_of, to_arrow, to_block
from feedline.core import Dataset, Stream, from_source
from feedline.schema import Block, DataError
from feedline.schema.columns import as_column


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
