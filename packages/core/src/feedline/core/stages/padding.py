"""Batches in which rows of different shapes are padded, and batches of rows of similar length."""

from collections.abc import Container, Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Chunk, collated, join, pick
from feedline.core.engine.node import WHOLE, Columns, Mark, Node, Reader, Stage, Traits, Transform
from feedline.core.engine.run import Pass, chunks
from feedline.core.engine.window import Window
from feedline.core.errors import PipelineError
from feedline.core.stages.batch import in_batches
from feedline.core.stages.shard import own_rows
from feedline.schema import DataError, Feature, Ragged, Schema, Sparse, SparseRows, Tensor
from feedline.schema.columns import Column, Indices, row_count
from feedline.schema.padding import pad


class Pad(Transform):
    """Follows a stage that makes batches. `shapes` and `values` are dicts by column; `values`
    may also be one value for all columns of its kind."""

    name = "pad"

    def __init__(self, parent: Node, shapes: Mapping[str, Any] | None, values: Any):
        super().__init__(parent)
        if not isinstance(shapes, Mapping | None):
            raise TypeError("padded_shapes is a dict from column names to shapes")
        self._shapes, self._values = shapes or {}, values
        self._named = [*self._shapes, *(values if isinstance(values, Mapping) else ())]
        parent.traits.require(self._named, "padded_batch")

    def needs(self, columns: Columns) -> Columns:
        return None if columns is None else columns | set(self._named)

    def apply(self, chunk: Chunk) -> Chunk:
        pick(chunk.block, self._named, "padded_batch")
        return chunk.with_block(_padded(chunk.block, self._shapes, self._values, ""))

    def schema(self) -> Schema:
        schema = _padded_feature(self.parent.schema(), self._shapes)
        assert isinstance(schema, Schema)
        return schema

    def features_as_read(self) -> dict[str, Feature]:
        return {n: f for n, f in self.parent.features_as_read().items() if n not in self._shapes}

    def contents(self) -> object:
        return self._shapes, self._values


def _part(setting: Any, name: str) -> Any:
    return setting.get(name) if isinstance(setting, Mapping) else setting


def _as_shape(shape: Any) -> Any:
    return [shape] if isinstance(shape, int) else shape


def _padded(column: Column, shape: Any, value: Any, name: str, shared: bool = True) -> Column:
    if isinstance(column, dict):
        shared &= not isinstance(value, Mapping)
        return {
            k: _padded(c, _part(shape, k), _part(value, k), k, shared) for k, c in column.items()
        }
    if isinstance(column, list):
        return [_padded(batch, shape, value, name, shared) for batch in column]
    if not isinstance(column, Ragged) and shape is None:
        return column
    if shared and isinstance(value, str | bytes) != (column.dtype.kind in "TO"):
        value = None
    try:
        return pad(column, value, _as_shape(shape))
    except DataError as error:
        raise DataError(f"padded_batch: column {name!r}: {error}") from None


def _padded_feature(feature: Feature, shape: Any) -> Feature:
    if isinstance(feature, Schema):
        return Schema({k: _padded_feature(f, _part(shape, k)) for k, f in feature.items()})
    if shape is None or isinstance(shape, Mapping) or isinstance(feature, Sparse):
        return feature
    sizes = zip(_as_shape(shape), feature.shape, strict=False)
    return Tensor([own if size in (None, -1) else size for size, own in sizes], feature.dtype)


class PadRemainder(Transform):
    """Follows `batch`: rows of zeros fill each batch up to `size`, and a mask tells them apart."""

    name = "pad_remainder"

    def __init__(self, parent: Node, size: int, mask: bool | str):
        self._size, self.mask = size, mask if isinstance(mask, str) else "mask"
        super().__init__(parent)

    def traits_after(self, traits: Traits) -> Traits:
        self._require_free_name(traits.names or ())
        names = traits.names and (*traits.names, self.mask)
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

    def schema(self) -> Schema:
        return Schema({**self.parent.schema(), self.mask: np.bool_})

    def settings(self) -> list[Any]:
        return [self.mask]


def _batch_sizes(batches: Column) -> list[int]:
    if isinstance(batches, dict):
        return _batch_sizes(next(iter(batches.values())))
    return [row_count(batch) for batch in batches]


def _filled(batches: Column, size: int) -> Column:
    if isinstance(batches, dict):
        return {name: _filled(part, size) for name, part in batches.items()}
    return [_with_empty_rows(batch, size - row_count(batch)) for batch in batches]


def _with_empty_rows(column: Column, count: int) -> Column:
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


class Bucket(Stage):
    """A batch leaves as soon as its bucket is full; what is left follows at the end."""

    name = "bucket_by_length"
    pins_batches = True

    def __init__(
        self,
        parent: Node,
        column: str,
        boundaries: Sequence[int],
        sizes: Sequence[int],
        drop_remainder: bool,
    ):
        super().__init__(own_rows(parent, self.name))
        traits = self.parent.traits
        if traits.uneven_after:
            raise PipelineError(
                "bucket_by_length after shard leaves the ranks with different numbers of steps, "
                "and training would hang. Pass even=False to shard, and take(steps) the same "
                "number of batches on every rank."
            )
        traits.require([column], self.name)
        if sorted(set(boundaries)) != list(boundaries) or len(sizes) != len(boundaries) + 1:
            raise PipelineError(
                "the boundaries must rise, and there must be one batch size or one for each of "
                f"the {len(boundaries) + 1} buckets"
            )
        self._column, self._boundaries = column, [int(edge) for edge in boundaries]
        self._sizes, self._drop_remainder = list(sizes), bool(drop_remainder)
        self.traits = traits.streamed(
            self.name, batch_levels=traits.batch_levels + 1, leading=(None, *traits.leading)
        )

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        needed = None if columns is None else columns | {self._column}
        return Window(context, self._batches(chunks(context.open(self.parent, needed), WHOLE)))

    def _batches(self, source: Iterator[Chunk]) -> Generator[Chunk, None, None]:
        waiting: list[list[Chunk]] = [[] for _ in self._sizes]
        for chunk in source:
            buckets = np.searchsorted(self._boundaries, self._lengths(chunk), side="right")
            batches, completed_at = [], []
            for bucket in np.unique(buckets).tolist():
                rows, size = np.flatnonzero(buckets == bucket), self._sizes[bucket]
                before = sum(map(len, waiting[bucket]))
                waiting[bucket].append(chunk.gather(rows))
                if len(last_rows := rows[size - 1 - before :: size]):
                    pool, used = join(waiting[bucket]), len(last_rows) * size
                    batches.append(in_batches(pool, np.arange(0, used + 1, size)))
                    completed_at.append(last_rows)
                    waiting[bucket] = [pool.slice(used, len(pool))]
            if batches:
                yield join(batches).gather(np.argsort(np.concatenate(completed_at)))
        for parts in () if self._drop_remainder else waiting:
            if count := sum(map(len, parts)):
                yield in_batches(join(parts), np.array([0, count]))

    def _lengths(self, chunk: Chunk) -> Indices:
        column = pick(chunk.block, [self._column], self.name)[self._column]
        if isinstance(column, Ragged):
            return column.lengths
        try:
            return np.fromiter(map(len, column), np.int64, len(chunk))
        except TypeError:
            found = collated(column).dtype
            raise DataError(
                f"bucket_by_length: column {self._column!r} holds single values of {found}; "
                "name a column of sequences"
            ) from None

    def length(self) -> None:
        return None

    def settings(self) -> list[Any]:
        return [self._column, self._boundaries, self._sizes, self._drop_remainder]
