"""feedline plugins."""

from itertools import groupby
from typing import Any

from feedline.cli._terminal import print_json, print_table
from feedline.core import PluginError
from feedline.core.extend import Plugin, installed_plugins
from feedline.image.codecs import jpeg_decoder

_GROUPS = ("sources", "writers", "datasets", "codecs", "images")


def list_plugins(check: bool, as_json: bool) -> None:
    entries: list[dict[str, Any]] = []
    for group in _GROUPS:
        found = installed_plugins(f"feedline.{group}")
        entries += (
            {"group": group, **plugin._asdict(), "problem": _problem(plugin, found, check)}
            for plugin in found
        )
    entries.append(_jpeg_decoder())
    if as_json:
        print_json(entries)
    else:
        _print_entries(entries)
    if check and (faulty := sum(bool(entry["problem"]) for entry in entries)):
        raise PluginError(f"{faulty} of {len(entries)} plugins cannot be used")


def _jpeg_decoder() -> dict[str, Any]:
    """It is no plugin, but it too depends on what was there when feedline was installed."""
    package, version = jpeg_decoder().split()
    return {
        "group": "images",
        **Plugin(name="jpeg", target="", package=package, version=version)._asdict(),
        "problem": None,
    }


def _problem(plugin: Plugin, others: list[Plugin], load: bool) -> str | None:
    if rivals := [p.package for p in others if p.name == plugin.name and p != plugin]:
        return f"clashes with {' and '.join(rivals)}"
    try:
        if load:
            plugin.load()
    except PluginError as error:
        return f"broken: {type(error.__cause__).__name__}: {error.__cause__}"
    return None


def _print_entries(entries: list[dict[str, Any]]) -> None:
    def line_key(entry: dict[str, Any]) -> tuple[int, str, str]:
        package = f"{entry['package']} {entry['version']}"
        return _GROUPS.index(entry["group"]), package, entry["problem"] or ""

    rows = []
    for (group, package, problem), run in groupby(sorted(entries, key=line_key), line_key):
        names = ", ".join(entry["name"] for entry in run)
        rows.append([_GROUPS[group], package, f"{names}: {problem}" if problem else names])
    print_table(["kind", "package", "names"], rows)
