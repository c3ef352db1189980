"""Calling the user's own code."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from feedline.core._internal.compat import mindspore
from feedline.core._internal.methods.base import D, DatasetBase
from feedline.core._internal.stages.columns.rearranging import Names, column_names
from feedline.core._internal.stages.user.apply import applied
from feedline.core._internal.stages.user.by_name import named_for
from feedline.core._internal.stages.user.filter import filter_by
from feedline.core._internal.stages.user.flat_map import flat_map, skipping_map
from feedline.core._internal.stages.user.map import Map, Outputs
from feedline.core._internal.stages.user.transform import Transform
from feedline.core._internal.stages.user.user_stage import Call
from feedline.samplers.keys import checked_seed

if TYPE_CHECKING:
    from concurrent.futures import Executor

Operations: TypeAlias = Callable[..., Any] | Sequence[Callable[..., Any]]
ExecutorChoice: TypeAlias = "str | Executor | None"
OnError: TypeAlias = Literal["raise", "skip"]


class UserCodeMethods(DatasetBase[D]):
    def map(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int | None = 1,
        executor: ExecutorChoice = None,
        *,
        output_types: Any = None,
        on_error: OnError = "raise",
        **mindspore_options: Any,
    ) -> D:
        """Call a function on each element.

        Args:
            operations: The function, or a list of them, each of which gets the last one's results.
            input_columns: The columns that are its arguments, and that its results replace.
                Without them it gets a dict element whole, features and label as two arguments,
                or a tuple's first column.
            output_columns: The names of its results, if not those of its arguments.
            columns_order: All the columns to keep, in their order.
            num_parallel_workers: How many workers run it. With one, it runs in the thread that
                iterates.
            executor: Workers are processes, unless this is "thread", "ray" or an `Executor`.
            output_types: Features or dtypes for its results: a dict by name, a list, or one for
                all. They describe a row, also after `batch`. Without them, the first rows decide.
            on_error: With "skip", rows for which it raises are left out, and counted in `skipped`.
            mindspore_options: MindSpore's `python_multiprocessing` and `max_rowsize`.

        Example:
            >>> from feedline.core import from_arrays
            >>> words = from_arrays({"text": ["1", "two", "3"]})
            >>> rows = words.map(int, "text", "n", on_error="skip")
            >>> rows.to_arrays()["n"].tolist(), rows.skipped.count
            ([1, 3], 1)
        """
        executor = mindspore.executor_for(executor, num_parallel_workers, **mindspore_options)
        call = Call(operations, _names(input_columns), False, None, num_parallel_workers, executor)
        outputs = Outputs(_names(output_columns), _names(columns_order), output_types)
        return self._map("map", call, mindspore.map_outputs(self._node, call, outputs), on_error)

    def map_batches(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int | None = 1,
        executor: ExecutorChoice = None,
        *,
        output_types: Any = None,
    ) -> D:
        """Call a function on many rows at once, which is far quicker than `map`.

        After `batch` it gets each batch. Before, it gets blocks of any size, and has to treat
        their rows independently.

        Args:
            operations: As for `map`, with whole columns for arguments and results.
            input_columns: As for `map`.
            output_columns: As for `map`.
            columns_order: As for `map`.
            num_parallel_workers: As for `map`.
            executor: As for `map`.
            output_types: As for `map`.

        Example:
            >>> from feedline.core import from_arrays
            >>> from_arrays({"v": [1, 2]}).map_batches(lambda v: v * 10, "v").to_arrays()["v"]
            array([10, 20])
        """
        call = Call(operations, _names(input_columns), True, None, num_parallel_workers, executor)
        outputs = Outputs(_names(output_columns), _names(columns_order), output_types)
        return self._map("map_batches", call, outputs)

    def random_map(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int | None = 1,
        executor: ExecutorChoice = None,
        *,
        seed: int = 0,
        output_types: Any = None,
        on_error: OnError = "raise",
    ) -> D:
        """Call a function on each element, with a NumPy `Generator` as its last argument.

        Its draws depend on the seed, the epoch and the position alone, so they resume.

        Args:
            operations: As for `map`.
            input_columns: As for `map`.
            output_columns: As for `map`.
            columns_order: As for `map`.
            num_parallel_workers: As for `map`.
            executor: As for `map`.
            seed: It decides the draws.
            output_types: As for `map`.
            on_error: As for `map`.
        """
        inputs, seed = _names(input_columns), checked_seed(seed)
        call = Call(operations, inputs, False, seed, num_parallel_workers, executor)
        outputs = Outputs(_names(output_columns), _names(columns_order), output_types)
        return self._map("random_map", call, outputs, on_error)

    def random_map_batches(
        self,
        operations: Operations,
        input_columns: Names = None,
        output_columns: Names = None,
        columns_order: Names = None,
        num_parallel_workers: int | None = 1,
        executor: ExecutorChoice = None,
        *,
        seed: int = 0,
        output_types: Any = None,
    ) -> D:
        """As `map_batches`, with a `Generator` for each batch, or before `batch` for 256 rows.

        Args:
            operations: As for `map_batches`.
            input_columns: As for `map`.
            output_columns: As for `map`.
            columns_order: As for `map`.
            num_parallel_workers: As for `map`.
            executor: As for `map`.
            seed: It decides the draws.
            output_types: As for `map`.
        """
        inputs, seed = _names(input_columns), checked_seed(seed)
        call = Call(operations, inputs, True, seed, num_parallel_workers, executor)
        outputs = Outputs(_names(output_columns), _names(columns_order), output_types)
        return self._map("random_map_batches", call, outputs)

    def _map(self, name: str, call: Call, outputs: Outputs, on_error: str = "raise") -> D:
        if on_error not in ("raise", "skip"):
            raise ValueError(f"on_error must be 'raise' or 'skip', got {on_error!r}")
        make = Map if on_error == "raise" else skipping_map
        return self._then(make(named_for(call, self._node), name, call, outputs))

    def flat_map(
        self,
        function: Callable[..., Any],
        input_columns: Names = None,
        output_columns: Names = None,
        *,
        num_parallel_workers: int | None = 1,
        executor: ExecutorChoice = None,
        output_types: Any = None,
    ) -> D:
        """Make any number of rows of each row. The result is a stream.

        Args:
            function: It returns or yields the new rows, each as a function of `map` returns one.
            input_columns: The columns that are its arguments, and that its results replace. The
                other columns are repeated. Without them it gets the element, as in `map`.
            output_columns: As for `map`.
            num_parallel_workers: As for `map`.
            executor: As for `map`.
            output_types: As for `map`.

        Example:
            >>> from feedline.core import from_arrays
            >>> lines = from_arrays({"text": ["a b", "", "c"], "line": [1, 2, 3]})
            >>> words = lines.flat_map(str.split, "text").to_arrays()
            >>> words["text"].tolist(), words["line"].tolist()
            (['a', 'b', 'c'], [1, 1, 3])
        """
        call = Call(function, _names(input_columns), False, None, num_parallel_workers, executor)
        outputs = Outputs(_names(output_columns), None, output_types)
        return self._then(flat_map(self._node, call, outputs))

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names = None,
        num_parallel_workers: int | None = 1,
        executor: ExecutorChoice = None,
    ) -> D:
        """Keep the elements for which a function is true.

        Where `shuffle`, `split` or `sample` follows, the kept rows are listed once, from the
        columns that the function reads.

        Args:
            predicate: Its answer has to depend on the element alone.
            input_columns: The columns that are its arguments. Without them it gets the element.
            num_parallel_workers: As for `map`.
            executor: As for `map`.

        Example:
            >>> from feedline.core import from_arrays
            >>> len(from_arrays({"v": range(10)}).filter(lambda v: v % 2, "v").shuffle())
            5
        """
        call = Call(predicate, _names(input_columns), False, None, num_parallel_workers, executor)
        return self._then(filter_by(self._node, call))

    def filter_batches(
        self,
        predicate: Callable[..., Any],
        input_columns: Names = None,
        num_parallel_workers: int | None = 1,
        executor: ExecutorChoice = None,
    ) -> D:
        """As `filter`, with a function that judges many rows at once.

        Args:
            predicate: It gets whole columns, and returns a truth value for each row.
            input_columns: As for `filter`.
            num_parallel_workers: As for `map`.
            executor: As for `map`.
        """
        call = Call(predicate, _names(input_columns), True, None, num_parallel_workers, executor)
        return self._then(filter_by(self._node, call))

    def apply(self, transform: Transform) -> D:
        """Add a stage of your own, which runs on the pool as the built-in ones do.

        Args:
            transform: An instance of a subclass of `feedline.core.extend.Transform`.
        """
        return self._then(applied(self._node, transform))


def _names(given: Names) -> tuple[str, ...] | None:
    return None if given is None else column_names(given)
