"""What decides how a Python value behaves: the parts that a hash of it has to follow."""

import copyreg
import dis
import hashlib
import io
import os
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from typing import Any

import numpy as np

from feedline.core._internal.workers.modules import (
    imported_modules,
    imported_names,
    is_user_file,
    is_user_module,
    nested_code,
)
from feedline.core._internal.workers.randomness import is_generator
from feedline.schema.columns import flatten_text

Parts = Iterable[tuple[str, object]]
"""Values, each with a label that stays the same when other parts come or go."""

_IGNORED_ATTRIBUTES = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__firstlineno__",
    "_abc_impl",
    "__slotnames__",
}


class UnreadableStateError(Exception):
    """An object has state that not even pickle can get at."""


def parts_of(value: Any) -> Parts:
    """Follow a function into its constants, defaults, closure and the globals that it names."""
    if type(value) in (list, tuple):
        return _numbered(value)
    if type(value) in (dict, types.MappingProxyType):
        if all(type(key) is str for key in value):
            return list(value.items())
        return _numbered(value.items())
    if type(value) in (set, frozenset):
        return _numbered(sorted(value, key=repr))
    if isinstance(value, types.FunctionType):
        return list(_function_parts(value))
    if isinstance(value, types.GeneratorType) and _is_unstarted(value):
        frame = value.gi_frame
        assert frame is not None
        return [("locals", dict(frame.f_locals)), *_code_parts(value.gi_code, frame.f_globals)]
    return _numbered(_other_parts(value))


def _numbered(values: Iterable[object]) -> Parts:
    return [(str(number), value) for number, value in enumerate(values)]


def _other_parts(value: Any) -> Iterable[object]:
    if isinstance(value, np.ndarray):
        return _array_parts(value)
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, types.ModuleType):
        return _module_parts(value)
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, staticmethod | classmethod) or hasattr(value, "cache_info"):
        return [value.__wrapped__]
    if isinstance(value, io.IOBase) and isinstance(getattr(value, "name", None), str):
        return [value.name]  # type: ignore[attr-defined]
    if type(value).__module__ == "_thread" or isinstance(value, types.MemberDescriptorType):
        return []
    if is_generator(value):
        return _seed_of(value)
    return _pickled_parts(value)


def _array_parts(array: Any) -> list[object]:
    if array.dtype.kind == "T":
        return [array.shape, *flatten_text(array)]
    if array.dtype.hasobject:
        return [array.shape, array.tolist()]
    rows, digest = np.atleast_1d(array), hashlib.blake2b(usedforsecurity=False)
    step = max((1 << 24) // max(rows[:1].nbytes, 1), 1)
    for start in range(0, len(rows), step):
        digest.update(rows[start : start + step].tobytes())
    return [array.shape, str(array.dtype), digest.digest()]


def _seed_of(generator: Any) -> list[object]:
    """Where a generator stands is no input, but a seed that the user has chosen is."""
    seeds = getattr(getattr(generator, "bit_generator", None), "seed_seq", None)
    entropy = getattr(seeds, "entropy", None)
    return [] if isinstance(entropy, int) and entropy >= 2**64 else [entropy]


def _pickled_parts(value: Any) -> list[object]:
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception as error:
        raise UnreadableStateError from error
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_unstarted(generator: Any) -> bool:
    return generator.gi_frame is not None and not (generator.gi_suspended or generator.gi_running)


def _function_parts(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    yield "<defaults>", (function.__defaults__, function.__kwdefaults__, function.__dict__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The name has not been assigned yet.
            yield f"<cell> {name}", cell.cell_contents
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    if module is None or is_user_module(module):
        yield from _code_parts(function.__code__, function.__globals__)
    else:
        yield "<library>", (function.__qualname__, module)


def _code_parts(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "<code>", code
    package = namespace.get("__package__")
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    loaded = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    values = {name: namespace[name] for name in loaded if name in namespace}
    yield from values.items()
    yield "<imports>", list(_imported_files(code, package, set()))
    # Any name in the code may be an attribute of a module that it holds, or of a submodule.
    names = sorted({name for inner in nested_code(code) for name in inner.co_names})
    modules: list[Any] = list(filter(is_user_module, values.values()))
    for module in modules:
        for name in names:
            if name in vars(module):
                yield f"{module.__name__}.{name}", (found := vars(module)[name])
                if is_user_module(found) and found not in modules:
                    modules.append(found)
    yield "<imported values>", _imported_values(code, package, names)


def _imported_values(code: types.CodeType, package: str | None, names: list[str]) -> object:
    """Whether a module has been imported yet is chance, so only a loaded one's values count."""
    modules = filter(is_user_module, imported_modules(code, package))
    return OpenDict(
        (f"{module.__name__}.{name}", vars(module)[name])
        for module in modules
        for name in names
        if name in vars(module)
    )


class OpenDict(dict[str, object]):
    """Parts that may come and go without changing the whole."""


def _imported_files(code: types.CodeType, package: str | None, seen: set[str]) -> Iterator[bytes]:
    """Yield digests of the modules that `code` imports, and of those that the user's do."""
    for name in imported_names(code):
        with suppress(ImportError, ValueError, AttributeError, SyntaxError):
            whole_name = resolve_name(name, package)
            spec = _spec_of(whole_name)
            if spec and spec.origin and spec.origin not in seen:
                seen.add(spec.origin)
                yield _file_digest(spec.origin)
                if is_user_file(whole_name, spec.origin):
                    with open(spec.origin, "rb") as file:
                        inner = compile(file.read(), spec.origin, "exec")
                    is_package = spec.submodule_search_locations is not None
                    parent = whole_name if is_package else whole_name.rpartition(".")[0]
                    yield from _imported_files(inner, parent, seen)


def _spec_of(name: str) -> ModuleSpec | None:
    """Find a user's module, or the top of a library. `find_spec` would run a module's packages."""
    top, *parts = name.split(".")
    spec = find_spec(top)
    if spec and spec.origin and not is_user_file(top, spec.origin):
        return spec
    if name in sys.modules:
        return find_spec(name)  # Its package may have changed where it looks.
    for part in parts:
        if not spec or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _module_parts(module: types.ModuleType) -> list[object]:
    top = module.__name__.partition(".")[0]
    if top == "feedline" or top in sys.stdlib_module_names:
        return [module.__name__]
    version = vars(sys.modules.get(top, module)).get("__version__")
    return [module.__name__, str(version), _file_digest(getattr(module, "__file__", None))]


def _class_parts(kind: type) -> list[object]:
    module = sys.modules.get(kind.__module__)
    if module is not None and not is_user_module(module):
        return [kind.__qualname__, module]
    return [kind.__bases__, {k: v for k, v in vars(kind).items() if k not in _IGNORED_ATTRIBUTES}]


def _file_digest(path: str | None) -> bytes:
    if not path or not os.path.isfile(path):
        return b""
    return _read_digest(path, os.stat(path).st_mtime_ns)


@cache
def _read_digest(path: str, modified: int) -> bytes:
    with open(path, "rb") as file:
        return hashlib.blake2b(file.read(), usedforsecurity=False).digest()
