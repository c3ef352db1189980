"""Packing user code for another process."""

import os
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial
from types import ModuleType
from typing import Any

import cloudpickle

from feedline.core._internal.overrides import VARIABLE, current_override
from feedline.core.errors import UserCodeError
from feedline.core.identity import is_user_module
from feedline.core.workers.calls import Calls

_REGISTRY_LOCK = threading.Lock()


def pack(calls: Calls) -> bytes:
    """What a worker needs to run `calls` as this process would, under the same mocks."""
    override = os.environ.get(VARIABLE, "") if current_override() is not None else ""
    try:
        return by_value((override, calls), calls.function)
    except Exception as error:
        raise UserCodeError(
            f"{calls.name} cannot be sent to worker processes: {error}. Open files, locks and "
            "connections on first use in the worker, or pass executor='thread'."
        ) from error


def by_value(value: object, function: Any) -> bytes:
    """A pickle with the user's modules by value, and so with their globals as they are now.

    Modules that hold something unpicklable are imported afresh by whoever loads it.
    """
    for modules in (filter(is_user_module, list(sys.modules.values())), _homes(function)):
        with _REGISTRY_LOCK, suppress(Exception), ExitStack() as undo:
            registered = cloudpickle.list_registry_pickle_by_value()
            for module in set(modules):
                if module.__name__ not in registered and module.__name__ in sys.modules:
                    cloudpickle.register_pickle_by_value(module)
                    undo.callback(cloudpickle.unregister_pickle_by_value, module)
            return bytes(cloudpickle.dumps(value))
    return bytes(cloudpickle.dumps(value))


def _homes(function: Any) -> set[ModuleType]:
    """The user's modules that define this callable or what it wraps."""
    inner = [function.func] if isinstance(function, partial) else []
    inner += getattr(function, "operations", ()) if isinstance(function, tuple) else ()
    if "__wrapped__" in getattr(function, "__dict__", ()):
        inner.append(function.__wrapped__)
    module = sys.modules.get(getattr(function, "__module__", ""))
    own = {module} if module and is_user_module(module) else set()
    return own.union(*map(_homes, inner))
