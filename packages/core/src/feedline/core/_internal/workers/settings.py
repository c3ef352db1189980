"""Plain settings of the modules that a worker imports for itself.

Such a module would otherwise have the values of its file, and not those that the program has set
since, as with Pillow's `Image.MAX_IMAGE_PIXELS`.
"""

import os
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from feedline.core._internal.workers.modules import attributes_of, is_user_file, is_user_module
from feedline.core._internal.workers.randomness import (
    is_generator,
    reseed,
    reseed_global_generators,
)

Settings = dict[str, dict[str, Any]]
"""Values by their module and name."""

_SCALARS = frozenset((bool, int, float, str, type(None)))
_MOST_ITEMS = 100
_settings: Settings = {}


def settings_of(libraries: Collection[str]) -> Settings:
    """Return the plain globals of the user's modules, and the constants of these libraries."""
    libraries = set(libraries) - sys.stdlib_module_names - {"feedline", "numpy"}
    found = {}
    for name, module in list(sys.modules.items()):
        if module is sys.modules["__main__"] or not issubclass(type(module), ModuleType):
            continue
        items = attributes_of(module).items()
        if is_user_module(module):
            found[name] = {k: v for k, v in items if not k.startswith("_") and _is_plain(v)}
        elif name.partition(".")[0] in libraries and "._" not in name:
            found[name] = {k: v for k, v in items if _is_constant(k, v)}
    return {name: values for name, values in found.items() if values}


def _is_plain(value: Any, depth: int = 3) -> bool:
    if type(value) not in (dict, list, tuple):
        return type(value) in _SCALARS
    if not depth or len(value) > _MOST_ITEMS:
        return False
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return all(_is_plain(item, depth - 1) for item in items)


def _is_constant(name: str, value: Any) -> bool:
    """Other names of a library are its own state, and paths may differ on another machine."""
    is_path = isinstance(value, str) and os.sep in value
    return type(value) in _SCALARS and name.isupper() and name[0] != "_" and not is_path


def apply_settings(settings: Settings) -> None:
    """Give the settings to the modules that are loaded, and to the others when they are."""
    _settings.clear()
    _settings.update(settings)
    for name in settings.keys() & sys.modules.keys():
        _apply(sys.modules[name])
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _apply(module: ModuleType) -> None:
    attributes = attributes_of(module)
    for name, value in _settings.get(module.__name__, {}).items():
        # An equal container stays, since other code may hold it.
        if not (_is_plain(own := attributes.get(name, ...)) and repr(own) == repr(value)):
            attributes[name] = value


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _apply(module)
        if is_user_module(module):  # It makes, or seeds, the same generators in every worker.
            for generator in filter(is_generator, list(vars(module).values())):
                reseed(generator)
            reseed_global_generators()


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = None if name in sys.stdlib_module_names else PathFinder.find_spec(name, path)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        if name not in _settings and not is_user_file(name, spec.loader.path):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec
