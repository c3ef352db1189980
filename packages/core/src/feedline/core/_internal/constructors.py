"""The ways to start a pipeline from Python objects."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from feedline.core._internal.compat import mindspore
from feedline.core._internal.compat.mindspore_rows import as_row_value
from feedline.core._internal.compat.pytorch import is_iterable_dataset
from feedline.core._internal.dataset import Dataset
from feedline.core._internal.methods.user_code import ExecutorChoice
from feedline.core._internal.plan.node import Node
from feedline.core._internal.sources.arrays import ArrayTable
from feedline.core._internal.sources.chunked_node import source_node
from feedline.core._internal.sources.foreign import as_source
from feedline.core._internal.sources.generator import GeneratorSource
from feedline.core._internal.sources.indexable import IndexableSource
from feedline.core._internal.sources.rows import RowFormat
from feedline.core.errors import PipelineError
from feedline.samplers import Sampler
from feedline.samplers.keys import checked_seed
from feedline.schema import FeatureLike


def from_arrays(data: Any) -> Dataset:
    """Return a table of columns that are in memory. Arrays are not copied.

    Args:
        data: A dict of arrays, lists or SciPy matrices; a pandas or Polars DataFrame; or an Arrow
            table.

    Example:
        >>> from feedline.core import from_arrays
        >>> from_arrays({"x": [1.5, 2.5], "name": ["a", "b"]})[1]["name"]
        'b'
    """
    return from_source(ArrayTable(data))


def from_source(source: Any) -> Dataset:
    """Return a dataset of a source of your own.

    Args:
        source: A table, which has `schema`, `__len__` and `gather(indices, columns)`, or a stream,
            which has `schema` and `blocks(columns)`.
    """
    return source if isinstance(source, Dataset) else Dataset(source_node(as_source(source)))


class GeneratorDataset(Dataset):
    """Rows from a generator function, an iterable, or an object with `__len__` and `__getitem__`.

    An indexable source is a table. A generator is a stream, and runs once in this process.

    Args:
        source: Each of its rows is a tuple with a value for each of `column_names`, or a dict.
        column_names: The names of a tuple's values.
        column_types: A feature, a dtype or `None` for each name.
        schema: Features by name, in the place of the two above.
        num_samples: The most rows that each shard gives.
        num_parallel_workers: How many workers call an indexable source.
        shuffle: Whether to shuffle an indexable source. By default it is, unless it has a sampler.
        sampler: It chooses the rows of an indexable source, as in `Dataset.sample`.
        num_shards: As for `Dataset.shard`.
        shard_id: As for `Dataset.shard`.
        python_multiprocessing: With False, workers are threads.
        max_rowsize: It changes nothing. MindSpore has it.
        batch_sampler: A list of lists of indices. Each element is then one such batch.
        collate_fn: With `batch_sampler`, it makes a batch of the list of its rows.
        seed: It decides the shuffle, and what a sharded generator draws from `random`,
            `numpy.random` and `torch`.
        executor: As for `Dataset.map`.

    Example:
        >>> from feedline.core import GeneratorDataset
        >>> squares = GeneratorDataset(lambda: ((n, n * n) for n in range(4)), ["n", "square"])
        >>> squares.to_arrays()["square"]
        array([0, 1, 4, 9])
    """

    def __init__(
        self,
        source: Any,
        column_names: str | Sequence[str] | None = None,
        column_types: Sequence[FeatureLike | None] | None = None,
        schema: Mapping[str, FeatureLike] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Sampler | Iterable[int] | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: Sequence[Sequence[int]] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        *,
        seed: int = 0,
        executor: ExecutorChoice = None,
    ):
        if (num_shards is None) != (shard_id is None):
            raise ValueError("num_shards and shard_id go together")
        if shuffle and sampler is not None:
            raise ValueError("a sampler decides the order; leave shuffle out")
        if collate_fn is not None and batch_sampler is None:
            raise ValueError("collate_fn goes with batch_sampler; or use .batch(size, collate_fn=)")
        row_format = RowFormat(column_names, column_types, schema, as_row_value)
        node: Node
        if _is_indexable(source):
            if batch_sampler is not None:
                source = mindspore.SampledBatches(source, batch_sampler, collate_fn)
            executor = mindspore.executor_for(
                executor, num_parallel_workers, python_multiprocessing
            )
            node = IndexableSource(source, row_format, num_parallel_workers, executor)
            if shuffle is None:
                shuffle = sampler is None and batch_sampler is None
        elif shuffle or sampler is not None or batch_sampler is not None:
            raise PipelineError(
                "a generator has no random access for a shuffle or a sampler. Use "
                ".shuffle(buffer_size=) or .cache().shuffle(), or give the source __len__ and "
                "__getitem__."
            )
        else:
            node = GeneratorSource(source, row_format, checked_seed(seed))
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
    if hasattr(kind, "__getitem__") and hasattr(kind, "__len__") and not is_iterable_dataset(kind):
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
