"""Leaving out the rows for which a function fails, if the failure is the row's own.

Ranks that are to divide the remaining rows have to leave out the same ones. So before `shard` a
failure of the machine or the network is not skipped, and a row gets a second try unless the
function would remember the first.
"""

import errno
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.engine._rows import elements
from feedline.core._internal.workers.calls import FlatCalls, Outcome, Work, user_error
from feedline.core._internal.workers.sharing import copied_rows
from feedline.core._internal.workers.values import as_result_value
from feedline.core.errors import UserCodeError
from feedline.schema.columns import Indices, gather

_ERRORS_OF_A_PATH = errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EINVAL, errno.ENAMETOOLONG
_WORDS_OF_THE_NETWORK = "Timeout", "Connect", "IncompleteRead"  # Each library has its own classes.
_WORDS_OF_THE_MACHINE = "MemoryError", "ImportError", "AcceleratorError", "OperationalError"
_BUSY_SERVER = 408, 429, *range(500, 600)


class TransientError(UserCodeError):
    """A row failed because of the machine or the network, and may well succeed elsewhere."""


class SkippingCalls(NamedTuple):
    """Calls `function` once for each row. A row for which it raises gives no result."""

    function: Callable[..., Any]
    name: str

    def run(self, work: Work, progress: Indices) -> Outcome:
        skipped: list[Exception] = []
        # The function may change its arguments before it fails.
        tries_again = work.is_on_all_ranks and not work.keeps_state
        spare = copied_rows(work.arguments, np.arange(len(work.rows))) if tries_again else None

        def one_result_or_none(*arguments: Any) -> list[Any]:
            result, error = self._attempt(arguments)
            if error is not None and spare is not None:
                result, error = self._attempt(_arguments_of_row(work, spare, int(progress[0])))
            if error is None:
                return [result]
            skipped.append(self._report(error, work, int(progress[0])))
            return []

        outcome = FlatCalls(one_result_or_none, self.name, as_result_value).run(work, progress)
        return outcome._replace(skipped=skipped)

    def _attempt(self, arguments: Any) -> tuple[Any, Exception | None]:
        try:
            return self.function(*arguments), None
        except MemoryError:
            raise  # That is no fault of the row's.
        except Exception as error:
            return None, error

    def _report(self, error: Exception, work: Work, row: int) -> Exception:
        report = user_error(self.name, f"row {work.rows[row]}", error, work)
        if is_transient(error, sys.exception()):
            report = TransientError(*report.args)
        report.__cause__ = error
        error.__traceback__ = None  # It would keep the row's arrays alive as long as the report.
        return report


def _arguments_of_row(work: Work, columns: tuple[Any, ...], row: int) -> Any:
    place = np.array([row])
    alone = work._replace(
        arguments=tuple(gather(column, place) for column in columns),
        seeds=work.seeds and (work.seeds[0], work.seeds[1][place]),
    )
    return elements(alone.row_arguments(), 1)[0]


def is_transient(error: BaseException | None, handled: BaseException | None) -> bool:
    """Whether it, or an error that led to it, lies with the machine, the network or a server.

    A training loop may run in an `except` block. What is `handled` there has led to nothing.
    """
    seen = {id(handled)}
    while error is not None and id(error) not in seen:
        if isinstance(error, OSError) and error.errno not in (None, *_ERRORS_OF_A_PATH):
            return True
        if isinstance(error, FileNotFoundError) and _runs_on_several_machines():
            return True  # Each may have its own copy of the files.
        kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
        if any(word in kinds for word in (*_WORDS_OF_THE_NETWORK, *_WORDS_OF_THE_MACHINE)):
            return True
        if _http_status(error) in _BUSY_SERVER:
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def _runs_on_several_machines() -> bool:
    """Whether torchrun or Slurm says so."""
    on_this_one = os.environ.get("LOCAL_WORLD_SIZE")
    if on_this_one is not None:
        return os.environ.get("WORLD_SIZE", on_this_one) != on_this_one
    return os.environ.get("SLURM_NNODES", "1") != "1"


def _http_status(error: BaseException) -> object:
    """Return it from where urllib and aiohttp, requests and httpx, or botocore keep it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(response, "status_code", getattr(error, "status", None))
