"""check_stage, and its checks of a stage within pipelines."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline.core import Dataset, from_arrays
from feedline.core.extend import Transform, is_in_source_order
from feedline.mocking._block_checks import joined, require_same, resumed
from feedline.mocking._checks import CheckFailure, Checks, StageCheckError, run_checks
from feedline.mocking._stage_checks import StageChecks
from feedline.schema import Block
from feedline.schema.columns import Indices, gather, row_count
from feedline.schema.errors import excerpt, listing, unknown_column

_COLUMNS_TRIED_ALONE = 8


def check_stage(
    stage: Transform | Callable[[], Transform],
    data: Dataset | Mapping[str, Any] | None = None,
    *,
    max_rows: int = 100,
    tolerance: float = 0.0,
) -> None:
    """Test a `Transform` against its contract.

    Args:
        stage: The stage. Better, a function that makes one: then a second stage must give the
            same rows and resume the state of the first, as after a restart.
        data: The rows to try it on, as a `Dataset` or as columns by name. By default they are
            random floats, in the stage's `input_columns` or else in the one column `x`.
        max_rows: How many rows of `data` to use.
        tolerance: How far floats may differ between calls, relatively or absolutely. A matrix
            product, for one, may round differently in blocks of different sizes.

    Raises:
        StageCheckError: With a line for each check that failed.

    Example:
        >>> from dataclasses import dataclass
        >>> from feedline.core.extend import Transform
        >>> from feedline.mocking import check_stage
        >>> @dataclass(frozen=True)
        ... class Scale(Transform):
        ...     factor: float
        ...     def apply(self, block):
        ...         return block | {"y": block["x"] * self.factor}
        >>> check_stage(lambda: Scale(2.0), {"x": [1.0, 2.0, 3.0]})
    """
    if max_rows < 2:
        raise ValueError(f"max_rows must be at least 2, got {max_rows}")
    make_stage = _maker_of(stage)
    if not isinstance(first := make_stage(), Transform):
        raise TypeError(f"the stage must be a Transform or make one, got {excerpt(first)}")
    direct = StageChecks(first, make_stage, _rows_to_try(first, data, max_rows), tolerance)

    # All other checks compare with this first result.
    run_checks({"applied to all rows": direct.apply_to_all}, StageCheckError)
    run_checks(direct.checks() | _PipelineChecks(direct).checks(), StageCheckError)


def _maker_of(stage: Transform | Callable[[], Transform]) -> Callable[[], Any]:
    if callable(stage) and not isinstance(stage, Transform):
        return stage
    return lambda: stage


def _rows_to_try(
    stage: Transform, data: Dataset | Mapping[str, Any] | None, max_rows: int
) -> Block:
    if data is None:
        random = np.random.default_rng(0)
        data = {name: random.normal(size=max_rows) for name in stage.input_columns or ["x"]}
    dataset = data if isinstance(data, Dataset) else from_arrays(data)
    if not is_in_source_order(dataset):
        raise TypeError("give the data as it is before shuffle, shard and batch")
    rows = joined(dataset.take(max_rows).blocks())
    if row_count(rows) < 2:
        raise ValueError("the data needs at least two rows, to be cut and reordered")
    for name in stage.input_columns or ():
        if name not in rows:
            raise unknown_column(name, rows, "input_columns")
    return rows


class _PipelineChecks:
    """Runs the stage among other stages, and compares with what it gave when called directly."""

    def __init__(self, direct: StageChecks):
        self._direct, self._stage = direct, direct.stage

    def checks(self) -> Checks:
        return {
            "in a pipeline": lambda: self._require(self._applied(), self._expected()),
            "with select": self._selected,
            "with shuffle": self._shuffled,
            "with shard": self._sharded,
            "with batch": self._batched,
            "resumed": self._resumed,
        }

    def _rows(self) -> Dataset:
        """Return a new dataset, so that every pass is of the first epoch."""
        return from_arrays(self._direct.rows)

    def _applied(self) -> Dataset:
        return self._rows().apply(self._stage)

    def _expected(self) -> Block:
        if self._direct.takes_keys:  # Only a pipeline knows the keys that it gives.
            return joined(self._applied().blocks())
        if self._stage.input_columns is None:
            return self._direct.reference
        return self._direct.rows | self._direct.reference

    def _numbers_after(self, stages: Callable[[Dataset], Dataset]) -> Indices:
        """Return the numbers of the rows that `stages` give, in their order."""
        numbers = stages(from_arrays({"row": np.arange(self._direct.count)}))
        return np.array([row["row"] for row in numbers], np.int64)

    def _require(self, dataset: Dataset, wanted: Block) -> None:
        got = joined(dataset.batch(7).create_dict_iterator())
        if row_count(got) and set(got) != set(wanted):
            raise CheckFailure(f"it gave the columns {listing(got)} in place of {listing(wanted)}")
        require_same(got, wanted, self._direct.tolerance)

    def _selected(self) -> None:
        expected = self._expected()
        # The stage's own results come last, and matter most.
        for name in list(expected)[-_COLUMNS_TRIED_ALONE:]:
            self._require(self._applied().select([name]), {name: expected[name]})
        if inputs := self._stage.input_columns:
            names = [*inputs, *self._direct.reference]
            narrow = self._rows().select(inputs).apply(self._stage)
            self._require(narrow, {name: expected[name] for name in names})

    def _shuffled(self) -> None:
        if self._direct.takes_keys:  # They go by position, which a shuffle changes.
            wanted = joined(_shuffle(self._applied()).blocks())
        else:
            wanted = gather(self._expected(), self._numbers_after(_shuffle))
        self._require(_shuffle(self._applied()), wanted)

    def _sharded(self) -> None:
        expected = self._expected()
        for rank in range(3):

            def shard(dataset: Dataset, rank: int = rank) -> Dataset:
                return dataset.shard(3, rank, even=False)

            # Each rank is a process with a stage of its own.
            own = self._rows().apply(self._direct.make_stage())
            self._require(shard(own), gather(expected, self._numbers_after(shard)))

    def _batched(self) -> None:
        def rows() -> Dataset:
            return self._rows().batch(7).apply(self._stage).unbatch()

        # The rows of a batch get other keys than they would on their own.
        wanted = joined(rows().blocks()) if self._direct.takes_keys else self._expected()
        self._require(rows(), wanted)

    def _resumed(self) -> None:
        size = max(self._direct.count // 5, 1)

        def batches(stage: Transform) -> Any:
            return _shuffle(self._rows()).apply(stage).batch(size).create_dict_iterator()

        got = resumed(batches(self._stage), batches(self._direct.make_stage()))
        require_same(joined(got), joined(batches(self._stage)), self._direct.tolerance)


def _shuffle(dataset: Dataset) -> Dataset:
    return dataset.shuffle(seed=1)
