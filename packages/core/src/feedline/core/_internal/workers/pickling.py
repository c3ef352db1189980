"""Pickling user code by value, so that it arrives with its globals as they are now."""

import io
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from importlib.util import module_from_spec, spec_from_file_location
from pkgutil import resolve_name
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from feedline.core._internal.workers.modules import (
    attributes_of,
    imported_modules,
    is_user_module,
    modules_called_by_name,
    user_modules,
)
from feedline.core._internal.workers.randomness import is_generator

_REGISTRY_LOCK = threading.RLock()
_LRU_CACHE = type(lru_cache(len))
_MADE_BY_IMPORT = "__builtins__", "__loader__", "__spec__"
_DEEPEST = 4

Resource = tuple[str, str, tuple[Any, ...], str]
"""What cannot be pickled, by its module's name and file, its keys within, and a description."""


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the random generators and the modules that travel with the code.

    Use it within `users_by_value`. The `resources`, by id, are made by whoever loads the pickle.
    """

    def __init__(self, file: Any, resources: dict[int, Resource]):
        super().__init__(file)
        self._resources = resources
        self.generators: list[Any] = []
        self.modules: list[ModuleType] = []
        """The user's modules that the code holds or imports."""
        self.libraries: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._resources:
            return _make_resource, self._resources[id(value)]
        if is_generator(value):
            return self._reduce_generator(value)
        if isinstance(value, ModuleType):
            self._note(value)
            if is_user_module(value):
                return _reduce_module(value)
        elif isinstance(value, FunctionType | type):
            home = sys.modules.get(value.__module__)
            if home is not None and not is_user_module(home):
                self._note(home)
            elif isinstance(value, FunctionType):
                self._note_imports(value)
        elif isinstance(value, _LRU_CACHE) and is_user_module(sys.modules.get(value.__module__)):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)

    def _note_imports(self, function: FunctionType) -> None:
        code = function.__code__
        for module in imported_modules(code, function.__globals__.get("__package__")):
            self._note(module)
        for module in modules_called_by_name(code):
            self._note(module)

    def _note(self, module: ModuleType) -> None:
        name = attributes_of(module).get("__name__", "")
        if not is_user_module(module):
            self.libraries.add(name.partition(".")[0])
        elif name != "__main__" and module not in self.modules:
            self.modules.append(module)

    def _reduce_generator(self, value: Any) -> Any:
        # `from random import random` holds the global generator, which stays the global one.
        if value is random.random.__self__:  # type: ignore[attr-defined]
            return resolve_name, ("random:random.__self__",)
        if value is getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None):
            return resolve_name, ("numpy.random.mtrand:_rand",)
        self.generators.append(value)
        return NotImplemented


@contextmanager
def users_by_value() -> Iterator[None]:
    with _REGISTRY_LOCK, ExitStack() as undo:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in user_modules().items():
            if name not in registered:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _reduce_module(module: ModuleType) -> tuple[Any, ...]:
    """Its attributes are its state and not its arguments, since modules may import each other."""
    state = {k: v for k, v in attributes_of(module).items() if k not in _MADE_BY_IMPORT}
    if "__path__" in state:
        state["__path__"] = list(state["__path__"])
    return _new_module, (module.__name__, state.get("__file__")), state, None, None, _fill_module


def _new_module(name: str, file: str | None) -> ModuleType:
    spec = spec_from_file_location(name, file) if file else None
    return ModuleType(name) if spec is None else module_from_spec(spec)


def _fill_module(module: ModuleType, state: dict[str, Any]) -> None:
    vars(module).update(state)


def find_resources() -> dict[int, Resource]:
    """Return the locks, files and connections that the globals of the user's modules hold."""
    found: dict[int, Resource] = {}
    for name, module in user_modules().items():
        attributes = attributes_of(module)
        if name != "__main__" and (file := attributes.get("__file__")):
            for keys, value in _unpicklable((), attributes):
                # A module that merely imports the object would import it from the settings too.
                found.setdefault(id(value), (name, file, keys, _description(value)))
    return found


def _unpicklable(keys: tuple[Any, ...], holder: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    for key, value in _members(holder):
        is_code = isinstance(value, FunctionType | ModuleType | _LRU_CACHE)
        if is_code or key in _MADE_BY_IMPORT or _can_be_pickled(value):
            continue
        if not _is_holder(value):
            yield (*keys, key), value
        elif len(keys) < _DEEPEST:
            yield from _unpicklable((*keys, key), value)


def _is_holder(value: Any) -> bool:
    """Whether it may hold settings beside a resource, so that it has to travel by value."""
    kind = value if isinstance(value, type) else type(value)
    is_users = is_user_module(sys.modules.get(kind.__module__))
    is_namespace = kind.__name__ in ("Namespace", "SimpleNamespace")
    return isinstance(value, dict | list | tuple) or is_users or is_namespace


def _members(holder: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(holder, list | tuple):
        return enumerate(holder)
    return list((holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})).items())


class _Discard(io.RawIOBase):
    def write(self, data: Any) -> int:
        return 0


def _can_be_pickled(value: Any) -> bool:
    try:
        CodePickler(_Discard(), {}).dump(value)
    except Exception:
        return False
    return True


def _description(value: Any) -> str:
    name = getattr(value, "name", None) if isinstance(value, io.IOBase) else None
    return type(value).__name__ + (f" of {name}" if isinstance(name, str) else "")


def _make_resource(name: str, file: str, keys: tuple[Any, ...], description: str) -> Any:
    value: Any = _imported_afresh(name, file)
    for key in keys:
        value = dict(_members(value)).get(key)
    if _description(value) != description:
        raise RuntimeError(
            f"{name}.{'.'.join(map(str, keys))} is a {description} that cannot be sent to a "
            f"worker, and importing {name} there does not make it. Open it on first use in the "
            "worker, or pass executor='thread'."
        )
    return value


@cache
def _imported_afresh(name: str, file: str) -> ModuleType:
    module = _new_module(name, file)
    sys.modules.setdefault(name, module)
    module.__loader__.exec_module(module)  # type: ignore[union-attr]
    return module
