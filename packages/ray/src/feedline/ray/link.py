"""`executor="ray"`: each chunk of rows is one Ray task, which Ray repeats if its worker dies."""

import pickle
import threading
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np

import ray
from feedline.core.errors import PipelineError, UserCodeError
from feedline.core.workers.calls import Calls, Outcome, Request
from feedline.core.workers.child import cause_of, load_calls
from feedline.core.workers.shipping import pack

RETRIES = 3


def require_cluster(what: str) -> None:
    if not ray.is_initialized():
        raise PipelineError(f"{what} needs a Ray cluster; call ray.init() first")


class RayLink:
    """One iterator's use of the cluster."""

    def __init__(self, calls: Calls):
        require_cluster("executor='ray'")
        # In a list, so that a worker fetches the code once and not with each task.
        self._name, self._code = calls.name, [ray.put(pack(calls))]
        self._running: set[Any] = set()
        self._lock = threading.RLock()
        self._aborted = False

    def cores(self) -> int:
        resources = ray.cluster_resources()  # type: ignore[no-untyped-call, unused-ignore]
        return max(int(resources.get("CPU", 1)), 1)

    def call(self, request: Request) -> Outcome:
        # As bytes, since Ray hands arrays over read-only.
        packed = cloudpickle.dumps(request, protocol=5)
        with self._lock:
            if self._aborted or not ray.is_initialized():
                raise UserCodeError(f"{self._name} was stopped, or Ray was shut down")
            self._running.add(task := _run.remote(self._code, packed))
        try:
            outcome, cause = pickle.loads(ray.get(task))
        except ray.exceptions.RayError as error:
            raise UserCodeError(
                f"the Ray task of {self._name} failed on the {len(request.rows)} rows that begin "
                f"with row {request.rows[0]}: {error}"
            ) from error
        finally:
            with self._lock:
                self._running.discard(task)
        assert isinstance(outcome, Outcome)
        if outcome.error:
            outcome.error.__cause__ = cause
        return outcome

    def abort(self) -> None:
        with self._lock:
            self._aborted = True
            for task in list(self._running) if ray.is_initialized() else ():
                ray.cancel(task, force=True)


def run_user_code(code: list[Any], request: bytes) -> bytes:
    outcome = _fetch(code[0])(pickle.loads(request), np.zeros(1, np.int64))
    return bytes(cloudpickle.dumps((outcome, cause_of(outcome)), protocol=5))


_run: Any = ray.remote(num_cpus=1, max_retries=RETRIES)(run_user_code)


@lru_cache(maxsize=8)
def _fetch(code: Any) -> Calls:
    return load_calls(ray.get(code))
