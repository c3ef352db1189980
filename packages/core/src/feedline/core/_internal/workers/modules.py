"""Telling the user's own modules from libraries, and finding those that code imports."""

import dis
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from types import CodeType, ModuleType
from typing import Any


def attributes_of(module: ModuleType) -> dict[str, Any]:
    """Return `vars(module)` without `getattr`, which would wake a lazy module."""
    attributes: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return attributes


def is_user_module(module: object) -> bool:
    """Whether this is a module that is neither installed nor part of Python or feedline."""
    if not issubclass(type(module), ModuleType):
        return False
    attributes = attributes_of(module)  # type: ignore[arg-type]
    name, file = attributes.get("__name__") or "", attributes.get("__file__")
    if file is None and getattr(attributes.get("__spec__"), "submodule_search_locations", None):
        # A package without __init__.py.
        file = os.path.join(next(iter(attributes["__spec__"].submodule_search_locations)), "_.py")
    return is_user_file(name, file or "")


@cache
def is_user_file(name: str, file: str) -> bool:
    if name == "__main__":
        return True
    is_installed = "site-packages" in file or "dist-packages" in file
    is_standard = file.startswith(os.path.dirname(os.__file__) + os.sep)
    is_feedline = name.partition(".")[0] == "feedline"
    return file.endswith(".py") and not (is_installed or is_standard or is_feedline)


def is_library_object(value: object) -> bool:
    """Whether its class comes from an installed package other than NumPy and feedline."""
    name = str(type(value).__module__)
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or top in ("numpy", "feedline"):
        return False
    return name in sys.modules and not is_user_module(sys.modules[name])


def user_modules() -> dict[str, ModuleType]:
    """Return them by their own names, and so without multiprocessing's alias for `__main__`."""
    modules = filter(is_user_module, list(sys.modules.values()))
    named = {attributes_of(module).get("__name__", ""): module for module in modules}
    return {name: module for name, module in named.items() if sys.modules.get(name) is module}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def imported_names(code: CodeType) -> Iterator[str]:
    """Yield what may be modules in its import statements, with a dot for each relative level."""
    for inner in nested_code(code):
        if dis.opmap["IMPORT_NAME"] not in inner.co_code[::2]:
            continue
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                parts = step.argval.split(".") if step.argval else []
                paths = [parts[: end + 1] for end in range(len(parts))] or [[]]
                paths += [[*parts, member] for member in members.argval or ()]
                yield from ("." * level.argval + ".".join(path) for path in paths)


def modules_called_by_name(code: CodeType) -> list[ModuleType]:
    """Return the modules that it may get from `import_module`: those it names, or the user's."""
    if not any({"import_module", "__import__"} & set(each.co_names) for each in nested_code(code)):
        return []
    texts = [text for each in nested_code(code) for text in each.co_consts if isinstance(text, str)]
    named = [sys.modules[text] for text in texts if text in sys.modules]
    return named or list(user_modules().values())


def imported_modules(code: CodeType, package: str | None) -> Iterator[ModuleType]:
    """Yield the modules that its import statements name, of those that have been loaded."""
    for name in imported_names(code):
        with suppress(ImportError, KeyError, ValueError):
            yield sys.modules[resolve_name(name, package)]
