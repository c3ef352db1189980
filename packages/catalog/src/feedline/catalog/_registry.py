"""Builders by name: those registered in code, then those that installed packages declare."""

from typing import TypeVar

from feedline.catalog._builder import DatasetBuilder
from feedline.catalog.errors import DatasetNotFoundError
from feedline.core import PluginError
from feedline.core.extend import installed_plugins

GROUP = "feedline.datasets"
BuilderClass = TypeVar("BuilderClass", bound=type[DatasetBuilder])

_registered: dict[str, type[DatasetBuilder]] = {}


def register(builder: BuilderClass) -> BuilderClass:
    """Let `load` find a builder class by its name. Use it as a decorator.

    Args:
        builder: A subclass of `DatasetBuilder`. It replaces any other of the same name.

    Returns:
        The same class.
    """
    if not _is_builder(builder):
        raise TypeError(f"register takes a subclass of DatasetBuilder, got {builder!r}")
    _registered[builder.name] = builder
    return builder


def list_datasets() -> list[str]:
    """Return the names that `load` has a builder for. Nothing is imported.

    Example:
        >>> from feedline.catalog import list_datasets
        >>> "mnist" in list_datasets()
        True
    """
    return sorted({*_registered, *(plugin.name for plugin in installed_plugins(GROUP))})


def builder_named(name: str) -> type[DatasetBuilder] | None:
    if name in _registered:
        return _registered[name]
    plugins = [plugin for plugin in installed_plugins(GROUP) if plugin.name == name.lower()]
    if not plugins:
        return None
    if len(plugins) > 1:
        packages = " and ".join(plugin.package for plugin in plugins)
        raise DatasetNotFoundError(
            f"{packages} each declare {name!r}. Uninstall one, or pass load the builder class."
        )
    builder: type[DatasetBuilder] = plugins[0].load()
    if not _is_builder(builder):
        raise PluginError(f"{plugins[0]} is not a subclass of DatasetBuilder")
    own = plugins[0].name
    return builder if builder.name == own else type(builder.__name__, (builder,), {"name": own})


def _is_builder(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, DatasetBuilder)
