"""Calling user code on rows, wherever it runs, and saying which row went wrong."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine._collector import Collector, StructureError
from feedline.core._internal.plan.built_in import is_built_in
from feedline.core._internal.plan.chunk import size_in_bytes
from feedline.core._internal.workers.json_results import JsonResults, with_json_columns
from feedline.core._internal.workers.values import (
    RefusedValueError,
    as_one_of_many,
    as_result_value,
    results_on_block,
)
from feedline.core.errors import UserCodeError
from feedline.schema.columns import Indices
from feedline.schema.errors import excerpt

RowSeeds = tuple[int, Indices]
"""A key and each row's position, from which the rows' random generators are made."""


class Work(NamedTuple):
    """Some rows for a function."""

    arguments: tuple[Any, ...]
    """For each argument of the function, a column or a dict of columns."""
    rows: Indices
    seeds: RowSeeds | None = None
    json: JsonResults | None = None
    is_on_all_ranks: bool = False
    """Whether every rank does the same work, and a later `shard` divides the results."""
    keeps_state: bool = False
    """Whether the function may remember its calls, so that a row must not be tried twice."""

    def row_arguments(self) -> tuple[Any, ...]:
        """Return the arguments, with a column of random generators if the function takes one."""
        if not self.seeds:
            return self.arguments
        from feedline.core._internal.workers._generators import RowGenerators  # Slow to load.

        return *self.arguments, RowGenerators(*self.seeds)

    def columns_of(self, collector: Collector, count: int = -1) -> Any:
        columns = collector.columns(count)
        return with_json_columns(columns) if self.json else columns


class Outcome(NamedTuple):
    """What a function made of the first `done` of its rows."""

    columns: Any
    """The results, as a column or a dict or tuple of columns."""
    done: int
    error: Exception | None = None
    seconds: float = 0.0
    nbytes: int = 0
    """Roughly the memory that the results take, where that decides the size of chunks."""
    counts: Indices | None = None
    """How many results each row gave, if not exactly one."""
    skipped: Sequence[Exception] = ()

    @classmethod
    def failure(cls, error: Exception) -> "Outcome":
        return cls((), 0, error)


class Calls(Protocol):
    """What a worker runs. It keeps `progress[0]` at the row that it is working on."""

    @property
    def name(self) -> str: ...
    @property
    def function(self) -> Callable[..., Any]: ...
    def run(self, work: Work, progress: Indices) -> Outcome: ...


class RowCalls(NamedTuple):
    """Calls `function` once for each row."""

    function: Callable[..., Any]
    name: str
    convert: Callable[[Any], Any] = as_result_value

    def run(self, work: Work, progress: Indices) -> Outcome:
        arguments = work.row_arguments()
        function = work.json.wrapped(self.function) if work.json else self.function
        return collect(
            lambda collector: collector.add_results(function, arguments, progress),
            work,
            self.name,
            self.convert,
        )


class FlatCalls(NamedTuple):
    """Calls `function` once for each row, and takes any number of results from it."""

    function: Callable[..., Any]
    name: str
    convert: Callable[[Any], Any] = as_one_of_many

    def run(self, work: Work, progress: Indices) -> Outcome:
        collector, start = Collector(len(work.rows), self.convert), time.perf_counter()
        counts, failure, progress[0] = np.zeros(len(work.rows), np.int64), None, 0
        function = (
            partial(_with_json_kept, self.function, work.json) if work.json else self.function
        )
        try:
            collector.add_all_results(function, work.row_arguments(), progress, counts, _as_rows)
        except Exception as error:
            counts = counts[: progress[0]]
            failure = user_error(self.name, f"row {work.rows[len(counts)]}", error, work)
        columns, seconds = work.columns_of(collector, counts.sum()), time.perf_counter() - start
        return Outcome(columns, len(counts), failure, seconds, collector.nbytes, counts)


def _as_rows(results: object) -> Iterable[Any]:
    if isinstance(results, str | bytes | Mapping) or not isinstance(results, Iterable):
        raise RefusedValueError(f"it must return or yield rows, not {excerpt(results)}")
    if isinstance(results, set | frozenset):
        raise RefusedValueError("the order of a set differs from run to run; return sorted() of it")
    if hasattr(type(results), "columns"):
        raise RefusedValueError("a loop over a frame gives its columns; return a list of its rows")
    return results


def _with_json_kept(function: Callable[..., Any], json: JsonResults, *arguments: Any) -> Any:
    given = json.values_in(arguments)  # Now, since the function may change its row.
    return (json.kept(result, given) for result in _as_rows(function(*arguments)))


class BlockCalls(NamedTuple):
    """Calls `function` once, with whole columns. It must return as many rows as it got."""

    function: Callable[..., Any]
    name: str

    def run(self, work: Work, progress: Indices) -> Outcome:
        count, start = len(work.rows), time.perf_counter()
        try:
            if is_built_in(self.function):
                columns = self.function(*work.arguments)
                size = size_in_bytes(columns)
            else:
                columns, size = results_on_block(self.function, work.arguments, count), 0
        except Exception as error:
            return Outcome.failure(user_error(self.name, rows_from(work.rows), error, work))
        return Outcome(columns, count, None, time.perf_counter() - start, size)


def rows_from(rows: Indices) -> str:
    if len(rows) == 1:
        return f"row {rows[0]}"
    return f"the {len(rows)} rows that begin with row {rows[0]}"


def collect(
    fill: Callable[[Collector], object],
    work: Work,
    name: str,
    convert: Callable[[Any], Any],
    digests: NDArray[np.uint64] | None = None,
) -> Outcome:
    """Let `fill` add a value for each row, and keep those that came before any error."""
    collector, failure = Collector(len(work.rows), convert, digests), None
    start = time.perf_counter()
    try:
        fill(collector)
    except Exception as error:
        failure = user_error(name, f"row {work.rows[collector.count]}", error, work)
    columns = work.columns_of(collector)
    return Outcome(columns, collector.count, failure, time.perf_counter() - start, collector.nbytes)


def user_error(name: str, where: str, error: Exception, work: Work | None = None) -> UserCodeError:
    if isinstance(error, RefusedValueError | StructureError):
        return UserCodeError(f"{name} at {where}: {error}")
    import traceback  # It is slow to load.

    # As text, the traceback also gets out of a worker.
    modules = [str(f.f_globals.get("__name__")) for f, _ in traceback.walk_tb(error.__traceback__)]
    frames = zip(traceback.extract_tb(error.__traceback__), modules, strict=False)
    own = [frame for frame, module in frames if not module.startswith("feedline.")]
    was_entered = not all(module.startswith("feedline.core.") for module in modules)
    message = f"{name} failed at {where}: {type(error).__name__}: {error}"
    if own:
        message += f"\nTraceback of your code:\n{''.join(traceback.format_list(own)).rstrip()}"
    elif work and work.arguments and isinstance(error, TypeError) and not was_entered:
        count = len(work.arguments) + bool(work.seeds)
        message += f"\nIt is called with {count} {'argument' if count == 1 else 'arguments'}"
        message += ", the last of them a NumPy Generator." if work.seeds else "."
    failure = UserCodeError(message)
    failure.__cause__ = error
    return failure
