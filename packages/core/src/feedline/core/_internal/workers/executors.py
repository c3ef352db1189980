"""Running user code on anything with the `submit` of a `concurrent.futures.Executor`."""

import pickle
from functools import lru_cache
from typing import Any, cast

import numpy as np

from feedline.core._internal.workers.calls import Calls, Outcome, Work, rows_from
from feedline.core._internal.workers.shipping import cause_of, pack_calls, unpack_calls
from feedline.core.errors import UserCodeError


class ExecutorLink:
    """One iterator's use of an executor, which stays its owner's to shut down."""

    def __init__(self, executor: Any, calls: Calls, kind: str = "executor"):
        from concurrent.futures import ThreadPoolExecutor  # It takes milliseconds to import.

        self._executor, self._calls, self._kind = executor, calls, kind
        self._code = None if isinstance(executor, ThreadPoolExecutor) else pack_calls(calls)
        self._futures: set[Any] = set()
        self._is_aborted = False

    def call(self, work: Work) -> Outcome:
        try:
            return self._run(work)
        except Exception as error:
            raise UserCodeError(
                f"the {self._kind} of {self._calls.name} failed on {rows_from(work.rows)}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _run(self, work: Work) -> Outcome:
        if self._code is None:
            return cast(Outcome, self._result(self._calls.run, work, np.zeros(1, np.int64)))
        outcome, cause = pickle.loads(self._result(_run_packed, self._code, _dumps(work)))
        if outcome.error:
            outcome.error.__cause__ = cause
        return cast(Outcome, outcome)

    def _result(self, *call: Any) -> Any:
        future = self._executor.submit(*call)
        self._futures.add(future)
        try:
            if self._is_aborted:
                future.cancel()
            return future.result()
        finally:
            self._futures.discard(future)

    def abort(self) -> None:
        self._is_aborted = True
        for future in list(self._futures):
            future.cancel()


def _dumps(value: object) -> bytes:
    """Rows travel as bytes, since some executors hand arrays over read-only."""
    import cloudpickle

    return bytes(cloudpickle.dumps(value, protocol=5))


_unpacked = lru_cache(maxsize=8)(unpack_calls)


def _run_packed(code: bytes, work: bytes) -> bytes:
    outcome = _unpacked(code).run(pickle.loads(work), np.zeros(1, np.int64))
    return _dumps((outcome, cause_of(outcome)))
