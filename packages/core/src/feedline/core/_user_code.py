"""The methods of `Dataset` that take a user's function."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from feedline.core import stages
from feedline.core.engine.node import Node
from feedline.core.stages.columns import Names
from feedline.samplers.keys import checked_seed

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from feedline.core._dataset import Dataset

Operations = Callable[..., Any] | Sequence[Callable[..., Any]]


class UserCodeMethods:
    _node: Node

    def _ending_in(self, node: Node) -> "Dataset":
        raise NotImplementedError

    def map(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int = 1,
        executor: "str | Executor | None" = None,
    ) -> "Dataset":
        """Call a function, or several in turn, on each element.

        It gets `input_columns` as arguments, and its results replace them. Without those it gets
        a dict element whole, features and label as two arguments, or a tuple's first column.
        Several workers are processes, unless `executor` is "thread", "ray" or an `Executor`.
        """
        names = input_columns, output_columns, columns_order
        return self._map(operations, names, (num_parallel_workers, executor))

    def map_batches(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int = 1,
        executor: "str | Executor | None" = None,
    ) -> "Dataset":
        """As `map`, on many rows at once: on each batch after `batch`, and before it on blocks
        of any size, whose rows the function must treat independently."""
        names = input_columns, output_columns, columns_order
        return self._map(operations, names, (num_parallel_workers, executor), on_blocks=True)

    def random_map(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int = 1,
        executor: "str | Executor | None" = None,
        *,
        seed: int = 0,
    ) -> "Dataset":
        """As `map`, with a NumPy `Generator` as the last argument, keyed by epoch and position."""
        names = input_columns, output_columns, columns_order
        return self._map(
            operations, names, (num_parallel_workers, executor), seed=checked_seed(seed)
        )

    def random_map_batches(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int = 1,
        executor: "str | Executor | None" = None,
        *,
        seed: int = 0,
    ) -> "Dataset":
        """As `map_batches`, with a `Generator` per batch, or before `batch` per 256 rows."""
        names = input_columns, output_columns, columns_order
        return self._map(
            operations,
            names,
            (num_parallel_workers, executor),
            on_blocks=True,
            seed=checked_seed(seed),
        )

    def _map(
        self,
        operations: Operations,
        names: tuple[Names, Names, Names],
        workers: tuple[int, Any],
        on_blocks: bool = False,
        seed: int | None = None,
    ) -> "Dataset":
        rows = self._node
        if seed is None:
            rows = stages.named.named_for(operations, names[0], rows)
        return self._ending_in(stages.map.Map(rows, operations, names, workers, on_blocks, seed))

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names = None,
        num_parallel_workers: int = 1,
        executor: "str | Executor | None" = None,
    ) -> "Dataset":
        """The elements for which `predicate` is true, as a stream."""
        workers = num_parallel_workers, executor
        return self._ending_in(
            stages.filter.filter_rows(
                self._node, predicate, input_columns, workers, on_blocks=False
            )
        )

    def filter_batches(
        self,
        predicate: Callable[..., Any],
        input_columns: Names = None,
        num_parallel_workers: int = 1,
        executor: "str | Executor | None" = None,
    ) -> "Dataset":
        """As `filter`, where `predicate` gets many rows at once and returns a mask of them."""
        workers = num_parallel_workers, executor
        return self._ending_in(
            stages.filter.filter_rows(self._node, predicate, input_columns, workers, on_blocks=True)
        )
