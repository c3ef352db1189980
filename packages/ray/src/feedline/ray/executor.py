"""`executor="ray"`: each chunk of rows is one Ray task, which Ray repeats if its worker dies."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import ray
from feedline.core.errors import PipelineError

RETRIES = 3


def require_cluster(what: str) -> None:
    if not ray.is_initialized():
        raise PipelineError(f"{what} needs a Ray cluster; call ray.init() first")


class RayExecutor:
    """One iterator's use of the cluster. Its workers have the variables of `environment`."""

    def __init__(self, environment: dict[str, str]):
        require_cluster("executor='ray'")
        self._run = _run.options(runtime_env={"env_vars": environment})
        self._stored: dict[bytes, Any] = {}

    def cores(self) -> int:
        resources = ray.cluster_resources()  # type: ignore[no-untyped-call, unused-ignore]
        return max(int(resources.get("CPU", 1)), 1)

    def submit(self, function: Callable[[bytes, bytes], bytes], code: bytes, rows: bytes) -> Any:
        """Begin `function(code, rows)`, where `code` is the same for many calls."""
        if not ray.is_initialized():  # Ray would start a cluster of its own.
            raise RuntimeError("Ray was shut down")
        if code not in self._stored:
            self._stored[code] = ray.put(code)
        # In a list, so that a worker fetches the code once and not with each task.
        return _Future(self._run.remote(function, [self._stored[code]], rows))


class _Future:
    def __init__(self, task: Any):
        self._task = task

    def result(self) -> Any:
        return ray.get(self._task)

    def cancel(self) -> None:
        if ray.is_initialized():
            ray.cancel(self._task, force=True)


def run_user_code(function: Callable[[bytes, bytes], bytes], code: list[Any], rows: bytes) -> bytes:
    return function(_fetch(code[0]), rows)


_run: Any = ray.remote(num_cpus=1, max_retries=RETRIES)(run_user_code)


@lru_cache(maxsize=8)
def _fetch(code: Any) -> bytes:
    return bytes(ray.get(code))
