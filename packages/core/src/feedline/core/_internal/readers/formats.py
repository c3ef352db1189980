"""Which source plugin a path calls for, and whether it has the options asked of it."""

import errno
import glob
import inspect
import os
import re
from collections.abc import Container, Iterable
from itertools import islice

from feedline.core._internal.overrides import current_override
from feedline.core._internal.readers.plugins import (
    PROVIDERS,
    Plugin,
    choose_plugin,
    format_options,
    installed_plugins,
    unknown_format,
)
from feedline.core._internal.store.manifest import is_cache
from feedline.core.errors import FormatError, MissingFileError, PluginError
from feedline.core.files import COMPRESSION_SUFFIXES, Paths, listed, redacted
from feedline.core.files._inputs import name_of
from feedline.schema.errors import listing

_URL = re.compile(r"([a-zA-Z][\w+.-]+)://")
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+(?=\.|$)")
# A folder's kind shows in its first files; the plugin lists them all.
_FOLDERS_PER_LEVEL, _FILES_PER_FOLDER, _DEEPEST = 64, 2000, 16


def find_source(path: Paths, format: str | None = None) -> Plugin:
    """Return the plugin that `read` would use. Nothing is imported.

    Args:
        path: As for `read`.
        format: As for `read`.
    """
    texts = [name_of(each) if hasattr(each, "read") else os.fsdecode(each) for each in listed(path)]
    plugins, what = installed_plugins(), redacted(texts[0])
    if format is not None:
        return choose_plugin(plugins, format, what)
    names = sorted({name for text in texts for name in _formats(text, plugins)})
    found = {(plugin := choose_plugin(plugins, name, what)).target: plugin for name in names}
    if len(found) > 1:
        options = format_options(plugin.name for plugin in found.values())
        what += " and the rest" if len(texts) > 1 else ""
        raise FormatError(
            f"{what}: the files are of several kinds. Name "
            f"those of one kind with a pattern, or pass {options}."
        )
    return next(iter(found.values()))


def format_of_name(name: str, known: Container[str]) -> str | None:
    """Return the format of a file's name: `A.CSV.gz` and `a.csv-00000-of-00002` give "csv".

    Args:
        name: The file's name or path.
        known: The formats to choose among.
    """
    parts = _SHARD_NUMBER.sub("", os.path.basename(name).lower()).split(".")[1:]
    # The longest suffix wins, so that a plugin can claim "nii.gz" or "tar.gz" whole.
    suffixes = [".".join(parts[start:]) for start in range(len(parts))]
    if len(parts) > 1 and f".{parts[-1]}" in COMPRESSION_SUFFIXES:
        suffixes[-1:-1] = (".".join(parts[start:-1]) for start in range(len(parts) - 1))
    return next((suffix for suffix in suffixes if suffix in known), None)


def _formats(text: str, plugins: list[Plugin]) -> set[str]:
    """Return the entries that one path calls for. They need not be installed."""
    own = {plugin.name for plugin in plugins}
    known, local = own | PROVIDERS.keys(), os.path.expanduser(text.removeprefix("file://"))
    if url := _URL.search(local):
        if (scheme := url[1].lower()) in own and not url.start():
            return {scheme}
        local = local[url.start() :].split("::")[0]
        local = re.split("[?#]", local)[0] if scheme.startswith("http") else local
    elif "cache" in own and is_cache(cache_folder(local)):
        return {"cache"}
    if name := format_of_name(local.rstrip("/"), known):
        return {name}

    suffix = os.path.splitext(local)[1]
    problem = f"no installed plugin handles {suffix!r}" if suffix else "the name has no suffix"
    if not url and os.path.isdir(local):
        if found := _formats_in_folder(local, known):
            return found
        problem = "no file in this folder is of a known format"
    elif not url and not os.path.exists(local) and not local.startswith("<"):
        matches = list(islice(glob.iglob(local, recursive=True), _FILES_PER_FOLDER))
        if found := _formats_of_names(matches, known):
            return found
        if not matches and (not suffix or glob.has_magic(suffix)):
            raise MissingFileError(errno.ENOENT, "No such file or folder", text[:500])
    raise unknown_format(f"{redacted(text)}: {problem}", "", plugins)


def cache_folder(path: str) -> str:
    """Return where the cache at `path` is. One that a test has kept in its place comes first."""
    if (override := current_override()) is None:
        return path
    folder = override.cache_folder(os.path.abspath(os.path.expanduser(path)))
    return folder if is_cache(folder) else path


def _formats_in_folder(top: str, known: Container[str]) -> set[str]:
    """Return the formats at the shallowest level that has any."""
    folders = [top]
    for _ in range(_DEEPEST):
        entries: list[os.DirEntry[str]] = []
        for folder in folders:
            with os.scandir(folder) as listing:
                entries += islice(listing, None if folder == top else _FILES_PER_FOLDER)
        entries = [e for e in entries if not e.name.startswith((".", "~$", "__MACOSX"))]
        names = {entry.name for entry in entries if entry.is_file()}
        found = _formats_of_names(names, known)
        # Hugging Face also writes a dataset_info.json, beside Arrow files.
        if "dataset_info.json" in names and ("features.json" in names or not found):
            return {"tfrecord"}
        if found:
            return found
        folders = sorted(entry.path for entry in entries if entry.is_dir())[:_FOLDERS_PER_LEVEL]
    return set()


def _formats_of_names(names: Iterable[str], known: Container[str]) -> set[str]:
    return {found for name in names if (found := format_of_name(name, known))}


def check_options(options: Iterable[str], plugins: list[Plugin]) -> None:
    """Raise a `TypeError` for an option that none of some plugins has.

    Args:
        options: The names of the options.
        plugins: Those that might get them.
    """
    unknown, known = set(options), set()
    for plugin in plugins:
        if not unknown:
            return
        try:
            parameters = list(inspect.signature(plugin.load()).parameters.values())
        except (PluginError, ValueError):  # It is broken, or compiled with no signature.
            return
        if any(each.kind == each.VAR_KEYWORD for each in parameters):
            return
        known |= {each.name for each in parameters[1:]}
        unknown -= known
    if unknown and plugins:
        reader = f"{plugins[0]} has no" if len(plugins) == 1 else "no reader has the"
        theirs = listing(sorted(known), 40)
        raise TypeError(f"{reader} option {listing(sorted(unknown))}. The options are {theirs}.")
