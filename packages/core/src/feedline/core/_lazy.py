"""Names that a module offers, but imports only when they are first used."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_names(
    module: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the functions `__getattr__` and `__dir__` for a module.

    Assign them under `if not TYPE_CHECKING`, or a type checker will accept any misspelt name.

    Args:
        module: The module's `__name__`.
        homes: For each name, the module that defines it. It may be relative, as in an import.
    """
    namespace = vars(sys.modules[module])

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(homes[name], namespace["__package__"]), name)
        return namespace[name]

    return find, lambda: sorted({*namespace, *homes})
