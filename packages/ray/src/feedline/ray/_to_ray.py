"""A dataset as Ray Data: a read task for each chunk, or else tables in Ray's object store."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

import ray
from feedline.arrow import to_arrow
from feedline.core import Dataset
from feedline.core.extend import chunks_of
from feedline.ray.executor import require_cluster
from feedline.schema import Block, Schema
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_BLOCK_BYTES = 8 << 20


def to_ray(dataset: Dataset) -> Any:
    """Return a `ray.data.Dataset` of all rows, in the order of epoch 0.

    Args:
        dataset: A table is read by Ray's workers, with a task for each chunk, whenever Ray runs the
            result. A stream, a shuffled or batched dataset, and data that the workers cannot reach
            are read now, in this process, into Ray's object store.

    Raises:
        PipelineError: `ray.init` has not been called, or the dataset is sharded or endless.
    """
    require_cluster("to_ray")
    schema, chunks = dataset.schema, chunks_of(dataset)
    if chunks and (source := _readable_by_workers(chunks, schema)):
        rows = ray.data.read_datasource(source, override_num_blocks=len(chunks))
    else:
        stored: list[Any] = [ray.put(table) for table in _tables(dataset, schema)]
        rows = ray.data.from_arrow_refs(stored)
    rows.context.execution_options.preserve_order = True
    return rows


def _readable_by_workers(chunks: list[Dataset], schema: Schema) -> "_Chunks | None":
    """Try the ends of the data on each node, since a path may exist on only this one."""
    try:
        stored = ray.put((chunks, schema))
    except Exception:  # Each object that cannot be pickled has its own error.
        return None
    known = ray.nodes()  # type: ignore[no-untyped-call, unused-ignore]
    nodes = [node["NodeID"] for node in known if node["Alive"] and "CPU" in node["Resources"]]
    places = (NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes)
    trials = [_try_reading.options(scheduling_strategy=place).remote([stored]) for place in places]
    able = [node for node, trial in zip(nodes, trials, strict=True) if _succeeds(trial)]
    is_everywhere = bool(able) and able == nodes
    if not is_everywhere and ray.get_runtime_context().get_node_id() not in able:
        return None
    return _Chunks(stored, list(map(len, chunks)), is_everywhere)


def _succeeds(task: Any) -> bool:
    try:
        ray.get(task)
    except ray.exceptions.RayError:
        return False
    return True


def read_ends(stored: list[Any]) -> None:
    chunks, _ = _fetched(stored[0])
    for chunk in chunks[:: max(len(chunks) - 1, 1)]:
        chunk.take(1).to_arrays()


_try_reading: Any = ray.remote(num_cpus=0, max_retries=0)(read_ends)


class _Chunks(Datasource):  # type: ignore[misc, unused-ignore]
    def __init__(self, stored: Any, lengths: list[int], is_everywhere: bool):
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._stored, self._lengths, self._is_everywhere = stored, lengths, is_everywhere

    @property
    def supports_distributed_reads(self) -> bool:
        return self._is_everywhere

    def get_name(self) -> str:
        return "Feedline"

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *others: Any, **options: Any) -> list[Any]:
        return [
            ReadTask(
                partial(_read_chunk, self._stored, number),
                BlockMetadata(num_rows=rows, size_bytes=None, input_files=None, exec_stats=None),
            )
            for number, rows in enumerate(self._lengths)
        ]


@lru_cache(maxsize=1)
def _fetched(stored: Any) -> Any:
    """A worker unpickles the list of files once, and not for each chunk."""
    return ray.get(stored)


def _read_chunk(stored: Any, number: int) -> Iterator[Any]:
    chunks, schema = _fetched(stored)
    return _tables(chunks[number], schema)


def _tables(dataset: Dataset, schema: Schema) -> Iterator[Any]:
    """Yield all rows as Arrow tables, of which there is at least one."""
    waiting: list[Any] = []
    size, is_empty = 0, True
    for block in dataset.blocks():
        waiting.append(_with_ray_tensors(to_arrow(block, schema), block))
        if (size := size + waiting[-1].nbytes) >= _BLOCK_BYTES:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, size, is_empty = [], 0, False
    if waiting or is_empty:
        yield pa.concat_tables(waiting or [to_arrow(schema.collate([]), schema)]).combine_chunks()


def _with_ray_tensors(table: Any, block: Block) -> Any:
    """Ray gives matrices back as matrices only if they are marked as tensors."""
    from ray.data.extensions import ArrowTensorArray

    for place, field in enumerate(table.schema):
        column = block[field.name]
        is_matrix = pa.types.is_fixed_size_list(field.type)
        if is_matrix and isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            table = table.set_column(place, field.name, ArrowTensorArray.from_numpy(column))
    return table
