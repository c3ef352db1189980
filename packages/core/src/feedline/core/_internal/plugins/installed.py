"""What installed packages offer under an entry-point group. Only `Plugin.load` imports one."""

import re
import warnings
from collections.abc import Iterable
from functools import lru_cache, reduce
from importlib import import_module
from typing import Any, NamedTuple

from feedline.core._internal.plugins.distributions import Stamps, distributions, installed_stamps
from feedline.core.errors import FormatError, PluginError
from feedline.schema.errors import excerpt

SOURCES, WRITERS = "feedline.sources", "feedline.writers"

_FIRST_PARTY = {
    "arrow": ("arrow", "arrows", "feather", "ipc", "json", "jsonl", "ndjson", "parquet", "pq"),
    "catalog": (
        "tfds",
        "bmp",
        "gif",
        "jpeg",
        "jpg",
        "pgm",
        "png",
        "ppm",
        "tif",
        "tiff",
        "webp",
    ),
    "csv": ("csv", "tsv", "txt"),
    "records": (
        *("libsvm", "pbr", "rec", "recordio", "svm", "svmlight"),
        *("tar", "tfrec", "tfrecord", "tfrecords", "tgz"),
    ),
}
PROVIDERS = {
    name: f"feedline-{package}" for package in _FIRST_PARTY for name in _FIRST_PARTY[package]
}
"""For advice only: which of feedline's own packages reads a suffix."""


class Plugin(NamedTuple):
    """An entry point of an installed package.

    Args:
        name: The suffix or URL scheme that it is for.
        package: The name of the package.
        version: The package's version.
        target: What it points at, as `module:attribute`.
    """

    name: str
    package: str
    version: str
    target: str

    def load(self) -> Any:
        try:
            module, _, attribute = self.target.partition("[")[0].replace(" ", "").partition(":")
            return reduce(getattr, filter(None, attribute.split(".")), import_module(module))
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"{self} cannot be loaded: {type(error).__name__}: {error}. Reinstall or remove "
                f"{self.package}."
            ) from error

    def __str__(self) -> str:
        return f"the {self.name!r} plugin of {self.package} {self.version}"


def installed_plugins(group: str = SOURCES) -> list[Plugin]:
    """Return the plugins of a group, sorted by their names, which are in lower case.

    Args:
        group: The entry-point group, such as `SOURCES` or `WRITERS`.
    """
    return list(_scan(group, installed_stamps()))


@lru_cache(maxsize=4)
def _scan(group: str, stamps: Stamps) -> list[Plugin]:
    """It reads a file of every installed package, which takes longer than a small table does."""
    packages: dict[str, set[Plugin]] = {}
    for distribution in distributions(stamps):
        try:
            if entries := distribution.entry_points(group):
                package, version = _normalised(distribution.name), distribution.version
                plugins = {
                    Plugin(name.lower().lstrip("."), package, version, target)
                    for name, target in entries
                }
                packages.setdefault(package, plugins)  # The first on the path is the one imported.
        except (OSError, ValueError) as error:
            name = distribution.name
            warnings.warn(f"the entry points of {name} cannot be read: {error}", stacklevel=3)
    return sorted(plugin for plugins in packages.values() for plugin in plugins)


def choose_plugin(plugins: list[Plugin], format: str, what: str) -> Plugin:
    """Return the one plugin of a format.

    Args:
        plugins: Those to choose among.
        format: A plugin's name, or `package:name`.
        what: What error messages begin with.
    """
    package, _, name = format.lower().rpartition(":")
    name = name.lstrip(".")
    fitting = [p for p in plugins if p.name == name and _normalised(package) in ("", p.package)]
    if not fitting:
        raise unknown_format(
            f"{what}: no installed plugin handles {excerpt(format)}", name, plugins
        )
    if len(fitting) > 1:
        raise FormatError(
            f"{what}: {' and '.join(p.package for p in fitting)} each register {name!r}. Uninstall "
            f"one, or pass {format_options(f'{p.package}:{name}' for p in fitting)}."
        )
    return fitting[0]


def unknown_format(problem: str, name: str, plugins: list[Plugin]) -> FormatError:
    known = ", ".join(dict.fromkeys(plugin.name for plugin in plugins)) or "none"
    packages = {plugin.package for plugin in plugins}
    absent = [package for package in dict.fromkeys(PROVIDERS.values()) if package not in packages]
    if PROVIDERS.get(name) in absent:
        advice = f"Install {PROVIDERS[name]}, which adds it."
    else:
        advice = "If it is one of those, pass format=." + "".join(
            f" {package} would add {', '.join(n for n in PROVIDERS if PROVIDERS[n] == package)}."
            for package in absent
        )
    return FormatError(f"{problem}. Known formats: {known}. {advice}")


def format_options(formats: Iterable[str]) -> str:
    return " or ".join(f"format={format!r}" for format in formats)


def _normalised(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
