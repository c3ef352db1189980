"""What a writer is given: the rows of a dataset, or those of its source as they are stored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal import reading
from feedline.core._internal.methods.base import DatasetBase
from feedline.core._internal.plan.chunk import collated
from feedline.core._internal.plan.node import Node, has_stateful_code
from feedline.core._internal.plan.source import Stream
from feedline.core._internal.sources.foreign import conform
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.writing.images import as_files
from feedline.schema import (
    Block,
    Bytes,
    DataError,
    Feature,
    Image,
    JsonColumn,
    Schema,
    TextColumn,
    Timestamp,
    feature_of,
)
from feedline.schema.columns import concatenate, materialize, row_count
from feedline.schema.trees import map_leaves

_MANY_COLUMNS, _LEAST_ROWS, _MOST_MERGED_BLOCKS = 100, 4096, 16


@dataclass(slots=True, eq=False)
class MaskedText:
    """Text as bytes, with its nulls.

    Args:
        text: The values. That of a null may be anything.
        mask: Which rows are null.
        codes: If they are given, `text` is a dictionary, and they are the entry of each row.
    """

    text: TextColumn
    mask: NDArray[np.bool_]
    codes: NDArray[np.int32] | None = None

    def __len__(self) -> int:
        return len(self.mask)


def stored_blocks(rows: Any) -> Iterator[Any]:
    """Return a writer's `rows.blocks()`, but with text as a `TextColumn` or `MaskedText` if it can.

    The blocks may share the memory of the dataset's own arrays, so they must not be changed.

    Args:
        rows: A dataset, or the export of a source.
    """
    if not isinstance(rows, DatasetBase):
        blocks: Iterator[Any] = getattr(rows, "stored_blocks", rows.blocks)()
        return blocks
    node = rows._node
    if isinstance(node, SourceNode) and isinstance(node.source, Counted):
        return node.source.stored_blocks()  # They come from a pass already, and need no second one.
    return _merged_if_wide(reading.Blocks(node, None, keeps_bytes=True, read_only=True))


def _merged_if_wide(blocks: Iterator[Block]) -> Iterator[Block]:
    """Very wide tables come in so few rows that the calls for each column would cost the most."""
    for block in blocks:
        count = min(_LEAST_ROWS // max(row_count(block), 1), _MOST_MERGED_BLOCKS)
        if len(block) <= _MANY_COLUMNS or count <= 1:
            yield block
            continue
        merged = concatenate([block, *islice(blocks, count - 1)])
        yield {
            name: column if isinstance(column, TextColumn | JsonColumn) else collated(column, name)
            for name, column in merged.items()
        }


class RowsToWrite(Stream):
    """One rank's rows, out of their batches and held to one schema, with `images` as bytes."""

    def __init__(self, node: Node, images: dict[str, Image]):
        self._node, self._is_typed = as_files(node, images), node.traits.is_typed
        self._begun: Iterator[Block] | None = None
        traits = node.traits
        if traits.batch_dimensions_in_schema or has_stateful_code(node):
            # A look at the schema would run such code once more, or would describe whole batches.
            blocks = self._blocks(None)
            first = next(blocks, None)
            self._begun = chain([] if first is None else [first], blocks)
            features = _features_in(first) if first else dict(node.schema())
        else:
            features = dict(node.schema())
        if traits.mask is not None:
            features.pop(traits.mask, None)
        self.schema = in_iso_format(Schema(features | dict.fromkeys(images, Bytes())))

    def _blocks(self, names: tuple[str, ...] | None, read_only: bool = False) -> Iterator[Block]:
        return reading.Blocks(
            self._node, names, keeps_bytes=True, own_rows=True, read_only=read_only
        )

    def blocks(self, columns: Sequence[str], read_only: bool = False) -> Iterator[Block]:
        blocks, self._begun = self._begun or self._blocks(tuple(columns), read_only), None
        is_typed = self._is_typed and not self._node.traits.batch_levels
        for block in blocks:
            yield {name: block[name] if is_typed else self._fitted(block, name) for name in columns}

    def stored_blocks(self) -> Iterator[Block]:
        return _merged_if_wide(self.blocks(list(self.schema), read_only=True))

    def _fitted(self, block: Block, name: str) -> Any:
        feature = self.schema[name]
        try:
            if name not in block:
                raise DataError("it is missing")
            return conform(block[name], feature)
        except DataError as error:
            raise DataError(
                f"column {name!r} was {feature!r} in the first rows, but later {error}. Declare a "
                "type that fits all rows, with output_types= on map."
            ) from error


def _features_in(block: Block) -> dict[str, Feature]:
    return {name: feature_of(column) for name, column in materialize(block).items()}


def in_iso_format(schema: Schema) -> Schema:
    """How the input spelled its times is no part of the output."""

    def plain(feature: Feature) -> Feature:
        return Timestamp(unit=feature.unit) if isinstance(feature, Timestamp) else feature

    changed: Schema = map_leaves(schema, plain)
    return changed


class Counted(Stream):
    """Rows, or an export of them, which report themselves as they pass."""

    def __init__(self, rows: Any, advance: Callable[[int], object]):
        self._rows, self._advance, self.count = rows, advance, 0
        self.after_block: Callable[[], object] = lambda: None
        is_ready = isinstance(rows, RowsToWrite) or not isinstance(rows.schema, Schema)
        self.schema = rows.schema if is_ready else in_iso_format(rows.schema)

    def blocks(self, columns: Sequence[str] | None = None) -> Iterator[Block]:
        return self._counted(self._rows.blocks() if columns is None else self._rows.blocks(columns))

    def stored_blocks(self) -> Iterator[Any]:
        return self._counted(stored_blocks(self._rows))

    def _counted(self, blocks: Iterator[Any]) -> Iterator[Any]:
        self.count = 0
        for block in blocks:
            size = _length(block)
            self.count += size
            self._advance(size)
            yield block
            self.after_block()


def _length(block: Any) -> int:
    while isinstance(block, dict) and block:
        block = next(iter(block.values()))
    return len(block)
