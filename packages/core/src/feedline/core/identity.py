"""A hash of code and data that changes whenever their results might, for `cache(path)`.

It may differ for things that behave alike, which costs a rebuild; it must not agree otherwise.
"""

import io
import os
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from feedline.samplers.keys import blake2b
from feedline.schema import Schema
from feedline.schema.columns import flatten_text
from feedline.schema.trees import leaves

_IGNORED_ATTRIBUTES = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__firstlineno__",
    "_abc_impl",
    "__slotnames__",
}
_LONGEST_PATH = 4096


def is_user_module(module: types.ModuleType | None) -> bool:
    """Whether the module is neither installed nor part of Python or feedline."""
    if not issubclass(type(module), types.ModuleType):
        return False
    # Not getattr, which would wake lazy modules.
    attributes = object.__getattribute__(module, "__dict__")
    return _is_users(attributes.get("__name__") or "", attributes.get("__file__") or "")


def _is_users(name: str, file: str) -> bool:
    top = name.partition(".")[0]
    installed = "site-packages" in file or "dist-packages" in file
    standard = file.startswith(os.path.dirname(os.__file__) + os.sep)
    return name == "__main__" or (
        file.endswith(".py") and not (installed or standard or top == "feedline")
    )


def schema_parts(schema: Schema) -> list[object]:
    """Its JSON, and the features whose code and state may change while that stays the same."""
    features = (leaf.feature for leaf in leaves(schema))
    own = [feature for feature in features if not feature.__module__.startswith("feedline.")]
    return [schema.to_json(), *own]


class Identity:
    """Follows a function into its constants, defaults, closure and the globals that it names."""

    def __init__(self) -> None:
        self._digest = blake2b(digest_size=16)
        self._seen: dict[int, tuple[int, object]] = {}
        self.texts: set[str] = set()
        """The strings met on the way, some of which may name files."""
        self.obstacles: list[str] = []
        """The types met whose state cannot be read."""

    def hexdigest(self) -> str:
        return self._digest.hexdigest()

    def add(self, root: object) -> None:
        pending = [root]
        while pending:
            value = pending.pop()
            self._digest.update(type(value).__name__.encode())
            if isinstance(value, os.PathLike):
                value = os.fsdecode(value)
            if type(value) is str and len(value) < _LONGEST_PATH:
                self.texts.add(value)
            if value is None or value is ... or type(value) in (bool, int, float, complex, str):
                self._digest.update(b"%a;" % (value,))
            elif type(value) is bytes:
                self._digest.update(b"%d;" % len(value) + value)
            elif id(value) in self._seen and not isinstance(value, tuple | frozenset):
                self._digest.update(b"again %d;" % self._seen[id(value)][0])
            else:
                if not isinstance(value, tuple | frozenset):
                    self._seen[id(value)] = len(self._seen), value
                parts = list(self._parts(value))
                self._digest.update(b"%d;" % len(parts))
                pending += parts

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, types.MappingProxyType):
            return value.items()
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if isinstance(value, np.ndarray):
            return self._array_parts(value)
        if isinstance(value, types.FunctionType):
            return _function_parts(value)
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
        if isinstance(value, types.GeneratorType) and _is_unstarted(value):
            frame = value.gi_frame
            assert frame is not None
            return dict(frame.f_locals), *_code_parts(value.gi_code, frame.f_globals)
        if isinstance(value, io.IOBase) and isinstance(getattr(value, "name", None), str):
            return [value.name]  # type: ignore[attr-defined]
        if type(value).__module__ == "_thread" or isinstance(value, types.MemberDescriptorType):
            return []
        return self._state_of(value)

    def _array_parts(self, array: Any) -> list[object]:
        if array.dtype.kind == "T":
            return [array.shape, *flatten_text(array)]
        if array.dtype.hasobject:
            return [array.shape, array.tolist()]
        rows = np.atleast_1d(array)
        step = max((1 << 24) // max(rows[:1].nbytes, 1), 1)
        for start in range(0, len(rows), step):
            self._digest.update(rows[start : start + step].tobytes())
        return [array.shape, str(array.dtype)]

    def _state_of(self, value: Any) -> list[object]:
        """What pickle would save."""
        import copyreg

        try:
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            self.obstacles.append(type(value).__name__)
            return []
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_unstarted(generator: Any) -> bool:
    return generator.gi_frame is not None and not (generator.gi_suspended or generator.gi_running)


def _function_parts(function: types.FunctionType) -> Iterator[object]:
    yield from (function.__defaults__, function.__kwdefaults__, function.__dict__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that has not been assigned yet
            yield cell.cell_contents
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    if module is None or is_user_module(module):
        yield from _code_parts(function.__code__, function.__globals__)
    else:
        yield from (function.__qualname__, module)


def _code_parts(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    import dis

    yield code
    names = sorted({name for inner in _nested(code) for name in inner.co_names})
    for step in (step for inner in _nested(code) for step in dis.get_instructions(inner)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in namespace:
            yield (found := namespace[step.argval])
            if isinstance(found, types.ModuleType) and is_user_module(found):
                yield from (vars(found)[name] for name in names if name in vars(found))
    yield from _imported_files(code, namespace.get("__package__"), set())


def _imported_files(code: types.CodeType, package: str | None, seen: set[str]) -> Iterator[bytes]:
    """Digests of the modules that `code` imports, and of those that the user's among them do."""
    from importlib.util import find_spec

    for name in _imports(code):
        with suppress(ImportError, ValueError, AttributeError, SyntaxError):
            # Finding a submodule imports its package, which a library is spared.
            top = find_spec(name.partition(".")[0] or ".", package)
            is_library = top and top.origin and not _is_users(top.name, top.origin)
            spec = top if is_library else find_spec(name, package)
            if spec and spec.origin and spec.origin not in seen:
                seen.add(spec.origin)
                yield _file_digest(spec.origin)
                if _is_users(spec.name, spec.origin):
                    with open(spec.origin, "rb") as file:
                        inner = compile(file.read(), spec.origin, "exec")
                    yield from _imported_files(inner, spec.parent, seen)


def _imports(code: types.CodeType) -> Iterator[str]:
    """The names in import statements that may be modules, with a dot for each relative level."""
    import dis

    for inner in _nested(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                parts = step.argval.split(".") if step.argval else []
                paths = [parts[: end + 1] for end in range(len(parts))] or [[]]
                paths += [[*parts, member] for member in members.argval or ()]
                yield from ("." * level.argval + ".".join(path) for path in paths)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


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
        return blake2b(file.read()).digest()


def file_stamps(texts: set[str], folders: bool, ignored: str) -> dict[str, list[int]]:
    """The size and time of each file that `texts` name, match as a pattern or hold as a folder."""
    from glob import glob

    paths = set()
    for text in texts:
        # A lone "/" or "." is punctuation, not the folder of that name.
        if "\0" in text or not text.strip("./*"):
            continue
        if os.path.isfile(text):
            paths.add(text)
        elif folders and os.path.isdir(text):
            paths |= {os.path.join(at, name) for at, _, names in os.walk(text) for name in names}
        elif folders and "*" in text and "\n" not in text:
            paths.update(glob(text, recursive=True))
    stamps = {}
    for path in sorted(map(os.path.abspath, paths)):
        if os.path.isfile(path) and not path.startswith(ignored + os.sep):
            status = os.stat(path)
            stamps[path] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return stamps
