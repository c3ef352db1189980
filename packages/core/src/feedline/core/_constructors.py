"""The ways to start a pipeline."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from feedline.core._dataset import Dataset
from feedline.core.engine.node import Node
from feedline.core.errors import PipelineError
from feedline.core.sources.arrays import ArrayTable
from feedline.core.sources.foreign import as_source
from feedline.core.sources.nodes import SourceNode
from feedline.samplers import Sampler
from feedline.schema import FeatureLike

if TYPE_CHECKING:
    from concurrent.futures import Executor


def from_arrays(data: Any) -> Dataset:
    """A table of a dict of columns, a DataFrame or an Arrow table. The arrays are not copied."""
    return from_source(ArrayTable(data))


def from_source(source: Any) -> Dataset:
    """A dataset of a table (`schema`, `__len__`, `gather(indices, columns)`) or of a stream
    (`schema`, `blocks(columns)`)."""
    return source if isinstance(source, Dataset) else Dataset(SourceNode(as_source(source)))


class GeneratorDataset(Dataset):
    """Rows from a generator function, an iterable, or an object with `__len__` and `__getitem__`.

    A row is a tuple with a value for each of `column_names`, or a dict. An indexable source is a
    table, runs on `num_parallel_workers`, and is shuffled unless `shuffle=False` or it has a
    `sampler`. A generator is a stream, and runs once in this process. `num_samples` caps the rows
    of each shard.
    """

    def __init__(
        self,
        source: Any,
        column_names: str | Sequence[str] | None = None,
        column_types: Sequence[FeatureLike | None] | None = None,
        schema: Mapping[str, FeatureLike] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Sampler | Iterable[int] | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        *,
        seed: int = 0,
        executor: "str | Executor | None" = None,
    ):
        from feedline.core.sources.python import IndexableSource, IterableSource
        from feedline.core.sources.rows import RowFormat

        if (num_shards is None) != (shard_id is None):
            raise ValueError("num_shards and shard_id go together")
        if shuffle and sampler is not None:
            raise ValueError("a sampler decides the order; leave shuffle out")
        row_format = RowFormat(column_names, column_types, schema)
        node: Node
        if _is_indexable(source):
            node = IndexableSource(source, row_format, num_parallel_workers, executor)
            shuffle = sampler is None if shuffle is None else shuffle
        elif shuffle or sampler is not None:
            raise PipelineError(
                "a generator has no random access for a shuffle or a sampler. Use "
                ".shuffle(buffer_size) or .cache().shuffle(), or give the source __len__ and "
                "__getitem__."
            )
        else:
            node = IterableSource(source, row_format)
        rows = Dataset(node)
        if sampler is not None:
            rows = rows.sample(sampler)
        if shuffle:
            rows = rows.shuffle(seed=seed)
        if num_shards is not None and shard_id is not None:
            rows = rows.shard(num_shards, shard_id)
        if num_samples is not None and operator.index(num_samples):
            rows = rows.take(num_samples)
        super().__init__(rows._node)


def _is_indexable(source: Any) -> bool:
    kind = type(source)
    if isinstance(source, str | bytes | dict) or _is_frame(kind):
        raise TypeError(f"a {kind.__name__} is not a source of rows; for columns, use from_arrays")
    # PyTorch's IterableDataset inherits a __getitem__ that only raises.
    streams = any(base.__name__ == "IterableDataset" for base in kind.__mro__)
    if hasattr(kind, "__getitem__") and hasattr(kind, "__len__") and not streams:
        return True
    if not (callable(source) or hasattr(kind, "__iter__")):
        raise TypeError(
            f"{kind.__name__} is not a generator function, an iterable, or an object with "
            "__len__ and __getitem__"
        )
    return False


def _is_frame(kind: type) -> bool:
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return hasattr(kind, "columns") and bool(libraries & {"pandas", "polars", "pyarrow"})
