"""Calling user code on rows, wherever it runs, and saying which row went wrong."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from feedline.core._collate import Collector, StructureError, elements
from feedline.core.engine.chunk import size_in_bytes
from feedline.core.errors import UserCodeError
from feedline.schema import DataError, Ragged, SparseRow, SparseRows
from feedline.schema.casting import as_array
from feedline.schema.columns import Indices, as_column


class Request(NamedTuple):
    arguments: tuple[Any, ...]
    """For each argument of the function, a column or a dict of columns."""
    rows: Indices
    seeds: tuple[int, Indices] | None = None
    """A key and each row's position, if the function takes a random generator."""


class Outcome(NamedTuple):
    columns: Any
    """The first `count` results, as a column or a dict or tuple of columns."""
    count: int  # type: ignore[assignment]
    error: Exception | None
    seconds: float


class Calls(Protocol):
    """What a worker runs. It keeps `progress[0]` at the row that it is working on."""

    @property
    def name(self) -> str: ...
    @property
    def function(self) -> Callable[..., Any]: ...
    def __call__(self, request: Request, progress: Indices) -> Outcome: ...


class Refused(Exception):
    """A value cannot be part of a row."""


def as_result_value(value: Any) -> Any:
    """A private copy in NumPy's terms. Other objects, such as open images, pass as they are."""
    try:
        if isinstance(value, list | tuple):
            return as_column(value)
        if isinstance(value, bytearray | memoryview | np.bytes_):
            return bytes(value)
        if isinstance(value, str):
            return str.__str__(value) if type(value) is not np.str_ else str(value)
        if isinstance(value, Ragged | SparseRows):
            return value.take(np.arange(len(value)))
        if isinstance(value, SparseRow):
            return SparseRow(value.data.copy(), value.indices.copy(), value.size)
        if hasattr(value, "tocsr"):
            rows = SparseRows.from_scipy(value.copy())
            return rows[0] if len(rows) == 1 else rows
        if hasattr(value, "__array__") or isinstance(value, int | float | complex):
            array = as_column(value).copy() if np.ndim(value) else as_array(value)
            return array[()]
    except DataError as error:
        raise Refused(str(error)) from error
    return value


class RowCalls(NamedTuple):
    """Calls `function` once for each row."""

    function: Callable[..., Any]
    name: str
    convert: Callable[[Any], Any] = as_result_value

    def __call__(self, request: Request, progress: Indices) -> Outcome:
        arguments = [elements(column, len(request.rows)) for column in request.arguments]
        if request.seeds:
            key, positions = request.seeds
            arguments.append([generator(key, position) for position in positions.tolist()])
        return collect(
            lambda into: into.add_results(self.function, arguments, progress),
            request.rows,
            self.name,
            self.convert,
            request,
        )


class BlockCalls(NamedTuple):
    """Calls `function` once, with whole columns. It must return as many rows as it got."""

    function: Callable[..., Any]
    name: str

    def __call__(self, request: Request, progress: Indices) -> Outcome:
        arguments = list(request.arguments)
        if request.seeds:
            arguments.append(generator(request.seeds[0], int(request.seeds[1][0])))
        count, start = len(request.rows), time.perf_counter()
        try:
            columns = _as_columns(self.function(*arguments), count)
        except Exception as error:
            where = f"the {count} rows that begin with row {request.rows[0]}"
            return Outcome((), 0, user_error(self.name, where, error, request), 0)
        return Outcome(columns, count, None, time.perf_counter() - start)


def _as_columns(result: Any, count: int, is_top: bool = True) -> Any:
    if is_top and isinstance(result, tuple):
        return tuple(_as_columns(part, count, False) for part in result)
    if isinstance(result, dict):
        return {name: _as_columns(part, count, False) for name, part in result.items()}
    column = (
        SparseRows.from_scipy(result.copy())
        if hasattr(result, "tocsr")
        else as_result_value(result)
    )
    if isinstance(column, dict):
        return column
    if not getattr(column, "shape", ()) or len(column) != count:
        raise Refused(
            f"it must return one row for each row that it gets, but a result has the shape "
            f"{getattr(column, 'shape', ())}. To leave rows out, use filter_batches."
        )
    return column


def generator(key: int, position: int) -> "np.random.Generator":
    return np.random.Generator(np.random.PCG64(key << 64 | position))


def collect(
    fill: Callable[[Collector], object],
    rows: Indices,
    name: str,
    convert: Callable[[Any], Any],
    request: Request | None = None,
) -> Outcome:
    """Let `fill` add a value for each of `rows`, and keep those that came before any error."""
    collector, failure, start = Collector(len(rows), convert), None, time.perf_counter()
    try:
        fill(collector)
    except Exception as error:
        failure = user_error(name, f"row {rows[collector.count]}", error, request)
    return Outcome(collector.columns(), collector.count, failure, time.perf_counter() - start)


def user_error(
    name: str, where: str, error: Exception, request: Request | None = None
) -> UserCodeError:
    import traceback

    if isinstance(error, Refused | StructureError):
        return UserCodeError(f"{name} at {where}: {error}")
    # As text, the traceback also gets out of a worker.
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if "feedline/core/" not in f.filename.replace("\\", "/")]
    message = f"{name} failed at {where}: {type(error).__name__}: {error}"
    if own:
        message += f"\nTraceback of your code:\n{''.join(traceback.format_list(own)).rstrip()}"
    elif request and isinstance(error, TypeError):  # The function was never entered.
        count = len(request.arguments) + bool(request.seeds)
        message += f"\nIt is called with {count} argument{'s' * (count != 1)}"
        message += ", the last of them a NumPy Generator." if request.seeds else "."
    failure = UserCodeError(message)
    failure.__cause__ = error
    return failure


class Pace:
    """Sizes chunks of user code by time and memory: long enough to hide the overhead of a chunk,
    short enough that the first row of a slow source does not wait."""

    _MOST_ROWS = 4096
    _MOST_BYTES = 8 << 20

    def __init__(self, seconds: float = 0.005):
        self._seconds = seconds
        self.grain = 1

    def record(self, outcome: Outcome) -> None:
        if outcome.count:
            by_time = self._seconds / max(outcome.seconds, 1e-9)
            by_size = self._MOST_BYTES / max(size_in_bytes(outcome.columns), 1)
            rows = int(outcome.count * min(by_time, by_size, 4))
            self.grain = min(max(rows, 1), self._MOST_ROWS)
