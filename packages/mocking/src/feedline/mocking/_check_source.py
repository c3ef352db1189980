"""check_source, and its checks of a source under stages."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from feedline.core import Dataset, from_arrays, from_source
from feedline.core.extend import is_in_source_order, source_of
from feedline.mocking._block_checks import joined, require_same, resumed
from feedline.mocking._checks import Checks, SourceCheckError, run_checks
from feedline.mocking._chunk_checks import ChunkChecks
from feedline.mocking._source_checks import SourceChecks, StreamChecks, TableChecks
from feedline.schema import Block


def check_source(
    source: Any, *, expected: Mapping[str, Any] | None = None, max_rows: int = 1000
) -> None:
    """Test a table, a chunked table or a stream against its contract.

    Args:
        source: Any source, or a `Dataset`, with at least one row. Better, a function that
            opens one: then a state is also resumed in a second instance, as after a restart.
        expected: All its rows, as columns by name. Without them, values can only be compared
            with each other, and rows that the source never shows are not missed.
        max_rows: How many rows to read from a larger source.

    Raises:
        SourceCheckError: With a line for each check that failed.

    Example:
        >>> from feedline.mocking import check_source
        >>> class Squares:
        ...     schema = {"square": int}
        ...     def __len__(self):
        ...         return 4
        ...     def gather(self, indices, columns):
        ...         return {"square": indices**2}
        >>> check_source(Squares, expected={"square": [0, 1, 4, 9]})
    """
    if max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, got {max_rows}")
    is_opener = callable(source) and (isinstance(source, type) or not hasattr(source, "schema"))
    open_source = source if is_opener else lambda: source
    opened = open_source()
    bare = _unwrapped(opened)
    direct = _checks_for(bare)(bare, max_rows)

    # Each round builds on the one before, and would only repeat its failures.
    run_checks({"reading it in order": direct.read_reference}, SourceCheckError)
    checks = direct.checks()
    if expected is not None:
        checks["against the expected rows"] = partial(direct.compare_with, expected)
    run_checks(checks, SourceCheckError)
    run_checks(_PipelineChecks(from_source(opened), open_source, direct).checks(), SourceCheckError)


def _checks_for(source: Any) -> type[SourceChecks]:
    if hasattr(source, "gather"):
        return TableChecks
    return ChunkChecks if hasattr(source, "read_chunk") else StreamChecks


def _unwrapped(source: Any) -> Any:
    if not isinstance(source, Dataset):
        return source
    if not is_in_source_order(source):
        raise TypeError("check a source as it is before shuffle, shard and batch")
    # With `schema` and `blocks`, a dataset that has stages is itself a stream.
    return source if (bare := source_of(source)) is None else bare


class _PipelineChecks:
    """Runs the source under stages, beside the rows' numbers under the same stages."""

    def __init__(self, dataset: Dataset, open_source: Callable[[], Any], direct: SourceChecks):
        self._dataset, self._open, self._direct = dataset, open_source, direct
        self._numbers = from_arrays({"row": np.arange(direct.count)})

    def checks(self) -> Checks:
        return {
            "shuffled and sharded": self._sharded,
            "resumed": lambda: self._resumed(self._dataset),
            "resumed after opening it again": lambda: self._resumed(from_source(self._open())),
        }

    def _batches(self, rows: Dataset, ranks: int = 1, rank: int = 0, size: int = 7) -> Any:
        buffer_size = None if isinstance(self._direct, TableChecks) else 16
        rows = rows.take(self._direct.count).shuffle(buffer_size=buffer_size, seed=1)
        return rows.shard(ranks, rank, even=False).batch(size).create_dict_iterator()

    def _require(self, batches: Iterable[Block], numbers: Iterable[Any]) -> None:
        rows = np.array([row for batch in numbers for row in batch["row"]], np.int64)
        require_same(joined(batches), self._direct.decoded(rows))

    def _sharded(self) -> None:
        # Each rank is a process with a source of its own.
        for rank in range(3):
            own = from_source(self._open()) if rank else self._dataset
            self._require(self._batches(own, 3, rank), self._batches(self._numbers, 3, rank))

    def _resumed(self, later: Dataset) -> None:
        size = max(self._direct.count // 5, 1)
        batches = resumed(self._batches(self._dataset, size=size), self._batches(later, size=size))
        self._require(batches, self._batches(self._numbers))
